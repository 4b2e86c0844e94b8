"""The `dispatcher` command."""

import atexit
import contextlib
import gc
import os
import signal
import sys

from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleets.local.standby import standing_by
from dispatcher.run.python_gc import seldom_collecting
from measurer.shared.libraries import load_only_used_parts
from measurer.shared.user_locale import restore_users_locale

_RUN_TRIALS = (["run"], ["compare"])
_NEED_NO_WORKER = {"--detach", "--emulate", "--here", "--help", "-h"}


def main() -> None:
    words = sys.argv[1:]
    if os.name == "nt" and {"--version", "--help"}.isdisjoint(words):
        sys.stderr.write("error: this does not run on Windows\n  -> install it inside WSL 2\n")
        sys.exit(UsageError.exit_status)
    may_need_worker = words[:1] in _RUN_TRIALS and _NEED_NO_WORKER.isdisjoint(words)
    restore_users_locale()
    statuses: list[int] = []
    atexit.register(_leave_at_once, statuses)  # first, so that it runs last
    try:
        try:
            with (
                standing_by() if may_need_worker else contextlib.nullcontext(),
                seldom_collecting(),
            ):
                _main(words)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # nothing is left to interrupt
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(128 + signal.SIGINT)
    except SystemExit as ending:
        if may_need_worker and isinstance(ending.code, int):
            statuses.append(ending.code)
        raise


def _leave_at_once(statuses: list[int]) -> None:
    """All that Python has left to do is to free its objects one by one, which takes a while."""
    for status in statuses:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


def _main(words: list[str]) -> None:
    from dispatcher.cli.output import tell

    load_only_used_parts()
    try:
        try:
            _carry_out(words)
        finally:
            gc.freeze()  # spares the exit a last collection, of a tenth of a second
            sys.stdout.flush()
    except DispatcherError as error:
        tell(f"error: {error}")
        sys.exit(error.exit_status)
    except BrokenPipeError:
        # Python flushes once more on its way out, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        tell(f"error: {place}{error.strerror or error}")
        sys.exit(DispatcherError.exit_status)


def _carry_out(words: list[str]) -> None:
    match words:
        # This needs no parser, and typer takes over a tenth of a second to load and build one.
        case ["run", file] if not file.startswith("-"):
            from pathlib import Path

            from dispatcher.cli.launching import carry_out, load
            from dispatcher.run.start import Options

            carry_out(load(Path(file), None, None), Options())
        case ["compare", *commands] if commands and not any(c.startswith("-") for c in commands):
            from dispatcher.cli.comparing import carry_out_comparison

            carry_out_comparison(commands)
        case _:
            from dispatcher.cli.app import app

            app(prog_name="dispatcher")


if __name__ == "__main__":
    main()
