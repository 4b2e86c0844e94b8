experiment: café-2020
description: Größe über alles
matrix:
  python: [3.9, 3.10]
  cached: [yes, no]
  mode:
    - 010
    - 1e3
    - 2020-10-13
exclude:
  - python: 3.9
    cached: no
include:
  - {python: 3.13, cached: no, mode: "010"}
trials: 1200
compare: cached
command: |
  echo "$python" > out
  sleep 0.1
measure: [python3, -c, 'print("{}")']
env:
  GREETING: déjà vu
build:
  - command: make
    per: [python]
outputs: [out]
metrics:
  bytes: lower
timeout: 1.5h
max_total_time: 3600
runner_memory: 512 MiB
cloud_project: my-project
cloud_compute_zone: [us-central1-a, us-central1-b]
docker_registry: us-central1-docker.pkg.dev/my-project/tools
experiment_filestore: gs://my-bucket/experiments
preemptible_runners: false
on_demand_fallback: 0.25
budget_usd: 1250.5
prices:
  spot: 0.04
  standard: 0.17
schedule: 30 2 * * MON-FRI
timezone: Europe/Berlin
