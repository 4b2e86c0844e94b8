# Compare the settings of a server under a load generator: what durability costs Redis.
# Needs: redis-server redis-tools
experiment: server
description: Redis with and without a log of its writes, under a fixed number of requests.

matrix:
  durability:
    - {name: none, env: {OPTIONS: --appendonly no}}
    - {name: each-second, env: {OPTIONS: --appendonly yes --appendfsync everysec}}
    - {name: each-write, env: {OPTIONS: --appendonly yes --appendfsync always}}
  request: [get, set]
trials: auto
threshold: 10%
max_trials: 30
env:
  REQUESTS: 10000

# Not timed. Each trial gets a fresh server, on a port that no other trial has.
setup: |
  redis-server --bind 127.0.0.1 --port "$TRIAL_PORT" --save '' $OPTIONS &
  until redis-cli -p "$TRIAL_PORT" ping &> /dev/null; do kill -0 $!; sleep 0.01; done

# Timed. It shares its core with the server; `runner_num_cpu_cores: 2` lets both run at once.
command: redis-benchmark -h 127.0.0.1 -p "$TRIAL_PORT" -t "$request" -n "$REQUESTS" --csv
timeout: 1m

# The server still runs here, and is ended afterwards.
teardown: redis-cli -p "$TRIAL_PORT" info all > info.txt
outputs: [info.txt]

packages: [redis-server, redis-tools]
