"""Files of the kinds that FuzzBench's users have."""

SERVICE = """
    trials: 15
    max_total_time: 43200  # half a day
    cloud_project: fuzzing-lab
    cloud_compute_zone: europe-west4-b
    docker_registry: gcr.io/fuzzing-lab
    experiment_filestore: gs://lab-data
    report_filestore: gs://www.lab.example/reports
    cloud_sql_instance_connection_name: "fuzzing-lab:europe-west4:db=tcp:5432"
    preemptible_runners: false
    concurrent_builds:
    private: true
"""


def test_settings_are_understood_and_the_rest_gives_one_warning(load):
    loaded = load(SERVICE, "command=true")
    experiment = loaded.experiment
    assert (experiment.trials, experiment.max_total_time) == (15, 43200)
    assert (experiment.local_experiment, experiment.preemptible_runners) == (False, False)
    [warning] = loaded.warnings
    assert warning.endswith("cloud_sql_instance_connection_name, concurrent_builds, private")


def test_a_file_without_a_registry_is_told_which_key_to_add(problem):
    text = SERVICE.replace("    docker_registry: gcr.io/fuzzing-lab\n", "")
    assert "names no image -> add `docker_registry:" in problem(text)


def test_old_keys_get_todays_names(problems):
    text = SERVICE.replace("experiment_filestore", "cloud_experiment_bucket")
    first, second = problems(text.replace("report_filestore", "cloud_web_bucket"), "command=true")
    assert first.endswith("rename it to `experiment_filestore`")
    assert second.endswith("rename it to `report_filestore`")


def test_a_template_that_was_not_filled_in(problems):
    found = problems(
        "max_total_time: # TODO\ntrials: 1 \nreport_filestore: #TODO\n", "command=true"
    )
    assert [line.partition(" ->")[0] for line in found] == [
        "1: max_total_time: the value is blank",
        "3: report_filestore: the value is blank",
    ]


def test_a_dumped_configuration_is_pointed_to_the_matrix(problems):
    dumped = """
        benchmarks:
        - libpng
        description: null
        fuzzers:
        - honggfuzz
        git_hash: 0123abc
        key_of_a_fork: true
        runner_memory: 12GB
    """
    benchmarks, fuzzers, fork = problems(dumped, "command=true")
    assert benchmarks.startswith("1: benchmarks: unknown key") and "`matrix:" in benchmarks
    assert fuzzers.startswith("4: fuzzers: unknown key") and "`matrix:" in fuzzers
    assert fork.startswith("7: key_of_a_fork: unknown key")
