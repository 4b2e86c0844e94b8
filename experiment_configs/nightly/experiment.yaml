# Guard a benchmark: compare the tip of a git branch with a release, every night.
# Needs: git gcc
experiment: nightly
description: Is main slower than the last release?

# Both revisions run every night, in pairs. A timing kept from another night would differ
# because the machine does.
matrix:
  revision: [main, v1.0]
baseline: v1.0
trials: auto
# `dispatcher run` exits with 4 if main is slower by about this much, or more.
threshold: 5%
gate: true
warmup: 1
inputs: [sample-repository.sh]

env:
  REPOSITORY: sample  # put the URL of your own here

build:
  - per: [revision]
    command: |
      if [ "$REPOSITORY" = sample ]; then bash sample-repository.sh; fi
      git clone --quiet "$REPOSITORY" source
      git -C source checkout --quiet "$revision"
      git -C source log -1 --oneline
      gcc -O2 source/bench.c -o "$BUILD/bench"

command: [$BUILD/bench]
timeout: 1m

# `dispatcher run` runs it once, now. With the cloud keys of the spot example added,
# `dispatcher schedule add experiment.yaml` runs it at these times.
schedule: "30 2 * * *"
timezone: Europe/Berlin
packages: [git, gcc, libc6-dev]
