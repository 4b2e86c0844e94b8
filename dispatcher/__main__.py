"""The `dispatcher` command."""

import gc
import os
import signal
import sys

from dispatcher.cli.app import app
from dispatcher.cli.output import tell
from dispatcher.errors import DispatcherError
from dispatcher.run.python_gc import seldom_collecting


def main() -> None:
    try:
        try:
            with seldom_collecting():
                app(prog_name="dispatcher")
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
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
