experiment: nightly
schedule: "30 2 * * *"
timezone: Europe/Berlin
inputs: [corpus]
command: cat corpus/* | tee out
measure: |
  printf '{"words": %d}' "$(wc -w < out)"
cloud_project: lab-project
cloud_compute_zone: us-central1-a
docker_registry: us-central1-docker.pkg.dev/lab-project/tools
experiment_filestore: gs://lab-bucket/runs
runner_machine_type: n2d-standard-2
max_instances: 1
