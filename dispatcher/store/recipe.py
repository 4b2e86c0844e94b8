"""The part of an experiment that workers are told."""

from dispatcher.config import Cells
from dispatcher.store.manifest import Manifest
from measurer.shared.recipe import Recipe


def recipe_of(manifest: Manifest) -> Recipe:
    experiment = manifest.experiment
    return Recipe(
        experiment=experiment.experiment,
        axes=Cells(experiment).axes,
        command=experiment.command,
        worker=experiment.worker,
        env=experiment.env,
        inputs=manifest.inputs,
        outputs=experiment.outputs,
        build=tuple(step.command for step in experiment.build),
        measure=experiment.measure,
        timeout_s=experiment.timeout,
        max_total_time_s=experiment.max_total_time,
        snapshot=experiment.snapshot,
        snapshot_period_s=experiment.snapshot_period,
        checkpoint=experiment.checkpoint,
        warmup=experiment.warmup,
        instrument=experiment.instrument,
        cores=experiment.runner_num_cpu_cores,
        memory_bytes=experiment.runner_memory,
    )
