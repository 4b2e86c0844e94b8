"""The page of `dispatcher explain`, with its differential flame graph. It needs no script."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from dispatcher.analysis.profiles.explanations import Explanation
from dispatcher.config.written_secrets import hidden
from dispatcher.reporting.page.render import page_environment
from dispatcher.reporting.text import explanations

_NARROWEST = 0.002  # of the whole width
_MOST_FRAMES = 5000
_MOST_UNCLEAR = 30


@dataclass
class _Node:
    """Each list has the baseline's time, and then the variant's."""

    own: list[float] = field(default_factory=lambda: [0.0, 0.0])
    total: list[float] = field(default_factory=lambda: [0.0, 0.0])
    # Each stack counts with its longer side, so that a function that is gone still shows.
    width: float = 0.0
    calls: "dict[str, _Node]" = field(default_factory=dict)


@dataclass(frozen=True)
class Frame:
    name: str
    depth: int
    left: float
    width: float
    own: list[float]
    total: list[float]
    tone: str  # its function's verdict, if this call of it has changed in that direction

    @property
    def short_name(self) -> str:
        """A narrow box shows only the start of a name, which in Go is its module's address."""
        return re.sub(r"^([\w.~-]+/)+", "", self.name)


def render_explanation(name: str, found: Explanation) -> str:
    unclear = [each for each in found.functions if each.verdict == "unclear"]
    environment = page_environment(__package__)
    environment.filters.update(seconds=explanations.seconds)
    page = environment.get_template("explanation.html").render(
        name=name,
        found=found,
        unclear=unclear[:_MOST_UNCLEAR],
        frames=frames_of(found),
        say=explanations,
    )
    return hidden(page).encode(errors="replace").decode()


def frames_of(found: Explanation) -> list[Frame]:
    """There are none if the profiler gave no stacks."""
    root, sides = _Node(), (found.baseline_stacks, found.variant_stacks)
    stacks = {*sides[0], *sides[1]}
    for stack in stacks:
        times, path = [side.get(stack, 0.0) for side in sides], [root]
        for name in stack:
            path.append(path[-1].calls.setdefault(name, _Node()))
        path[-1].own = times
        for node in path:
            node.total = [node.total[0] + times[0], node.total[1] + times[1]]
            node.width += max(times)
    if not root.width or all(len(stack) == 1 for stack in stacks):
        return []
    verdicts = {each.name: each.verdict for each in found.named}

    def walk(name: str, node: _Node, depth: int, left: float) -> Iterator[Frame]:
        way = "slower" if node.own[1] > node.own[0] else "faster"
        tone = way if verdicts.get(name) == way and node.own[0] != node.own[1] else ""
        yield Frame(name, depth, left, node.width / root.width, node.own, node.total, tone)
        for called, child in sorted(node.calls.items(), key=lambda each: each[0]):
            if child.width >= _NARROWEST * root.width:
                yield from walk(called, child, depth + 1, left)
            left += child.width / root.width

    return sorted(walk("all", root, 0, 0.0), key=lambda frame: -frame.width)[:_MOST_FRAMES]
