# Run on Spot VMs of Compute Engine, with limits on time and money.
#
# With no account:  dispatcher run experiment.yaml --emulate
# With one, put in your own project, registry and bucket, then:
#   dispatcher image experiment.yaml     builds and pushes the workers' image
#   dispatcher doctor experiment.yaml    checks the project, and changes nothing
#   dispatcher plan experiment.yaml      forecasts VMs, time and cost
#   dispatcher run experiment.yaml
experiment: spot
description: What each preset of xz costs in time and gains in size.

matrix:
  preset: [1, 3, 6, 9]
trials: 30
command: xz "-$preset" < /bin/bash > packed
measure: |
  printf '{"bytes": %d}' "$(wc -c < packed)"
metrics:
  bytes: lower
timeout: 1m
expected_duration: 1s
packages: [xz-utils]

cloud_project: my-project
cloud_compute_zone: [us-central1-a, us-central1-b]  # if one is out of stock, the other is used
docker_registry: us-central1-docker.pkg.dev/my-project/tools
experiment_filestore: gs://my-bucket/experiments

runner_machine_type: n2-standard-4
max_instances: 4
preemptible_runners: true  # a preempted trial runs again, and still counts once
on_demand_fallback: 0.1  # the share of trials that may move to standard VMs if they keep being lost

# Either of these ends the run and removes its VMs. The results so far are kept.
deadline: 1h
budget_usd: 1
