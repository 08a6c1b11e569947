"""A workload's owner, for scripts and for the real TensorRT alike."""

import dataclasses

from inspector.engine.policy import Handler
from inspector.runtimes.job import Job
from inspector.runtimes.modes import SessionMode
from inspector.runtimes.tensorrt.gpu_owner import GpuAllocatorOwner


def open_owner(job: Job, line: int, handler: Handler | None = None) -> GpuAllocatorOwner:
    job.remark_on_inactive_modes()
    policy = dataclasses.replace(job.policy, handler=handler)
    return GpuAllocatorOwner._with_policy(line, policy, job.backend, job.pool)


def after_run(job: Job, owner: GpuAllocatorOwner) -> None:
    if SessionMode.Session_Memory_Collect in job.modes:
        owner._link.native.trim()
