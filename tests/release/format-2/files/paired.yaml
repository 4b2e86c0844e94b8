experiment: paired
matrix:
  factor: [2, 3]
baseline: 2
trials: auto
metrics: {cost: lower}
inputs: [weights]
build:
  - command: |
      echo $(($(cat weights) * 10)) > table
      echo 5 > "$BUILD/offset"
      printf '#!/bin/sh\necho $(($(cat %s) + $(cat %s)))\n' "$PWD/table" "$BUILD/offset" > "$BUILD/base"
      chmod +x "$BUILD/base"
      touch "$BUILD/scaffold"
  - per: [factor]
    command: |
      echo $(($("$BUILD/base") * factor)) > scaled
      echo 6 > "$BUILD/offset"
      rm "$BUILD/scaffold"
      ln -s "$PWD/scaled" "$BUILD/scaled"
command: |
  while [ "$TRIAL_REPETITION" -gt 3 ] && [ -e /srv/fixtures/hold-paired ]; do sleep 0.1; done
  test ! -e "$BUILD/scaffold"
  echo $(($(cat "$BUILD/scaled") + $("$BUILD/base"))) | tee out
measure: |
  printf '{"cost": %d}' "$(cat out)"
