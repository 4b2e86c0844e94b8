"""The `measure-worker` command. Trials run it too, so each command imports only what it needs."""

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from measurer.control import client
from measurer.control.sockets import Refused
from measurer.errors import CannotMeasure, Unfit
from measurer.shared.user_locale import restore_users_locale

if TYPE_CHECKING:
    from measurer.shared.results import Host


def main() -> NoReturn:
    restore_users_locale()
    options = _parser().parse_args()
    try:
        if os.uname().sysname != "Linux":
            raise Refused("trials run only on Linux; use a Linux machine, or Compute Engine")
        if options.command == "run":
            _run(options)
        if options.command == "relayed":
            _run_relayed()
        if options.command == "measure":
            from measurer.worker.remeasuring import measure_each_line

            status = measure_each_line(options.filestore, options.recipe, _host())
        elif options.command == "replay":
            from measurer.worker.replaying import replay

            status = replay(options.descriptor, _host())
        elif options.command == "install-python-project":
            from measurer.suites.python_project import install

            status = install(Path.cwd())
        elif options.command == "coverage":
            from measurer.coverage.command import print_coverage

            print_coverage(
                options.inputs,
                branches=options.branches,
                crashes=options.crashes,
                timeout_s=options.timeout,
                frames=options.frames,
            )
            status = 0
        elif options.command == "spawn":
            status = client.spawn(options.assignments)
        elif options.command == "wait":
            status = client.wait(options.children)
        else:
            status = client.control(options.command)
        sys.stdout.flush()
    except (CannotMeasure, Refused, Unfit) as error:
        print(f"measure-worker: {error}", file=sys.stderr)
        status = 2
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    sys.exit(status)


def _note_signals() -> list[int]:
    """Before the slow imports, since PID 1 never hears of a signal that it has no handler for."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: signals.append(number))
    return signals


def _run_relayed() -> NoReturn:
    signals = _note_signals()

    from measurer.worker.relayed.process import run_relayed

    os._exit(run_relayed(_host(), lambda: bool(signals)))


def _run(options: argparse.Namespace) -> NoReturn:
    signals = _note_signals()

    from measurer.worker.life import WorkerOptions, run_worker

    name = _name_from_metadata() if options.instance_from_metadata else options.instance
    settings = WorkerOptions(
        filestore=options.filestore,
        host=_host(name, options.zone, options.machine_type),
        lane=options.lane,
        slots=options.slots,
        cpus=options.cpus,
        work_dir=options.work_dir,
        stop_without=options.stop_without,
        trial_user=options.trial_user or None,
        watch_preemption=options.watch_preemption,
        by_hand=not name,
        slurm_job=options.slurm_job,
    )
    status = run_worker(settings, lambda: bool(signals))
    sys.stderr.flush()
    os._exit(status)  # threads that wait on the network must not hold up a shutdown


def _name_from_metadata() -> str:
    from gcp.errors import CloudError
    from gcp.metadata import instance_name

    try:
        return instance_name()
    except CloudError as error:
        raise Refused(f"{error}; off Compute Engine, use --instance NAME") from error


def _host(name: str = "", zone: str | None = None, machine_type: str | None = None) -> "Host":
    from measurer.worker.hardware import this_host

    return this_host(name, zone, machine_type)


def _cpus(text: str) -> frozenset[int]:
    from measurer.shared.cpu_lists import parse_cpus

    try:
        return parse_cpus(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _seconds(text: str) -> float:
    number = text.removesuffix("s")
    if not number.replace(".", "", 1).isdecimal() or not float(number):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return float(number)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("measure-dispatcher"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="measure-worker",
        description="Runs and measures trials. `dispatcher run` starts it where it is needed.",
        epilog="Example: measure-worker status",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"Example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    _add_run_options(
        add(
            "run",
            "serve one experiment until told to stop",
            "measure-worker run --filestore gs://my-bucket/experiments/compressors --cpus 2-7",
        )
    )
    add("pause", "freeze every trial on this machine", "measure-worker pause")
    add("resume", "undo `measure-worker pause`", "measure-worker resume")
    add("status", "show this machine's workers and their trials", "measure-worker status")
    add(
        "spawn",
        "inside a trial: queue a child trial and print its id",
        "child=$(measure-worker spawn level=9)",
    ).add_argument(
        "assignments", nargs="*", metavar="AXIS=VALUE", help="where it differs from its parent"
    )
    add(
        "wait",
        "inside a trial: print children's rows, and exit 1 if one failed",
        'measure-worker wait "$child" > rows.jsonl',
    ).add_argument("children", nargs="*", metavar="ID", help="as `spawn` printed it")
    _add_coverage_options(
        add(
            "coverage",
            "in `measure`: print the branches and crashes that a fuzzer's inputs reach",
            'measure-worker coverage --branches "$BUILD/coverage" --crashes "$BUILD/asan"',
        )
    )

    # For `dispatcher remeasure`. Without `help` it stays out of the list.
    measure = commands.add_parser("measure")
    measure.add_argument("--filestore", required=True)
    measure.add_argument("--recipe", required=True, type=Path)
    # For `dispatcher replay`.
    commands.add_parser("replay").add_argument("descriptor", type=int)
    # For the default build of `suite: pytest`.
    commands.add_parser("install-python-project")
    # For `hosts`. Its standard input and output lead to the dispatcher.
    commands.add_parser("relayed")
    return parser


def _add_coverage_options(coverage: argparse.ArgumentParser) -> None:
    option = coverage.add_argument
    option("inputs", nargs="*", type=Path, metavar="PATH", help="files or folders ($SNAPSHOT)")
    option("--branches", type=Path, metavar="PROGRAM", help="a build with clang's source coverage")
    option("--crashes", type=Path, metavar="PROGRAM", help="a build with a sanitizer and -g")
    option("--timeout", type=_seconds, default=10, metavar="SECONDS", help="for each input (10)")
    option("--frames", type=_count, default=3, metavar="N", help="functions in a crash's name (3)")


def _add_run_options(run: argparse.ArgumentParser) -> None:
    option = run.add_argument
    option("--filestore", required=True, metavar="URL", help="the experiment's own folder or URL")
    naming = run.add_mutually_exclusive_group()
    naming.add_argument("--instance", metavar="NAME", help="its name in the fleet (the host's)")
    naming.add_argument(
        "--instance-from-metadata", action="store_true", help="take the name of this VM"
    )
    option("--lane", metavar="KEY", default="main", help="its queue (main)")
    option("--slots", type=_count, metavar="N", help="most trials at once (as many as fit)")
    option("--cpus", type=_cpus, metavar="0-3", help="the CPUs to use (all that are allowed)")
    option("--work-dir", type=Path, metavar="DIR", help="where trials run ($TMPDIR)")
    option("--stop-without", type=Path, help=argparse.SUPPRESS)
    option("--slurm-job", action="store_true", help=argparse.SUPPRESS)
    option("--zone", help="recorded with each result")
    option("--machine-type", metavar="TYPE", help="recorded with each result")
    option("--watch-preemption", action="store_true", help="heed a Spot VM's notice")
    option(
        "--trial-user",
        metavar="NAME",
        default=os.environ.get("MEASURE_WORKER_TRIAL_USER"),
        help="run trials as this user; needs root ($MEASURE_WORKER_TRIAL_USER)",
    )


if __name__ == "__main__":
    main()
