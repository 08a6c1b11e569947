"""Chooses between a script and the real TensorRT. Neither ever stands in for the other."""

from inspector.runtimes.job import Job
from inspector.runtimes.protocol import ModelInput
from inspector.runtimes.tensorrt import SCRIPTS, real, scripts


def inputs(job: Job) -> list[ModelInput]:
    return [] if job.model in SCRIPTS else real.inputs(job)


def run(job: Job) -> None:
    (scripts.run if job.model in SCRIPTS else real.run)(job)
