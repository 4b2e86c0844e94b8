import os
import sys
import threading
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from measurer.processes.core_pool import CorePool
from measurer.processes.lock_folder import lock_folder
from measurer.shared.cores import (
    Core,
    allowed_cpus,
    choose_cores,
    count_slots,
    read_cores,
    slots_on,
)
from measurer.shared.cpu_lists import format_cpus, parse_cpus
from measurer.shared.messages import Ended, Started
from tests.measurer.stand_in import trial
from tests.support.waiting import wait_until

CPUS = [core.cpu for core in read_cores(allowed_cpus())]
needs_two_cores = pytest.mark.skipif(len(CPUS) < 2, reason="needs two physical cores")
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def pool_of(cores, per_trial=1):
    return CorePool(
        cores,
        per_trial=per_trial,
        most_slots=None,
        pinned=True,
        folder=lock_folder(),
        changed=threading.Condition(),
    )


def plain(cpus):
    return [Core(0, cpu, cpu) for cpu in cpus]


def test_spare_slots_are_the_free_ones_that_no_task_waits_for():
    pool = pool_of(plain(range(4)))
    with pool.going_first(lambda: True):
        assert pool.take_spare(4) == []
    leases = [pool.take_spare(most) for most in (0, 1, 9, 9)]
    assert [len(each) for each in leases] == [0, 1, 3, 0]
    for lease in leases[1] + leases[2]:
        pool.release(lease)


@quick
@given(st.frozensets(st.integers(0, 300), min_size=1))
def test_a_list_of_cpus_survives_being_written(cpus):
    assert parse_cpus(format_cpus(cpus)) == cpus


@pytest.mark.parametrize("text", ["", "3-1", "a", "0,,1", "-1", "0-99999999", "1.5"])
def test_a_bad_list_of_cpus_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="such as 0-3,8"):
        parse_cpus(text)


def test_a_request_that_cannot_fit_names_a_value_that_would():
    with pytest.raises(ValueError, match="at most 4"):
        slots_on(plain(range(4)), 5)
    with pytest.raises(ValueError, match=f"choose among {format_cpus(allowed_cpus())}"):
        count_slots(frozenset({8000}), 1)


def test_siblings_stay_idle(tmp_path):
    for cpu in range(8):
        (topology := tmp_path / f"cpu{cpu}" / "topology").mkdir(parents=True)
        (topology / "physical_package_id").write_text("0\n")
        (topology / "thread_siblings_list").write_text(f"{cpu % 4},{cpu % 4 + 4}\n")
    pool = pool_of(read_cores(frozenset(range(8)), tmp_path))
    assert pool.slots == 4
    assert [pool.take_if_free().cpus for _ in range(4)] == [(0,), (1,), (2,), (3,)]
    assert pool_of(read_cores(frozenset(range(4, 8)), tmp_path)).take_if_free() is None


@quick
@given(st.lists(st.integers(0, 3), max_size=24), st.integers(1, 8))
def test_cores_come_from_as_few_packages_as_possible(packages, count):
    free = [Core(package, n, n) for n, package in enumerate(packages)]
    chosen = choose_cores(free, count)
    if len(free) < count:
        assert chosen is None
        return
    assert len(set(chosen)) == count and set(chosen) <= set(free)
    sizes = sorted((packages.count(package) for package in set(packages)), reverse=True)
    assert sum(sizes[: len({core.package for core in chosen}) - 1]) < count


