# Compare libFuzzer with AFL++ on stb_image, by coverage over time and by the planted bugs found.
# Needs: clang llvm libclang-rt-dev afl++ libstb-dev
experiment: fuzzers
description: libFuzzer and AFL++ on the decoders of stb_image, from the same five small pictures.

matrix:
  fuzzer:
    - name: libfuzzer
      env: {CC: clang}
      command: |
        # libFuzzer ends at its first crash or hang, so start it again.
        while true; do
          "$BUILD/fuzz" -timeout=2 -verbosity=0 -artifact_prefix=findings/ findings/corpus || true
        done
    - name: aflplusplus
      env:
        CC: afl-clang-fast
        AFL_NO_AFFINITY: 1  # the trial is already pinned to its core
        AFL_SKIP_CPUFREQ: 1
        AFL_NO_UI: 1
        AFL_AUTORESUME: 1  # go on from a restored checkpoint
        AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES: 1  # start even where core dumps go to a program
      command: afl-fuzz -s "$TRIAL_SEED" -i findings/corpus -o findings -- "$BUILD/fuzz"
# Ten minutes of core time in all. For a result to publish, think of 20 trials of 23h.
trials: 5
max_total_time: 1m
inputs: [target.c, seeds.c]

build:
  # Once: the seeds, and the two builds that judge the inputs of both fuzzers.
  - command: |
      clang seeds.c -o seeds -lm
      mkdir "$BUILD/seeds"
      env -C "$BUILD/seeds" "$PWD/seeds"
      # Here libFuzzer is only a main() that runs files, so it is left out of the compiling.
      clang -fprofile-instr-generate -fcoverage-mapping -I/usr/include/stb -c target.c
      clang -fprofile-instr-generate -fsanitize=fuzzer target.o -o "$BUILD/coverage" -lm
      clang -g -fsanitize=address -I/usr/include/stb -c target.c
      clang -fsanitize=address,fuzzer target.o -o "$BUILD/sanitized" -lm
  - per: [fuzzer]
    command: $CC -O1 -fsanitize=fuzzer -I/usr/include/stb target.c -o "$BUILD/fuzz" -lm

# The first snapshot is taken after this, so the curves start at what the seeds cover.
setup: mkdir -p findings/corpus && cp "$BUILD"/seeds/* findings/corpus/

# Each period, the files that are new go to `measure`, which runs apart from the trial.
snapshot:
  - findings/corpus/
  - findings/crash-*
  - findings/default/queue/id*
  - findings/default/crashes*/id*
snapshot_period: 5s
measure: measure-worker coverage --branches "$BUILD/coverage" --crashes "$BUILD/sanitized"
metrics: {branches: set, crashes: set}

# After a preemption the next attempt starts from this. AFL++ needs its whole folder to resume.
checkpoint: [findings/]

packages: [clang, llvm, libclang-rt-dev, afl++, libstb-dev]
