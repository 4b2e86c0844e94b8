import json
import os
import sys
from pathlib import Path

from measurer.attempts.measuring import time_limit_s
from measurer.processes.logs import KEPT_AT_EACH_END_BYTES
from measurer.shared.causes import Cause
from measurer.shared.messages import Started
from measurer.shared.recipe import Recipe
from tests.measurer.stand_in import PASSWORD, is_alive, trial
from tests.support.waiting import wait_until

# Lets one worker serve many cases.
ANY_SCRIPT = 'eval "$script"'


def test_a_hundred_trials_each_end_once(boss):
    boss.start(command=("echo", "$n"))
    # A loaded machine makes the worker give part of a job back, which then is queued again.
    while left := [n for n in range(100) if not boss.all(Started, f"t{n}")]:
        boss.await_job(boss.submit(*(trial(f"t{n}", n=str(n)) for n in left[:25])))
    assert [boss.outcome(f"t{n}").stdout for n in range(100)] == [f"{n}\n" for n in range(100)]
    assert len(boss.all(Started)) == 100


def test_a_trial_gets_its_variables_and_a_fresh_folder(boss):
    hostile = "$(touch x) `id` 'q' \"d\" \\ ; é\n*"
    boss.start(command=ANY_SCRIPT, env={"EXTRA": "yes"})
    script = 'cat "$TRIAL_PARAMS"; printf "\\0%s" "$v" "$EXTRA" "$EXPERIMENT" "$TRIAL_ID"'
    script += ' "$TRIAL_REPETITION" "$TRIAL_SEED"'
    params, *values = boss.run(trial("a", script=script, v=hostile)).stdout.split("\0")
    assert values == [hostile, "yes", "test", "a", "1", "7"]
    assert json.loads(params) == {
        "SHARED": str(boss.shared),
        "EXTRA": "yes",
        "script": script,
        "v": hostile,
    }

    look = 'find . "$TMPDIR" "$BUILD" -mindepth 1; echo "$TMPDIR"; '
    litter = 'mkdir -p a/b; touch a/b/c .d "$TMPDIR/e" "$BUILD/f"; chmod 0 a/b a'
    scripts = [litter, 'rm -r "$TMPDIR" "$TRIAL_PARAMS"', 'rm -r "${PWD%/*}"', "chmod 0 .", ":"]
    outcomes = [boss.run(trial(f"t{n}", script=look + s)) for n, s in enumerate(scripts)]
    assert [(o.failure, o.stdout.count("\n")) for o in outcomes] == [(None, 1)] * len(scripts)
    assert len({outcome.stdout for outcome in outcomes}) == len(scripts)


def test_a_list_runs_with_no_shell_and_expands_within_arguments(boss):
    boss.start(command=("$program", "[%s]", "-$v", "${v}x", "$unknown", "*", ""))
    outcome = boss.run(trial("a", program="printf", v="a b; $v"))
    assert outcome.stdout == "[-a b; $v][a b; $vx][$unknown][*][]"
    missing = boss.run(trial("b", program="no-such-program", v=""))
    assert missing.failure == "cannot run 'no-such-program': no such program (exit code 127)"
    assert "not executable" in boss.run(trial("c", program="/etc/passwd", v="")).failure


def test_a_program_that_never_ran_fails_whatever_codes_mean_success(boss, tmp_path):
    for name, text in {"crlf": "#!/bin/sh\r\n", "answer": "#!/bin/sh\nexit 127\n"}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    boss.start(command=("$program",), success_codes=(126, 127))
    programs = ["no-such-program", "/etc/passwd", f"{tmp_path}/crlf", f"{tmp_path}/answer"]
    *failures, last = [boss.run(trial(f"t{n}", program=p)).failure for n, p in enumerate(programs)]
    assert all(failure.startswith("cannot run") for failure in failures) and last is None
    assert "CRLF" in failures[2]


def test_a_missing_library_or_interpreter_is_no_success(boss, tmp_path):
    (tmp_path / "script").write_text("#!/usr/bin/env no-such-interpreter\n")
    program = Path("/bin/true").read_bytes().replace(b"libc.so.6", b"lost.so.6")
    (tmp_path / "program").write_bytes(program)
    boss.start(command='eval "$run"', success_codes=(0, 126, 127))
    for name in ("script", "program"):
        (tmp_path / name).chmod(0o755)
        for n, rest in enumerate(("", "2>&1")):
            outcome = boss.run(trial(f"{name}{n}", run=f"{tmp_path / name} {rest}"))
            assert outcome.cause is Cause.CANNOT_START


