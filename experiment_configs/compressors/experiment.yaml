# Compare gzip, xz and bzip2 by speed and size, on files that every Linux machine has.
experiment: compressors
description: gzip, xz and bzip2 at their default levels, on two programs of this machine.

# Each combination is a cell, and each axis is an environment variable.
# The values of the first axis are compared with the first, gzip.
matrix:
  codec: [gzip, xz, bzip2]
  file: [/bin/bash, /bin/ls]
# As many as it takes to decide each comparison. A number would fix the count.
trials: auto

# Timed. Every trial has a fresh folder and a core of its own.
command: $codec -c < "$file" > packed
timeout: 1m

# Not timed. It prints one JSON object, whose numbers can be compared too.
measure: |
  printf '{"bytes": %d}' "$(wc -c < packed)"
metrics:
  wall_s: lower
  bytes: lower

# For a run on Compute Engine, `dispatcher image` adds these to the workers' image.
packages: [xz-utils, bzip2]
