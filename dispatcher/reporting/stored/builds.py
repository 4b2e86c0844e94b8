"""How long each build took, and how much it left. Each ran once, so none is tested."""

from collections.abc import Mapping

from dispatcher.analysis.data import Build
from dispatcher.loop.tasks.catalog import Catalog
from dispatcher.store.ledger.records import Built
from dispatcher.store.manifest import Manifest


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
