# Compare compilers and their flags over several programs.
# Needs: gcc clang
experiment: compilers
description: Three small C programs, built by gcc and by clang.

matrix:
  # Each variant carries its own variables, and is compared with the first.
  compiler:
    - {name: gcc-O2, env: {CC: gcc, CFLAGS: -O2}}
    - {name: gcc-O0, env: {CC: gcc, CFLAGS: -O0}}
    - {name: gcc-Os, env: {CC: gcc, CFLAGS: -Os}}
    - {name: clang-O2, env: {CC: clang, CFLAGS: -O2}}
  program: {glob: programs/*.c}
trials: auto
threshold: 5%

# Runs once for each combination of these axes. Trials find the product in $BUILD.
build:
  - per: [compiler, program]
    command: $CC $CFLAGS "$program" -o "$BUILD/program"

# A list runs with no shell, so only the program is timed. Its argument is the number of rounds.
command: [$BUILD/program, 20]
timeout: 1m

packages: [gcc, clang, libc6-dev]