@settings(quick, max_examples=30)
@given(st.tuples(st.integers(1, 3), st.integers(1, 3)), st.lists(st.integers(0, 3), max_size=12))
def test_two_workers_never_share_a_core_and_waste_none(sizes, steps):
    cores = [Core(cpu // 3, cpu, cpu) for cpu in range(6)]
    pools, held = [pool_of(cores, size) for size in sizes], [[], []]
    for step in steps:
        who, taking = step % 2, step < 2
        busy = {cpu for leases in held for lease in leases for cpu in lease.cpus}
        if not taking and held[who]:
            pools[who].release(held[who].pop(0))
        elif taking and len(held[who]) < pools[who].slots:
            lease = pools[who].take_if_free()
            assert (lease is not None) == (len(cores) - len(busy) >= sizes[who])
            if lease:
                assert len(lease.cpus) == sizes[who] and busy.isdisjoint(lease.cpus)
                held[who].append(lease)
    for pool, leases in zip(pools, held, strict=True):
        for lease in leases:
            pool.release(lease)


def test_twelve_trials_use_all_four_cores_and_never_one_twice():
    pool, busy, used, clashes = pool_of(plain(range(4))), set(), [], []
    all_at_once = threading.Barrier(4, timeout=60)

    def one_trial():
        lease = pool.acquire(lambda: False)
        clashes.extend(busy.intersection(lease.cpus))
        busy.update(lease.cpus)
        used.extend(lease.cpus)
        all_at_once.wait()
        busy.difference_update(lease.cpus)
        pool.release(lease)

    threads = [threading.Thread(target=one_trial) for _ in range(12)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(used) == sorted([0, 1, 2, 3] * 3) and not clashes


def test_two_runs_of_two_cores_get_disjoint_sets_within_what_is_allowed():
    first, second, third = (pool_of(plain(range(4, 8)), 2) for _ in range(3))
    assert (first.take_if_free().cpus, second.take_if_free().cpus, third.take_if_free()) == (
        (4, 5),
        (6, 7),
        None,
    )


def test_two_experiments_take_turns_on_one_core(boss, other_boss):
    log, holding = boss.shared / "log", boss.shared / "holding"
    command = f"mkdir {holding}; echo $who >> {log}; read -r _ < $SHARED/gate; rmdir {holding}"
    bosses = {"A": boss, "B": other_boss}
    for who, each in bosses.items():
        os.mkfifo(each.shared / "gate")
        for n in range(3):
            each.submit(trial(f"t{n}", who=who))
        each.start(f"--cpus={CPUS[0]}", command=command)
    for turn in range(6):
        who = wait_until(lambda: boss.line("log").split()[turn:])[0]  # noqa: B023
        if turn < 5:
            waiter = bosses["B" if who == "A" else "A"].workers[0]
            wait_until(lambda: waits_for_a_core(waiter))  # noqa: B023
        (bosses[who].shared / "gate").write_text("\n")
    assert "".join(boss.line("log").split()) in ("ABABAB", "BABABA")
    assert {each.outcome(f"t{n}").failure for each in bosses.values() for n in range(3)} == {None}


def waits_for_a_core(worker):
    locks = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
    inodes = {f":{path.stat().st_ino}" for path in lock_folder().glob("*.next")}
    return any(str(worker.pid) == lock[4] and lock[5].endswith(tuple(inodes)) for lock in locks)


def test_a_killed_workers_cores_return(boss, other_boss):
    holder = boss.start(f"--cpus={CPUS[0]}", command="echo > $SHARED/up; sleep 600")
    boss.submit(trial("a"))
    boss.line("up")
    other_boss.submit(trial("b"))
    waiter = other_boss.start(f"--cpus={CPUS[0]}", command="true")
    wait_until(lambda: waits_for_a_core(waiter))
    assert other_boss.queue.count == 1
    holder.kill()
    assert other_boss.outcome("b").cpus == (CPUS[0],)


@needs_two_cores
def test_trials_side_by_side_are_pinned_apart(boss):
    meet = "touch $SHARED/$TRIAL_ID; until [ -e $SHARED/a -a -e $SHARED/b ]; do sleep 0.02; done"
    boss.start(command=f"{meet}; grep Cpus_allowed_list /proc/self/status")
    boss.submit(trial("a"))
    boss.submit(trial("b"))
    a, b = boss.outcome("a"), boss.outcome("b")
    assert a.cpus != b.cpus
    assert [parse_cpus(o.stdout.split()[1]) for o in (a, b)] == [set(a.cpus), set(b.cpus)]


@needs_two_cores
def test_a_trial_can_have_two_cores(boss):
    boss.start(f"--cpus={CPUS[0]},{CPUS[1]}", command="nproc", cores=2)
    assert boss.run(trial("a")).stdout == "2\n" and boss.heartbeats[-1].slots == 1


THREADED = """import os, threading, time
def idle():
    while not os.path.exists(os.environ["SHARED"] + "/go"):
        time.sleep(0.02)
threading.Thread(target=idle).start()
with open(os.path.expandvars("$SHARED/$TRIAL_ID"), "w") as file:
    print(os.getpid(), file=file)
"""


@needs_two_cores
def test_pin_moves_every_thread_and_holds_a_trial_that_has_no_core(boss):
    boss.start(f"--cpus={CPUS[0]}", command=(sys.executable, "-Sc", THREADED))
    boss.submit(trial("a"))
    a = psutil.Process(int(boss.line("a")))

    def cpus_of(process):
        return [os.sched_getaffinity(thread.id) for thread in process.threads()]

    boss.enforce(cpus=(CPUS[1],))
    assert cpus_of(a) == [{CPUS[1]}] * 2

    assert boss.enforce(cpus=tuple(CPUS[:2])).slots == 2
    boss.submit(trial("b"))
    b = psutil.Process(int(boss.line("b")))
    assert boss.enforce(cpus=(CPUS[1],)).slots == 1
    assert cpus_of(b) == [{CPUS[1]}] * 2 and b.status() == psutil.STATUS_STOPPED
    boss.touch("go")
    assert boss.outcome("b").cpus == (CPUS[1],)
    assert [event.task for event in boss.all(Ended)] == ["a", "b"] and len(boss.all(Started)) == 2


def test_without_affinity_a_worker_says_so_once_and_runs_unpinned(boss, tmp_path):
    (tmp_path / "without.py").write_text(
        "import os, sys\ndel os.sched_setaffinity\ndel sys.argv[1:4]\n"
        "from measurer.__main__ import main\nmain()\n"
    )
    boss.write_setup(command="true")
    with (tmp_path / "stderr").open("w") as stderr:
        boss.start_worker(prefix=[sys.executable, tmp_path / "without.py"], stderr=stderr)
    outcomes = [boss.run(trial(name)) for name in "ab"]
    assert [(outcome.failure, outcome.cpus) for outcome in outcomes] == [(None, None)] * 2
    assert (tmp_path / "stderr").read_text().count("unpinned") == 1


@pytest.mark.parametrize(
    ("own", "files", "slots"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "350000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("1:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "2000", "cpu/cpu.cfs_period_us": "1000"}, 2),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, 64),
    ],
)
def test_a_cpu_quota_limits_the_slots(tmp_path, monkeypatch, own, files, slots):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    module = "measurer.shared.cores"
    monkeypatch.setattr(f"{module}._CGROUPS", tmp_path)
    monkeypatch.setattr(f"{module}._OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(f"{module}.read_cores", lambda _: [Core(0, n, n) for n in range(64)])

    assert count_slots(None, 1) == slots
    with pytest.raises(ValueError, match=f"at most {slots}"):
        count_slots(None, slots + 1)
