# Runs the new files in $SNAPSHOT, adds what they cover to $STATE, and prints the total.
set -euo pipefail

export LLVM_PROFILE_FILE="$TMPDIR/new-%m.profraw"
replay=("$BUILD/coverage" -runs=0 -timeout=10)
# If one file crashes the decoder, run them one by one, so that only that file is lost.
"${replay[@]}" "$SNAPSHOT" >&2 || find "$SNAPSHOT" -type f -exec "${replay[@]}" {} \; >&2

llvm-profdata merge -sparse "$TMPDIR"/new-*.profraw "$STATE" -o "$TMPDIR/all.profdata"
mv "$TMPDIR/all.profdata" "$STATE/"

llvm-cov export -format=lcov -summary-only "$BUILD/coverage" -instr-profile="$STATE/all.profdata" |
  awk -F: '$1 == "BRH" { hit += $2 } END { printf "{\"branches\": %d}\n", hit }'
