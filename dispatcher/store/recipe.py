"""The part of an experiment that workers are told."""

from collections.abc import Mapping

from dispatcher.config import Cells, Experiment, Size, size_of, sizes_in, width_of
from dispatcher.config.repository import AXIS
from dispatcher.statistics.metric_keys import MEMORY
from dispatcher.store.manifest import Manifest
from measurer.shared.recipe import Recipe
from measurer.shared.tasks import TaskSettings


def recipe_of(manifest: Manifest) -> Recipe:
    experiment = manifest.experiment
    sizes = sizes_in(experiment)
    return Recipe(
        experiment=experiment.experiment,
        axes=Cells(experiment).axes,
        command=experiment.command,
        worker=experiment.worker,
        env=experiment.env,
        secrets=experiment.secrets,
        folder=experiment.folder,
        inputs=manifest.inputs,
        outputs=experiment.outputs,
        build=tuple(step.command for step in experiment.build),
        measure=experiment.measure,
        harness=experiment.harness,
        suite=experiment.suite,
        only=experiment.only,
        timeout_s=experiment.timeout,
        cpu_timeout_s=experiment.cpu_timeout,
        max_total_time_s=experiment.max_total_time,
        snapshot=experiment.snapshot,
        snapshot_period_s=experiment.snapshot_period,
        snapshots_at_zero=manifest.snapshots_at_zero,
        sets=experiment.sets,
        checkpoint=experiment.checkpoint,
        warmup=experiment.warmup,
        setup=experiment.setup,
        teardown=experiment.teardown,
        success_codes=experiment.success_codes,
        stdout_salt=manifest.salt if "stdout" in experiment.agreed else None,
        instrument=experiment.instrument,
        profiling=experiment.profiling,
        profiler=experiment.profiler if experiment.profiling else None,
        cores=min(size.cores for size in sizes),
        cores_by_type=_cores_by_type(sizes),
        memory_bytes=experiment.runner_memory,
        # Only `dispatcher compare` sets `folder`, and its table shows memory.
        measures_memory=bool(experiment.folder or experiment.directions.keys() & MEMORY),
        machines_may_differ=bool(experiment.hosts or experiment.slurm),
        compares_time=_compares_time(experiment),
    )


def _compares_time(experiment: Experiment) -> bool:
    """Whether variants are judged by `wall_s`, or by the clocks of a harness."""
    if experiment.compare is None or experiment.max_total_time is not None:
        return False
    is_usual = experiment.instrument is None and "wall_s" not in experiment.ignored
    is_timed = is_usual or experiment.harness is not None or "wall_s" in experiment.directions
    return is_timed and len(Cells(experiment).variants) > 1


def steps_with_layouts(experiment: Experiment) -> tuple[int, ...]:
    """The build steps whose programs are linked again: those that differ between variants."""
    compared = set(experiment.compared)
    own = tuple(n for n, step in enumerate(experiment.build) if compared.intersection(step.per))
    if not own or experiment.layouts == "as-built":
        return ()
    return own if _compares_time(experiment) or "cpu_s" in experiment.directions else ()


def source_path(commit: str) -> str:
    return f"sources/{commit}.tar"


class CellSettings:
    """What tasks are told beyond the recipe."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._sizes = sizes_in(experiment)
        self._narrowest = min(size.cores for size in self._sizes)

    def of(self, params: Mapping[str, str]) -> TaskSettings | None:
        if not (self._experiment.settings or self._experiment.revisions):
            return None
        own, cores = self._experiment.settings_of(params), size_of(self._experiment, params).cores
        return TaskSettings(
            env=self._commit_of(params) | own.env,
            command=own.command,
            timeout_s=own.timeout,
            cpu_timeout_s=own.cpu_timeout,
            cores=None if cores == self._narrowest else cores,
            memory_bytes=own.runner_memory,
        )

    def of_build(self, params: Mapping[str, str]) -> TaskSettings | None:
        env = self._commit_of(params) | self._experiment.settings_of(params).env
        revision = self._experiment.revisions.get(params.get(AXIS, ""))
        source = source_path(revision.commit) if revision else None
        return TaskSettings(env=env, source=source) if env or source else None

    def _commit_of(self, params: Mapping[str, str]) -> dict[str, str]:
        revision = self._experiment.revisions.get(value := params.get(AXIS, ""))
        if not revision or "COMMIT" in self._experiment.env or "COMMIT" in params:
            return {}
        # An export's copy of a commit has a new id, and trials get the one that was measured.
        return {"COMMIT": self._experiment.commits.get(value, revision.commit)}

    def width(self, params: Mapping[str, str]) -> int:
        if len(self._sizes) == 1:
            return 1
        return width_of(size_of(self._experiment, params), self._sizes)


def _cores_by_type(sizes: tuple[Size, ...]) -> dict[str, tuple[int, int]]:
    if len({size.cores for size in sizes}) == 1:
        return {}
    cores: dict[str, list[int]] = {}
    for size in sizes:
        for machine_type in size.machine_types or ("",):
            cores.setdefault(machine_type, []).append(size.cores)
    return {machine_type: (min(each), max(each)) for machine_type, each in cores.items()}
