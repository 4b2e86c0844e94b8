from tests.examples.running import run_example


def test_own_machines_runs_on_the_hosts_of_the_command_line(ssh_hosts):
    ssh_hosts.add("a")
    options = f"ssh_options=[{', '.join(ssh_hosts.options)}]"
    rows = run_example("own-machines", options, "trials=1", flags=("--hosts", "a"))
    assert {(row["host"], row["state"]) for row in rows} == {("a", "done")}
    assert len({row["metrics"]["bytes"] for row in rows}) > 1