def test_each_way_to_fail_has_its_cause(boss):
    scripts = {key: f'eval "${{on_{key}-}}"' for key in ("setup", "command", "teardown")}
    boss.start(**scripts, measure='eval "${on_measure-}"; echo {}', timeout_s=2.0)
    cases = [
        ({}, None),
        ({"on_command": "exit 3"}, Cause.EXIT_CODE),
        ({"on_command": "kill -9 $$"}, Cause.SIGNAL),
        ({"on_command": "sleep 60"}, Cause.TIMEOUT),
        ({"on_setup": "exit 3"}, Cause.SETUP),
        ({"on_teardown": "exit 3"}, Cause.TEARDOWN),
        ({"on_measure": "exit 3"}, Cause.MEASURE),
    ]
    for number, (values, cause) in enumerate(cases):
        assert boss.run(trial(f"t{number}", **values)).cause is cause


def test_the_reason_tells_exit_codes_from_signals(boss):
    boss.start(command=ANY_SCRIPT)
    cases = {
        "exit 139": ("exit code 139", 139),
        "kill -SEGV $$": ("killed by signal 11 (SIGSEGV)", None),
        "false | true": ("exit code 1", 1),
        "no-such-program": ("exit code 127", 127),
        "kill 0": ("killed by signal 15 (SIGTERM)", None),
        "kill -KILL $$": ("killed by signal 9 (SIGKILL)", None),
        "true": (None, 0),
    }
    for n, (script, expected) in enumerate(cases.items()):
        outcome = boss.run(trial(f"t{n}", script=script))
        assert (outcome.failure, outcome.exit_code) == expected


def test_a_command_starts_as_it_would_from_a_terminal(boss):
    boss.start(command=("sh", "-c", "grep -E '^Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd"))
    for n in range(3):
        words = boss.run(trial(f"t{n}")).stdout.split()
        assert int(words[3], 16) & 0x7FFFFFFF == 0  # the C library keeps two later ones for itself
        assert words[4:] == ["0", "1", "2", "3"]  # the last is the listing's own


def test_usage_is_the_trees_own(boss):
    boss.start(command=("$a", "$b", "$c"))
    hog = "import time; x = b'x' * (100 << 20)\nwhile time.process_time() < 0.2: pass"
    large = boss.run(trial("large", a=sys.executable, b="-Sc", c=hog))
    assert 100 << 20 < large.max_rss_bytes < 125 << 20
    assert 0.2 <= large.cpu_s <= large.wall_s + 0.01 <= large.slot_s + 0.01
    small = boss.run(trial("small", a="sleep", b="0.1", c="0.1"))
    assert small.max_rss_bytes < 4 << 20
    assert small.cpu_s < min(large.cpu_s, small.wall_s)
    assert small.wall_s >= 0.2 and small.paused_s == 0

    orphan = f'(setsid {sys.executable} -Sc "{hog}" &) | cat'
    adopted = boss.run(trial("orphan", a="bash", b="-c", c=orphan))
    assert adopted.cpu_s >= 0.2 and adopted.max_rss_bytes > 100 << 20


def test_a_timeout_ends_the_whole_tree_and_kills_what_resists(boss):
    daemon = "(setsid sh -c 'trap \"\" TERM; echo $$ > $SHARED/daemon; exec sleep 600' &)"
    boss.start(command=f"trap 'echo warned; exit' TERM; {daemon}; sleep 600 & wait", timeout_s=1)
    outcome = boss.run(trial("a"))
    assert outcome.failure == "timeout: still running after 1 s"
    assert outcome.stdout == "warned\n" and outcome.wall_s >= 1
    assert outcome.slot_s - outcome.wall_s >= 2, "the daemon's grace is no part of the wall time"
    assert not is_alive(int(boss.line("daemon")))


def test_cpu_timeout_counts_the_whole_tree_and_no_sleep(boss):
    boss.start(command=ANY_SCRIPT, cpu_timeout_s=0.2)
    assert boss.run(trial("idle", script="sleep 0.3")).failure is None
    scripts = {
        "children": "while :; do /bin/true; done",
        "orphan": "(setsid sh -c 'while :; do :; done' &); sleep 600",
    }
    for name, script in scripts.items():
        outcome = boss.run(trial(name, script=script))
        assert outcome.failure == "cpu_timeout: used 0.2 s of CPU time"
        assert outcome.cause == "cpu_timeout" and outcome.cpu_s >= 0.2


