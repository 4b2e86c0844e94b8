experiment: parser
repository: file:///srv/fixtures/parser
matrix:
  revision: [last-run, main]
baseline: last-run
trials: auto
gate: true
metrics: {cost: lower}
build:
  - per: [revision]
    command: cp "$SOURCE/cost" "$SOURCE/number" "$BUILD"
command: |
  while [ -e "/srv/fixtures/hold-$(cat "$BUILD/number")" ]; do touch /srv/fixtures/held; sleep 0.1; done
measure: |
  printf '{"cost": %d}' $(($(cat "$BUILD/cost") + TRIAL_REPETITION % 3))
secrets: [HOOK]
notify: $HOOK
