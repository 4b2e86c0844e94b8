# Compare gcc with clang, at three levels of optimisation, by the instructions that their code runs.
# Needs: gcc clang libstb-dev valgrind
experiment: compilers
description: The PNG and JPEG encoders of stb_image_write, built by gcc and by clang.

matrix:
  compiler: [gcc, clang]
  flags: [-O1, -O2, -Os]
trials: 5
inputs: [encode.c]

# Runs once for each combination of these axes, untimed. Trials find the product in $BUILD.
build:
  - per: [compiler, flags]
    command: $compiler $flags encode.c -o "$BUILD/encode" -lm

# A list runs with no shell, so only the program is counted.
command: [$BUILD/encode]
timeout: 2m

# Gives the metric `instructions`, which other load on the machine does not move.
instrument: callgrind

measure: |
  printf '{"binary_bytes": %d}' "$(wc -c < "$BUILD/encode")"
metrics:
  instructions: lower
  binary_bytes: lower

packages: [gcc, clang, libc6-dev, libstb-dev, valgrind]