def test_what_a_command_leaves_running_ends_with_it(boss):
    boss.start(command="(setsid sleep 600 & echo $!)")
    outcome = boss.run(trial("a"))
    assert outcome.failure is None and not is_alive(int(outcome.stdout))


def test_max_total_time_is_a_success_whatever_the_exit_code(boss):
    boss.start(command=ANY_SCRIPT, max_total_time_s=1.0, timeout_s=60)
    outcome = boss.run(trial("a", script="trap 'exit 72' TERM; sleep 600 & wait"))
    assert (outcome.failure, outcome.exit_code) == (None, 72)
    assert boss.run(trial("early", script="exit 3")).failure == "exit code 3"


def test_memory_is_limited_over_the_whole_tree(boss):
    hog = f"{sys.executable} -Sc \"import time; x = b'x' * (40 << 20); time.sleep($s)\""
    boss.start(command=f"for _ in $(seq $n); do {hog} & done; wait", memory_bytes=80 << 20)
    assert boss.run(trial("one", n="1", s="0.2")).failure is None
    assert boss.run(trial("three", n="3", s="600")).failure.startswith("out of memory")


def test_warm_ups_run_first_and_are_not_measured(boss):
    script = 'echo x >> runs; n=$(wc -l < runs); echo "run $n"; [ $n != "$bad" ]'
    boss.start(command=script + "; [ $n = 3 ] || sleep 0.3", warmup=2)
    outcome = boss.run(trial("a", bad="0"))
    assert outcome.stdout == "run 3\n" and outcome.slot_s - outcome.wall_s >= 0.6
    failed = boss.run(trial("b", bad="1"))
    assert (failed.failure, failed.wall_s) == ("exit code 1, in warm-up 1", None)


def test_logs_are_inline_stored_or_cut(boss):
    boss.start(command=ANY_SCRIPT)
    short = boss.run(trial("short", script="echo one; echo two > /dev/stdout; echo é >&2"))
    assert (short.stdout, short.stderr, boss.files_of("short")) == ("one\ntwo\n", "é\n", [])
    assert boss.run(trial("binary", script=r"printf '\xff'")).stdout is None
    assert boss.read("binary", "stdout") == b"\xff"

    boss.run(trial("long", script="printf A; head -c 20000000 /dev/zero; printf Z"))
    log = boss.read("long", "stdout")
    cut = 20_000_002 - 2 * KEPT_AT_EACH_END_BYTES
    assert log.replace(b"\0", b"") == b"A\n[measure-worker: %d bytes were cut here]\nZ" % cut

    boss.submit(trial("running", script="echo so far; sleep 600"))
    wait_until(lambda: boss.files_of("running"))
    assert boss.read("running", "stdout") == b"so far\n"


def test_large_values_travel_in_trial_params(boss):
    count = "env | grep -c '^v[0-9]*=' || true"
    boss.start(command=f'{count}; wc -c < "$TRIAL_PARAMS" # {"x" * 200_000}')

    def in_environment(name, values):
        outcome = boss.run(trial(name, **{f"v{n}": value for n, value in enumerate(values)}))
        assert outcome.failure is None
        count, size = map(int, outcome.stdout.split())
        assert size > sum(map(len, values))
        return count

    assert in_environment("edge", ["x" * 48_000, "x" * 48_001]) == 1
    assert in_environment("odd", ["\N{SNOWMAN}" * 48_000, "a\0b"]) == 0
    many = os.sysconf("SC_ARG_MAX") // 40_000 + 1
    assert 0 < in_environment("many", ["x" * 40_000] * many) < many


def test_a_large_value_in_a_list_is_a_clear_failure(boss):
    boss.start(command=("echo", "$v"))
    assert "$TRIAL_PARAMS" in boss.run(trial("a", v="x" * 200_000)).failure


def test_outputs_are_kept_and_never_reach_outside(boss):
    script = 'mkdir -p d/e; echo 1 > "d/e/id:0,x"; echo 2 > a.log; echo 3 > other; mkfifo d/pipe'
    script += "; ln -s ../other d/inside; ln -s /etc/passwd d/outside; ln -s /etc etc; exit 1"
    boss.start(command=script, outputs=("d/", "*.log", "etc/passwd", "absent", "../params.json"))
    outcome = boss.run(trial("a"))
    assert boss.files_of("a") == ["outputs/a.log", "outputs/d/e/id:0,x", "outputs/d/inside"]
    assert boss.read("a", "outputs/d/inside") == b"3\n"
    assert "the output 'absent' was not written" in outcome.stderr
    assert outcome.unmatched == ("etc/passwd", "absent", "../params.json")


