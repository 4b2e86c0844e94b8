# Guard a repository: each night, compare a branch with the commit of its last change in speed.
# Needs: git gcc
#
#   export CHAT_WEBHOOK=https://...     # an incoming webhook of your chat
#   bash sample-repository.sh           # a day's commits in ./sample; repeat these two lines
#   dispatcher run experiment.yaml --dated
#   dispatcher history nightly -o history.html
experiment: nightly
description: Has main become slower since its last change?

# Put your own here. For a private one, add GIT_TOKEN to `secrets` and write
# https://ci:$GIT_TOKEN@example.com/project.git
repository: sample

# Both revisions run every night, in pairs. A timing kept from another night would differ
# because the machine does. `last-change` stays put until the gate fails or main gets faster, so
# small steps add up against it.
matrix:
  revision: [last-change, main]
baseline: last-change
trials: auto
# `dispatcher run` exits with 4 if main is slower by about this much, or more.
threshold: 5%
gate: true
warmup: 1

build:
  - per: [revision]
    command: gcc -O2 "$SOURCE/bench.c" -o "$BUILD/bench"

command: [$BUILD/bench]
timeout: 1m

# One message for a regression, a failure or an undecided night. Remove both lines to go without.
secrets: [CHAT_WEBHOOK]
notify: $CHAT_WEBHOOK

# With a URL as `repository`, and the cloud keys of the spot example added,
# `dispatcher schedule add experiment.yaml` runs it at these times.
schedule: "30 2 * * *"
timezone: Europe/Berlin
packages: [gcc, libc6-dev]
