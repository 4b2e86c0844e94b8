# An existing harness's suite: every benchmark of a Google Benchmark program, in two builds.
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

# Short trials do best: the variants take turns, until each benchmark is decided.
command: [$BUILD/suite, --benchmark_format=json, --benchmark_min_time=0.02]
harness: google-benchmark  # or pytest-benchmark, go, cargo, jmh, pyperf, vitest, catch2
trials: auto
threshold: 5%
timeout: 1m

packages: [g++, libbenchmark-dev]
