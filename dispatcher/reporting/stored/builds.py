"""How long each build took, and how much it left. Each ran once, so none is tested."""

from collections.abc import Mapping

from msgspec import Struct

from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.store.ledger.records import Built, Reopened
from dispatcher.store.ledger.segments import Listing
from dispatcher.store.manifest import Manifest
from measurer.shared.filestore import Filestore


class Build(Struct, frozen=True, kw_only=True):
    name: str
    step: int  # from 1
    params: dict[str, str]
    reason: str | None  # why it failed
    wall_s: float | None
    cpu_s: float | None
    max_rss_bytes: int | None
    product_bytes: int | None
    changed_nothing: bool = False  # in $BUILD


def builds_of(manifest: Manifest, built: Mapping[str, Built]) -> list[Build]:
    """Those that have ended, by step and then in the file's order."""
    if not built:
        return []
    builds = Catalog(manifest.experiment, manifest.seed).builds.values()
    return [
        Build(
            name=build.title,
            step=build.step + 1,
            params=build.params,
            reason=(outcome := built[build.id].outcome).failure,
            wall_s=outcome.wall_s,
            cpu_s=outcome.cpu_s,
            max_rss_bytes=outcome.max_rss_bytes,
            product_bytes=outcome.product_bytes,
            changed_nothing=outcome.changed_nothing,
        )
        for build in sorted(builds, key=lambda build: build.step)
        if build.id in built
    ]


def read_builds(manifest: Manifest, store: Filestore, listing: Listing) -> list[Build]:
    """For a reader that does not replay the whole ledger."""
    built: dict[str, Built] = {}
    for segment in listing.segments():
        if b'"built"' in segment.lines or b'"reopened"' in segment.lines:
            for record in segment.records(store):
                if isinstance(record, Built):
                    built[record.task] = record
                elif isinstance(record, Reopened):
                    built.pop(record.task, None)
    return builds_of(manifest, built)
