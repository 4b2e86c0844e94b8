"""The `dispatcher` command."""

import os
import signal
import sys

from dispatcher.errors import DispatcherError, UsageError
from measurer.shared.user_locale import restore_users_locale


def main() -> None:
    if os.name == "nt" and {"--version", "--help"}.isdisjoint(sys.argv[1:]):
        sys.stderr.write("error: this does not run on Windows\n  -> install it inside WSL 2\n")
        sys.exit(UsageError.exit_status)
    _check_streams()
    restore_users_locale()
    if os.name != "nt":
        # If this is ignored, as a parent may leave it, every child seems to exit with 0.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        try:
            _run_command()
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # nothing is left to interrupt
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(128 + signal.SIGINT)


def _check_streams() -> None:
    """A closed stream's number would go to the next file that is opened, such as a lock."""
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    if None in (sys.stdout, sys.stderr):
        print(
            "error: standard output or standard error is closed\n"
            "  -> redirect it to /dev/null instead of closing it",
            file=sys.stderr or sys.stdout,
        )
        sys.exit(UsageError.exit_status)


def _run_command() -> None:
    # These are imported here so that Ctrl-C prints no traceback while they load.
    from dispatcher.cli.app import app
    from dispatcher.cli.output import tell

    try:
        try:
            app(prog_name="dispatcher")
        finally:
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


if __name__ == "__main__":
    main()
