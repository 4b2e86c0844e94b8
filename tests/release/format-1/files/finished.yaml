experiment: finished
matrix:
  tool: [short, long]
trials: 4
seed: 7
inputs: [corpus]
build:
  - command: cat corpus/* > "$BUILD/words"; echo gathered
  - command: echo "$tool" > "$BUILD/name"; [ "$tool" = short ] || echo "and some more" >> "$BUILD/name"
    per: [tool]
command: |
  mkdir found
  cat "$BUILD/name" "$BUILD/words" > found/text
  seq "$TRIAL_REPETITION" | tee found/numbers > out
  echo "$tool $TRIAL_REPETITION"
  if [ "$tool $TRIAL_REPETITION" = "short 1" ]; then seq 700; fi
  if [ "$tool $TRIAL_REPETITION" = "long 2" ]; then echo "no luck" >&2; exit 3; fi
retries: 1
outputs: [out]
snapshot: [found]
measure: |
  printf '{"bytes": %d}' "$(cat "$SNAPSHOT"/found/* | wc -c)"
metrics: {bytes: lower}
