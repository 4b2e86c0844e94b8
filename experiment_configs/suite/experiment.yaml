# An existing suite: every benchmark of a Google Benchmark program, in two builds.
# Needs: g++ libbenchmark-dev
experiment: suite
description: What do the library's bounds checks cost?

matrix:
  checks:
    - {name: unchecked, env: {FLAGS: -O2}}
    - {name: checked, env: {FLAGS: -O2 -D_GLIBCXX_ASSERTIONS}}
inputs: [suite.cc]
build:
  - per: [checks]
    command: g++ $FLAGS suite.cc -lbenchmark -pthread -o "$BUILD/suite"

# The variants take turns, and each benchmark stops when it is decided.
suite: google-benchmark  # go, cargo and pytest need no `command`
command: [$BUILD/suite]
trials: auto
threshold: 5%
timeout: 1m

packages: [g++, libbenchmark-dev]
