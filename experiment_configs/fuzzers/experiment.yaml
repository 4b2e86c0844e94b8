# Compare libFuzzer with AFL++ on stb_image, by the coverage that they reach over time.
# Needs: clang llvm libclang-rt-dev afl++ libstb-dev
experiment: fuzzers
description: libFuzzer and AFL++ on the decoders of stb_image, from the same five small pictures.

matrix:
  fuzzer:
    - name: libfuzzer
      env: {CC: clang}
      command: |
        mkdir -p findings/queue
        cp "$BUILD"/seeds/* findings/queue/
        # libFuzzer ends at its first crash or hang, so start it again.
        while true; do "$BUILD/fuzz" -timeout=2 -verbosity=0 findings/queue || true; done
    - name: aflplusplus
      env:
        CC: afl-clang-fast
        AFL_NO_AFFINITY: 1  # the trial is already pinned to its core
        AFL_SKIP_CPUFREQ: 1
        AFL_NO_UI: 1
        AFL_AUTORESUME: 1  # go on from a restored checkpoint
        AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES: 1  # only coverage is measured
      command: afl-fuzz -s "$TRIAL_SEED" -i "$BUILD/seeds" -o findings -- "$BUILD/fuzz"
# Ten minutes of core time in all. For a result to publish, think of 20 trials of 23h.
trials: 5
max_total_time: 1m
inputs: [target.c, seeds.c, build-shared.sh, coverage.sh]

build:
  # Once: the seeds, and one build that measures the coverage of both fuzzers.
  - command: bash build-shared.sh
  - per: [fuzzer]
    command: $CC -O1 -fsanitize=fuzzer -I/usr/include/stb target.c -o "$BUILD/fuzz" -lm

# Each period, the files that are new go to `measure`, which runs apart from the trial.
snapshot: [findings/queue/, findings/default/queue/]
snapshot_period: 5s
measure: bash coverage.sh
metrics:
  branches: higher

# After a preemption the next attempt starts from this. AFL++ needs its whole folder to resume.
checkpoint: [findings/]

packages: [clang, llvm, libclang-rt-dev, afl++, libstb-dev]
