"""The checkouts that build steps get: one archive for each commit, in the run's filestore."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dispatcher.config import Experiment
from dispatcher.config.repository import AXIS
from dispatcher.config.secret_values import in_shell
from dispatcher.revisions.checkouts import check_out
from dispatcher.revisions.git import Repository
from dispatcher.revisions.resolving import Mark, store_with_checkout
from dispatcher.store.recipe import source_path
from measurer.shared.removal import remove
from measurer.shared.scratch import scratch_folder
from measurer.shared.secrets.placeholders import written_among
from measurer.shared.secrets.secret_files import mask_archive, unmask_archive
from measurer.shared.stored.archives import Archive, BadArchive, pack
from measurer.shared.stored.filestore import Filestore


@contextlib.contextmanager
def storing_sources(
    experiment: Experiment,
    repository: Repository,
    store: Filestore,
    has: Callable[[str], bool],
    marks: Sequence[Mark] = (),
) -> Iterator[None]:
    """Packs on entry, where git may refuse, and stores on leaving, when the run exists."""
    commits = {revision.commit for revision in experiment.revisions.values()}
    if not any(AXIS in step.per for step in experiment.build):
        commits.clear()
    with scratch_folder("sources") as scratch:
        archives = {}
        for commit in (each for each in sorted(commits) if not has(source_path(each))):
            archive = archives[source_path(commit)] = Path(scratch, f"{commit}.tar")
            if not repository.find(commit) and (earlier := store_with_checkout(marks, commit)):
                earlier.download(source_path(commit), archive)
                continue
            check_out(repository, commit, checkout := Path(scratch, commit))
            pack({name: checkout / name for name in os.listdir(checkout)}, archive, verbatim=True)
            mask_archive(archive, written_among(in_shell(experiment)))  # the file may be committed
            remove(str(checkout))
        yield
        for path, archive in archives.items():
            store.upload(path, archive)


def is_whole(store: Filestore, path: str, experiment: Experiment) -> bool:
    with scratch_folder("sources") as scratch:
        try:
            store.download(path, copy := Path(scratch, "source.tar"))
            unmask_archive(copy, in_shell(experiment))
            with contextlib.closing(Archive(copy)) as archive:
                return bool(archive.members)
        except (FileNotFoundError, BadArchive):
            return False
