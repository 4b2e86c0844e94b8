"""Which changes to the inputs leave the trials that have run comparable with later ones."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from dispatcher.config import Cells, Experiment
from dispatcher.config.forms.work import text_of
from dispatcher.store.manifest import Manifest

_WORD = re.compile(r"""[^\s"'=<>()|;&`:,@]+""")
# What is left of `data/*.txt` is `data`, and of `$PWD/data` too.
_BELOW_A_FOLDER = re.compile(r"""\$\{?PWD\}?"?/|/[\w.-]*["']?[*?\[$]\S*""")


def changed_inputs(stored: Manifest, digests: Mapping[str, str]) -> list[str]:
    return [name for name, digest in stored.input_digests.items() if digests.get(name) != digest]


def added_inputs(stored: Manifest, new: Experiment, digests: Mapping[str, str]) -> list[str]:
    """The new inputs, except those that only new cells name. A command may read a whole folder."""
    added = [name for name in digests if name not in stored.input_digests]
    if not added:
        return []
    former = _paths_in_cells(stored.experiment)
    fresh = _paths_in_cells(new) - former
    above_fresh = {f"{folder}/" for path in fresh for folder in _with_folders(path)}
    return [
        name
        for name in added
        if not former.isdisjoint(_with_folders(name))
        or (fresh.isdisjoint(_with_folders(name)) and name not in above_fresh)
    ]


def beyond_measure(stored: Manifest, new: Experiment, digests: Mapping[str, str]) -> list[str]:
    """The changed and new inputs, except those that the new `measure` names and no trial does."""
    old = stored.experiment
    in_measure = text_of(new.measure)
    in_trials = _text_of_all_trials(old)
    of_trials = _paths_in_cells(old)
    if old.worker:
        module = re.split("[.:]", old.worker)[0]
        of_trials |= {module, f"{module}.py"}

    def is_measures_own(name: str) -> bool:
        paths = list(_with_folders(name))
        if any(path in of_trials or _names(in_trials, path) for path in paths):
            return False
        return name.endswith("/") or any(_names(in_measure, path) for path in paths)

    touched = changed_inputs(stored, digests) + added_inputs(stored, new, digests)
    return [name for name in touched if not is_measures_own(name)]


def values_that_use(inputs: Iterable[str], experiment: Experiment) -> set[tuple[str, str]]:
    """The values of axes that name these inputs, or none if any cell may use one of the inputs."""
    everywhere = f"{_text_of_all_trials(experiment)}\n{text_of(experiment.measure)}"
    paths: set[str] = set()
    named = _paths_in_cells(experiment)
    for name in inputs:
        own = list(_with_folders(name))
        if named.isdisjoint(own) or any(_names(everywhere, path) for path in own):
            return set()
        paths.update(own)
    return {value for value, path in _paths_by_value(experiment) if path in paths}


def _paths_in_cells(experiment: Experiment) -> set[str]:
    return {path for _, path in _paths_by_value(experiment)}


def _paths_by_value(experiment: Experiment) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield all that may be a path: each value, its words, and the words of what it sets."""
    cells = Cells(experiment)
    for axis in cells.axes:
        for value in filter(None, cells.values(axis)):
            words = [value, *value.split()]
            if own := experiment.settings.get(axis, {}).get(value):
                text = " ".join([text_of(own.command), *own.env.values()])
                words += (*own.env.values(), *_WORD.findall(_BELOW_A_FOLDER.sub(" ", text)))
            yield from (((axis, value), posixpath.normpath(word)) for word in words)


def _text_of_all_trials(experiment: Experiment) -> str:
    steps = (experiment.setup, experiment.teardown, *(step.command for step in experiment.build))
    return "\n".join(map(text_of, (experiment.command, *steps, tuple(experiment.env.values()))))


def _with_folders(name: str) -> Iterator[str]:
    path = name.removesuffix("/")
    while path:
        yield path
        path = path.rpartition("/")[0]


def _names(text: str, path: str) -> bool:
    """Whether the text holds the whole path, or a glob below it, and not as a variable or key."""
    before = r"""(?:^|(?<=[\s"'=<>(|;&`:,@]))(?:\./|\$PWD"?/|\$\{PWD\}"?/)?"""
    after = r"""(?:/[\w.-]*[*?\[$]|/?(?=$|[\s"'<>)|;&`:,\\]))(?!\\?["']\s*:)"""
    return path in text and re.search(before + re.escape(path) + after, text) is not None
