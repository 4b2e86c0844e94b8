"""Puts the commands together."""

from typing import Annotated

import typer

from dispatcher.cli.commands import (
    bisect,
    compare,
    doctor,
    emulator,
    explain,
    export,
    gate,
    history,
    housekeeping,
    init,
    logs,
    outputs,
    plan,
    replay,
    results,
    run,
    schedule,
    status,
    stop,
)
from dispatcher.cli.hyperfine import HyperfineCommand
from dispatcher.fleets.local.fleet import remove_abandoned_folders
from dispatcher.package import __version__

app = typer.Typer(
    help="Run thousands of trustworthy trials from one YAML file, here or on Compute Engine.",
    epilog="Example: dispatcher init && dispatcher run experiment.yaml",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dispatcher {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    remove_abandoned_folders()


for _command, _example in (
    (run.run, "run experiment.yaml --set trials=20"),
    (compare.compare, "compare 'gzip -c data' 'zstd -c data'"),
    (gate.gate, "gate --base main --only 'BenchmarkParse*'"),
    (bisect.bisect, "bisect nightly.yaml --good v1.0 --bad main"),
    (explain.explain, "explain compressors -o flames.html"),
    (plan.plan, "plan experiment.yaml --set expected_duration=5m"),
    (housekeeping.list_experiments, "list --json"),
    (housekeeping.rm, "rm compressors"),
    (status.status, "status compressors --watch"),
    (logs.logs, "logs compressors 3f9a"),
    (replay.replay, "replay compressors 3f9a --shell"),
    (outputs.outputs, "outputs compressors kept"),
    (results.results, "results compressors --format csv > rows.csv"),
    (results.report, "report compressors -o report.html"),
    (export.export, "export compressors artifact"),
    (history.history, "history nightly -o history.html"),
    (stop.stop, "stop compressors --project my-project"),
    (stop.pause, "pause compressors"),
    (stop.resume, "resume compressors"),
    (stop.pin, "pin compressors --cpus 2-3"),
    (results.remeasure, "remeasure fuzzers experiment.yaml"),
    (init.init, "init fuzzers"),
    (init.schema, "schema > experiment.schema.json"),
):
    _kind = HyperfineCommand if _command is compare.compare else None
    app.command(_example.split()[0], cls=_kind, epilog=f"Example: dispatcher {_example}")(_command)
_passed_on = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command(context_settings=_passed_on, add_help_option=False)(emulator.emulator)
app.command()(doctor.doctor)
app.command()(doctor.image)
app.command()(doctor.gc)

_schedule = typer.Typer(
    help="Run an experiment on its `schedule`, with no machine of yours.\n\n"
    "Example: dispatcher schedule add nightly.yaml",
    no_args_is_help=True,
)
_schedule.command("add")(schedule.add_schedule)
_schedule.command("list")(schedule.list_schedules)
_schedule.command("remove")(schedule.remove_schedule)
app.add_typer(_schedule, name="schedule")
# A stored schedule names these, so they must keep their names and arguments.
app.command("host-run", hidden=True)(schedule.serve_run)
app.command("host-schedule", hidden=True)(schedule.serve_schedule)
