from dispatcher.loop.tasks.host_faults import HostFaults
from measurer.shared.results import Outcome

MISSING = Outcome(failure="exit code 127", exit_code=127, stderr="\nbash: zstd: not found\n")
FAILED = Outcome(failure="exit code 2", exit_code=2)


def faults_among(usable):
    set_aside = {}
    return HostFaults(lambda: usable, set_aside.__setitem__), set_aside


def test_a_host_that_lacks_what_another_has_is_set_aside():
    faults, set_aside = faults_among({"a", "b"})
    assert faults.reason_to_move("block-1", "a", Outcome(trials={"x": Outcome(), "y": MISSING}))
    assert (faults.barred_hosts(), set_aside) == ({"a"}, {})
    assert not faults.reason_to_move("block-1", "b", Outcome(trials={"x": FAILED}))
    assert set_aside["a"].startswith("it cannot start a program that b can: exit code 127: bash:")


def test_a_trial_that_ran_and_failed_counts_where_it_ran():
    faults, _ = faults_among({"a", "b"})
    assert not faults.reason_to_move("trial", "a", FAILED)
    assert not faults.barred_hosts()


def test_a_program_that_no_host_has_is_doubted_only_once_and_one_host_is_always_left():
    faults, set_aside = faults_among({"a", "b"})
    assert faults.reason_to_move("one", "a", MISSING) and faults.reason_to_move("two", "b", MISSING)
    assert faults.barred_hosts() == {"a"}
    for task, host in (("one", "b"), ("two", "b"), ("three", "a")):
        assert not faults.reason_to_move(task, host, MISSING)
        faults.forget(task)
    assert not (faults.barred_hosts() or set_aside)


def test_a_build_that_fails_is_tried_on_four_hosts_at_most():
    faults, _ = faults_among(set("abcdef"))
    moves = [bool(faults.reason_to_move("build-1", host, FAILED)) for host in "abcd"]
    assert moves == [True, True, True, False]


def test_a_task_does_not_wait_for_a_host_that_has_gone():
    faults, _ = faults_among(usable := {"a", "b"})
    assert faults.reason_to_move("build-1", "a", FAILED)
    usable.remove("b")
    assert not faults.barred_hosts()
    assert not faults.reason_to_move("build-1", "a", FAILED)
