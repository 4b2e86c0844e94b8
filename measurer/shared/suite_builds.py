"""The build of each kind of `suite`, for a file that has no `build`."""

# Without a `repository`, the project is the inputs.
_COPY = 'cp -a "${SOURCE:-.}/." "$BUILD"\ncd "$BUILD"\n'

# `go list` leaves out the folders whose tests are for another system, or need a build tag.
# `go test` itself leaves out the debugger's tables, which take half the time of each link.
_GO = r"""unset GOWORK
export GOFLAGS="-ldflags=-w $(go env GOFLAGS)"
find . -type d \( -name vendor -o -name testdata -o -name '[._]?*' \) -prune \
    -o -name '*_test.go' -exec grep -q '^func Benchmark' {} \; -printf '%h\n' | sort -u |
while IFS= read -r folder; do (
    cd "$folder"
    go list -e > /dev/null 2>&1 || export GOWORK=off
    has_tests=$(go list -e -f '{{if or .TestGoFiles .XTestGoFiles}}yes{{end}}')
    if [ "$has_tests" ]; then go test -c -vet=off -o benchmarks.test; fi
) done
"""

# Benchmarks are often in a crate that the top workspace leaves out.
_CARGO = r"""{
    find . -type d \( -name vendor -o -name '.?*' \) -prune \
        -o -type d -exec test -f {}/Cargo.toml \; -printf '%p/Cargo.toml\n' -prune
    find . -type d \( -name vendor -o -name testdata -o -name fixtures -o -name '.?*' \) -prune \
        -o -name '*.rs' -exec grep -qE '^\s*#\[bench\]|criterion_(main|group)!' {} \; -print
} | sed 's|/[^/]*$||' | sort -u | while IFS= read -r folder; do
    (cd "$folder" && cargo locate-project --workspace --message-format plain) || true
done | sort -u | while IFS= read -r manifest; do (
    [[ $manifest == "$(pwd -P)"/* ]] || exit 0
    cd "${manifest%/*}"
    export CARGO_TARGET_DIR="$PWD/target" CARGO_BUILD_BUILD_DIR="$PWD/target" CARGO_TERM_QUIET=false
    cargo bench --workspace --no-run
) done
"""

DEFAULT_BUILDS = {
    "go": _COPY + _GO,
    "cargo": _COPY + _CARGO,
    "pytest": _COPY + "measure-worker install-python-project\n",
}
