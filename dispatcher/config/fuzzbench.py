"""What becomes of the keys that FuzzBench has and an experiment here has not."""

# They set up FuzzBench's own database, builders, corpora and public reports.
WITHOUT_A_JOB = (
    "allow_uncommitted_changes",
    "cloud_sql_instance_connection_name",
    "concurrent_builds",
    "custom_seed_corpus_dir",
    "git_hash",
    "measurers_cpus",
    "merge_with_nonprivate",
    "micro_experiment",
    "no_dictionaries",
    "no_seeds",
    "oss_fuzz_corpus",
    "private",
    "region_coverage",
    "runners_cpus",
    "worker_pool_name",
)

RENAMED = {
    "cloud_experiment_bucket": "experiment_filestore",
    "cloud_web_bucket": "report_filestore",
}

# To ignore these would be to run another experiment than the one that was asked for.
AXES = {"fuzzers": "fuzzer", "benchmarks": "benchmark"}
