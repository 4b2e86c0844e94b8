#!/bin/sh
# Puts actionlint, and the shellcheck that it calls, in .venv/bin. A test checks docs/ci.md with them.
set -eu
cd "$(dirname "$0")/.."

if [ -x .venv/bin/actionlint ]; then
    exit 0
fi

for conda in micromamba conda; do
    if command -v "$conda" >/dev/null; then
        echo "Installing conda-forge's actionlint into .venv/actionlint, with $conda"
        "$conda" create --yes --quiet --prefix "$PWD/.venv/actionlint" \
            --override-channels --channel conda-forge actionlint shellcheck
        ln -sf ../actionlint/bin/actionlint ../actionlint/bin/shellcheck .venv/bin/
        exit 0
    fi
done

echo "Found neither micromamba nor conda, so the test that needs actionlint will skip." >&2
