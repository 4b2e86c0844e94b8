# Run on a Slurm cluster, from its login node, with nothing to install on the nodes.
#
# Put in your own partition and account, then:
#   dispatcher doctor experiment.yaml    asks Slurm about a job, and submits none
#   dispatcher run experiment.yaml --detach
# With no cluster:  dispatcher run experiment.yaml --local
experiment: slurm
description: What each level of gzip costs in time and gains in size.

matrix:
  level: [1, 6, 9]
trials: 30
command: gzip "-$level" < /bin/bash > packed
measure: |
  printf '{"bytes": %d}' "$(wc -c < packed)"
metrics:
  bytes: lower
timeout: 1m

# One job. It runs many trials, each on a core of its own.
slurm:
  # partition: long
  time: 30m
  cores: 2
  # options: [--account=my-group, --exclusive]
max_instances: 4  # the most jobs at once
