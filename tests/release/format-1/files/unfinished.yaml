experiment: unfinished
matrix:
  role: [parent]
trials: 4
seed: 7
command: |
  if [ -e found/first ]; then
    echo restored
    measure-worker wait "$(cat child)" > /dev/null
  else
    mkdir found
    echo first > found/first
    if [ "$role $TRIAL_REPETITION" = "parent 2" ]; then measure-worker spawn role=child > child; fi
    while [ -e "/srv/fixtures/hold-$role-$TRIAL_REPETITION" ]; do sleep 0.1; done
  fi
  echo second > found/second
snapshot: [found]
checkpoint: [found, child]
snapshot_period: 3s
measure: |
  find "$SNAPSHOT" -type f -exec cat {} + >> "$STATE/seen"
  printf '{"files": %d}' "$(wc -l < "$STATE/seen")"
