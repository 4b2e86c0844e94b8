experiment: abandoned
trials: 2
command: |
  echo "trial $TRIAL_REPETITION"
  while [ -e "/srv/fixtures/hold-cloud-$TRIAL_REPETITION" ]; do sleep 0.1; done
cloud_project: lab-project
cloud_compute_zone: us-central1-a
docker_registry: us-central1-docker.pkg.dev/lab-project/tools
experiment_filestore: gs://lab-bucket/runs
runner_machine_type: n2d-standard-2
max_instances: 1
