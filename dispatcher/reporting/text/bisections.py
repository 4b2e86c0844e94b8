"""What a bisection found, in sentences and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf

from dispatcher.analysis.sequential import bounds_of, finite
from dispatcher.config.model import Revision
from dispatcher.planning.bisection import Bisection, Ending
from dispatcher.reporting.wording import amount, ends, factor, label, place
from dispatcher.revisions.between import Line
from dispatcher.statistics.sequential.paired import PairedTest
from dispatcher.statistics.sequential.summaries import summarise
from dispatcher.wording import counted, listed

JSON_VERSION = 1

_RAISE = "To go on, raise `max_trials`, which needs `trials: auto`."
_WHY_NONE: dict[Ending | None, str] = {
    None: "The search has not ended.",
    "found": "The good commit is not on the bad one's line, and is better than where they parted.",
    "an end does not build": "The good or the bad commit does not build.",
    "no values": "The good and the bad commit gave no pair of values to compare.",
    "not worse": "The bad commit is not worse than the good one by over half the threshold.",
    "not shown to be worse": f"The bad commit was not shown to be worse. {_RAISE}",
    "nothing between is usable": "No commit within the range can be measured.",
    "undecided": f"Neither half was shown to hold the change, which may be gradual. {_RAISE}",
    "not borne out": f"The last commit left was not shown to be worse than its parent. {_RAISE}",
    "gradual": "The change seems spread over many commits: the last one left adds too little to "
    "fail a gate. To look for a larger step, bisect before and after it.",
    "undone": "The last commit left is worse than its parent, but later ones took most of that "
    "back. If it was reverted, give the revert as --good.",
    "withheld": "The last commit left could not be compared fairly with its parent.",
}
_OF_THE_REST = {
    "all": "",
    "perhaps a part": " The commit may explain only a part of that.",
    "a part": " The commit explains only a part of that: bisect before and after it for the rest.",
}


class Finding:
    def __init__(
        self,
        name: str,
        search: Bisection,
        line: Line,
        combinations: Sequence[Mapping[str, str]],
        as_built: Sequence[str] = (),
    ) -> None:
        """`as_built` names the programs that could not be linked again."""
        self._as_built = as_built
        self._name, self._search = name, search
        low, high = search.range
        self._range = line.commits[low], line.commits[high]
        # On a broken line, what comes before the second commit is not its parent.
        at = search.last_left
        self._last_left = line.commits[at] if at and (line.is_unbroken or at > 1) else None
        self.culprit = self._last_left if search.ending == "found" else None
        self._why_none = f"{_WHY_NONE[search.ending]} {search.why_withheld}".rstrip()
        self._skipped = [line.commits[at].commit for at in sorted(search.skipped)]
        self._where = combinations[search.combination] if search.whole else None

    def as_json(self) -> dict[str, object]:
        search = self._search
        size = summarise(search.size, None) if self.culprit and search.size else None
        ratio, difference = (size.ratio, size.difference) if size else (None, None)
        whole = summarise(search.whole, None).ratio if search.whole else None
        return {
            "version": JSON_VERSION,
            "experiment": self._name,
            "culprit": self.culprit and self.culprit.commit,
            "last_left": self._last_left and self._last_left.commit,
            "range": [each.commit for each in self._range],
            "reason": None if self.culprit else self._why_none,
            "metric": search.whole and search.whole.metric.name,
            "better": search.whole and search.whole.metric.better,
            "better_is_guessed": search.whole and search.whole.metric.assumed,
            "where": self._where,
            "ratio": finite(ratio.value) if ratio else None,
            "ratio_ci": bounds_of(ratio, 0.0),
            "difference": finite(difference.value) if difference else None,
            "difference_ci": bounds_of(difference, -inf),
            "whole_ratio": finite(whole.value) if whole else None,
            "whole_ratio_ci": bounds_of(whole, 0.0),
            "layouts": size and (size.layouts or 1),
            "explains": search.explains() if self.culprit else None,
            "skipped": self._skipped,
        }

    def lines(self) -> Iterator[str]:
        search, (low, high) = self._search, self._search.range
        explains = search.explains() if self.culprit else "all"
        if self.culprit:
            which = "A bad commit" if explains == "a part" else "The first bad commit"
            yield f"{which} is {_named(self.culprit)}"
        else:
            yield f"No commit is named. {self._why_none}"
        if search.whole is None:
            return
        if not self.culprit:
            yield f"The change lies within {counted(high - low, 'commit')}:"
            yield f"  last good  {_named(self._range[0])}"
            yield f"  first bad  {_named(self._range[1])}"
            if self._last_left:
                yield f"  last left  {_named(self._last_left)}"
        metric = search.whole.metric
        subject = label(metric.name) + (f" at {place(self._where.items())}" if self._where else "")
        if self._last_left and search.size:
            yield f"Against its parent, {subject} {_change(search.size)}."
            subject = "it"
        rest = _OF_THE_REST[explains]
        yield f"From the good commit to the bad one, {subject} {_change(search.whole)}.{rest}"
        if metric.assumed:
            yield f"Caution: {metric.better} was guessed to be better. Say which is in `metrics`."
        if self._as_built:
            names = listed([label(name) for name in self._as_built])
            yield f"Caution: {names} could not be linked again, so this rests on single binaries."
        if self._skipped:
            yield f"Stepped past: {listed([commit[:12] for commit in self._skipped], 10)}."


def _named(revision: Revision) -> str:
    return f"{revision.commit} {revision.subject}".rstrip()


def _change(test: PairedTest) -> str:
    summary, name = summarise(test, None), test.metric.name
    effect = summary.ratio or summary.difference
    failures = test.of_pairs.values.count(inf)
    lost = f"{failures:,} of {counted(len(test.of_pairs.values), 'pair')}"
    if effect is None or (value := finite(effect.value)) is None:
        return f"is worse by failing, in {lost}"
    if summary.ratio:
        text, bounds = f"has a ratio of {factor(value)}", bounds_of(effect, 0.0)
    else:
        text, bounds = f"differs by {amount(name, value)}", bounds_of(effect, -inf)
    text += f" (95% CI {ends(bounds, None if summary.ratio else name)})" if bounds else ""
    text += f" in {summary.layouts:,} layouts" * (summary.layouts > 1)
    return text + f", and the newer commit fails in {lost}" * bool(failures)
