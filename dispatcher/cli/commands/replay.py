"""`replay`."""

from typing import Annotated

import typer

from dispatcher.cli.output import tell
from dispatcher.cli.parameters import Name
from dispatcher.reporting.wording import place
from dispatcher.run.replay import become_worker, plan_replay
from dispatcher.store.registry import locate


def replay(
    name: Name,
    trial: Annotated[str, typer.Argument(metavar="TRIAL", help="A trial's id, or how it starts.")],
    shell: Annotated[
        bool, typer.Option("--shell", help="Then open a shell there, with its variables.")
    ] = False,
) -> None:
    """Run one trial again here, record nothing, and keep its folder."""
    planned = plan_replay(locate(name), trial, tell, shell=shell)
    axes = f" ({place(planned.task.params.items())})" if planned.task.params else ""
    layout = f" in layout {planned.task.layout}" if planned.task.layout else ""
    tell(f"Replaying {planned.task.id}{axes}{layout}. Nothing is recorded.")
    become_worker(planned)
