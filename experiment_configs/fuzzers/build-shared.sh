# Makes $BUILD/seeds and $BUILD/coverage.
set -euo pipefail

clang seeds.c -o "$TMPDIR/seeds" -lm
mkdir "$BUILD/seeds"
(cd "$BUILD/seeds" && "$TMPDIR/seeds")

# clang maps no coverage for system headers, so this one is reached as an ordinary one.
clang -fprofile-instr-generate -fcoverage-mapping -I/usr/include/stb -c target.c -o "$TMPDIR/target.o"
# libFuzzer serves only as a main() that runs the files it is given.
clang -fprofile-instr-generate -fsanitize=fuzzer "$TMPDIR/target.o" -o "$BUILD/coverage" -lm
