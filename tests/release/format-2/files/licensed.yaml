experiment: licensed
schedule: "30 2 * * *"
secrets: [LICENCE]
command: printf %s "$LICENCE" | tee out
measure: |
  printf '{"letters": %d}' "$(wc -c < out)"
cloud_project: lab-project
cloud_compute_zone: us-central1-a
docker_registry: us-central1-docker.pkg.dev/lab-project/tools
experiment_filestore: gs://lab-bucket/runs
runner_machine_type: n2d-standard-2
max_instances: 1
