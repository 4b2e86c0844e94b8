"""Lists the values of `revision: {tags: GLOB}`, for `load_experiment`."""

import os
from collections.abc import Sequence

from dispatcher.config.findings import Refused, quoted


def tags_in(address: str, patterns: Sequence[str]) -> list[str]:
    from dispatcher.revisions.git import Repository  # late, since few files ask for tags

    repository = Repository(address, os.environ)
    if tags := repository.tags(patterns):
        return tags
    remedy = "create one, or list the revisions"
    if others := repository.tags(["*"]):
        remedy = f"write a glob that fits its tags, such as the latest, {quoted(others[-1])}"
    elif repository.folder and repository.git.ask("config", "remote.origin.url"):
        remedy = repository.how_to_fetch()
    globs = " or ".join(map(quoted, patterns))
    raise Refused(f"{repository.address} has no tag that matches {globs}", remedy)