def test_measure_yields_metrics_or_a_reason(boss):
    boss.start(command="echo 5 > out", outputs=("out",), measure=ANY_SCRIPT)
    good = boss.run(trial("good", script='sleep 0.3; echo hm >&2; echo "{\\"n\\": $(cat out)}"'))
    assert (good.failure, good.measured) == (None, {"n": 5})
    assert good.slot_s - good.wall_s >= 0.3 and "hm\n" in good.stderr
    odd = boss.run(trial("odd", script="""echo '{"a": NaN, "b": -nan, "nan": 1, "c": -inf}'"""))
    assert odd.measured == {"a": None, "b": None, "nan": 1, "c": None}
    cases = {
        "echo {}; exit 4": "exit code 4",
        ":": "printed nothing",
        "echo 12": "an object such as",
        "echo 'BenchmarkX 10 5 ns/op'": "set `harness`",
        "echo '{\"x\": 1e999}'": "not one JSON object",
        "echo {} {}": "not one JSON object",
        r"""printf '{"\xff": 1}'""": "not one JSON object",
        """printf '{"a":%.0s' {1..40}; echo 1; printf '}%.0s' {1..40}""": "nested",
        "printf '[%.0s' {1..20000}": "nested",
        "yes": "more than 1 MiB",
    }
    for n, (script, reason) in enumerate(cases.items()):
        outcome = boss.run(trial(f"t{n}", script=script))
        assert outcome.cause is Cause.MEASURE and reason in outcome.failure
        assert (outcome.measured, outcome.exit_code) == ({}, 0)
        assert boss.read(f"t{n}", "outputs/out") == b"5\n"


def test_a_measure_that_never_ends_times_out(boss):
    boss.start(command="echo 5 > out", outputs=("out",), measure="sleep 600", measure_timeout_s=1)
    outcome = boss.run(trial("a"))
    assert outcome.cause is Cause.MEASURE and "timeout" in outcome.failure
    assert (outcome.measured, outcome.exit_code) == ({}, 0)
    assert boss.read("a", "outputs/out") == b"5\n"


def test_measure_may_take_as_long_as_the_timeout_but_at_least_a_minute():
    recipes = [Recipe(experiment="test", timeout_s=timeout_s) for timeout_s in (1, 7200, None)]
    assert [time_limit_s(recipe) for recipe in recipes] == [60, 7200, 3600]


def test_no_trial_can_change_the_inputs_of_later_ones(boss, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "small").write_text("small\n")
    (tmp_path / "data" / "large").write_bytes(b"L" * (9 << 20))
    look = "find data -printf '%p %y %m\\n' | sort; cksum data/*; "
    boss.start("--slots=1", command=look + ANY_SCRIPT, inputs={"data": tmp_path / "data"})
    first = boss.run(trial("first", script=":")).stdout
    assert first.startswith("data d 755\ndata/large f 444\ndata/small f 444\n")
    vandals = [
        "chmod u+w data/*; for f in data/*; do printf X 1<> $f; done",
        "rm -f data/small; touch data/new",
        'rm -rf data; ln -s "$SHARED" data',
        ":",
    ]
    boss.touch("kept")
    for n, script in enumerate(vandals):
        outcome = boss.run(trial(f"t{n}", script=script))
        assert (outcome.failure, outcome.stdout) == (None, first)
    assert os.listdir(boss.shared) == ["kept"]


def test_inputs_are_fetched_once(boss, tmp_path):
    (tmp_path / "file").write_text("text\n")
    script = "cat file; echo > $SHARED/$TRIAL_ID; until [ -e $SHARED/go ]; do sleep 0.05; done"
    boss.start(command=script, inputs={"file": tmp_path / "file"})
    boss.submit(trial("a"))
    boss.line("a")
    boss.store.delete("inputs/all.tar")
    boss.submit(trial("b"))
    boss.touch("go")
    assert boss.outcome("b").stdout == "text\n"


def test_trials_inherit_the_environment_without_the_password(boss):
    boss.write_setup(command="env; measure-worker --help")
    inherited = {"KEPT": "1", "REDISCLI_AUTH": PASSWORD, "URL": f"redis://:{PASSWORD}@host"}
    boss.start_worker(env={**os.environ, **inherited, "PATH": os.defpath})
    outcome = boss.run(trial("a"))
    text = outcome.stdout or boss.read("a", "stdout").decode()
    assert "KEPT=1\n" in text and "usage: measure-worker" in text and PASSWORD not in text
