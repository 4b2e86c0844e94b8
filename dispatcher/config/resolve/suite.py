"""Settles `suite`: its harness, its default build, and the keys that it takes the place of."""

from dispatcher.config.draft import Draft
from dispatcher.config.findings import quoted
from dispatcher.config.model import BuildStep
from dispatcher.config.resolve.settings import axis_with_commands
from measurer.shared.suite_builds import DEFAULT_BUILDS

_RUNS_THEM = "which runs the benchmarks and reads their results itself"
_ONLY_SOME = "whose trials each run only a few short benchmarks"
_NOT_WITH_A_SUITE = {
    **dict.fromkeys(("worker", "measure", "harness", "success_codes"), _RUNS_THEM),
    **dict.fromkeys(("snapshot", "checkpoint", "max_total_time", "instrument"), _ONLY_SOME),
    "agree": _ONLY_SOME,
}
_BY_HAND = "or replace `suite` with `command` and `harness`"


def resolve_suite(draft: Draft) -> None:
    values = draft.values
    if (kind := values.get("suite")) is None:
        if not draft.sound("suite"):
            draft.findings.invalid.add("build")  # so that it is not also called missing
        elif values.get("only"):
            draft.add("only", "chooses among the benchmarks of a `suite`", "add one, or remove it")
        return
    for key, why in _NOT_WITH_A_SUITE.items():
        if values.get(key):
            draft.add(key, f"cannot be combined with `suite`, {why}", f"remove it, {_BY_HAND}")
    for key, way in values.get("metrics", {}).items():
        if way != "ignore" and not set(key) & set(" *?"):
            problem = f"{quoted(key)} is no metric of a benchmark, and a `suite` compares no other"
            draft.add("metrics", problem, 'name a benchmark and a unit, as in "Parse* ns/op"')
    values["harness"] = "pytest-benchmark" if kind == "pytest" else kind
    _check_command(draft, kind)
    if draft.lacks("build"):
        _add_build(draft, kind)
    elif draft.sound("build"):
        _check_last_step(draft)


def _check_command(draft: Draft, kind: str) -> None:
    has_command = not draft.lacks("command") or axis_with_commands(draft)
    if kind == "google-benchmark" and not has_command:
        draft.add("command", "is missing", "name the benchmark program, as in `$BUILD/bench`")
    elif kind != "google-benchmark" and has_command:
        problem = f"cannot be combined with `suite: {kind}`, {_RUNS_THEM}"
        draft.add("command", problem, f"remove it, {_BY_HAND}")


def _add_build(draft: Draft, kind: str) -> None:
    if kind not in DEFAULT_BUILDS:
        remedy = "add a step with `per: [revision]` that builds the program in $BUILD"
        draft.add("build", f"is missing, and `suite: {kind}` has no default build", remedy)
    elif draft.lacks("repository"):
        remedy = "add `repository: .` and the axis `revision`, or a `build` that fills $BUILD"
        draft.add("suite", "has no project to build", remedy)
    else:
        # Any axis may be a variable that the build tool reads.
        draft.values["build"] = (BuildStep(command=DEFAULT_BUILDS[kind], per=draft.axes),)


def _check_last_step(draft: Draft) -> None:
    *earlier, last = draft.values["build"]
    if lacking := [axis for step in earlier for axis in step.per if axis not in last.per]:
        problem = "the benchmarks are listed after the last step, which must see all earlier ones"
        draft.add("build", problem, f"add {lacking[0]} to the `per` of the last step")
