"""Starts a worker process for a workload."""

from collections.abc import Callable
from typing import Any

import msgspec

from inspector import runtimes
from inspector.capture.worker import SupervisedWorker
from inspector.errors import InputError
from inspector.runtimes.protocol import ModelInput
from inspector.runtimes.settings import MALLOC_ENVIRONMENTS
from inspector.trace.info import Info
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Evidence
from inspector.workloads.workload import Workload


def launch(
    workload: Workload, kind: str = "run", heap: str = "sampled", **task: Any
) -> SupervisedWorker:
    runtime = runtimes.find(workload.runtime)
    runtime.require()
    evidence = Evidence.REAL_RUNTIME if runtime.module else Evidence.SCRIPTED
    worker = SupervisedWorker(
        Info(workload.title, evidence, workload=msgspec.to_builtins(workload))
    )
    task |= {"kind": kind, "workload": workload}
    malloc = MALLOC_ENVIRONMENTS.get(runtime.values(workload.settings)["malloc"], {})
    worker.launch("inspector.workloads.worker", task, {**runtime.environment, **malloc}, heap)
    return worker


def record_workload(workload: Workload, timeout: float | None = None) -> Trace:
    with launch(workload) as worker:
        worker.wait(timeout)
        return worker.finish()


def read_inputs(workload: Workload, is_cancelled: Callable[[], bool] = bool) -> list[ModelInput]:
    """The model's inputs. A worker loads the model, since a runtime may crash on a bad file."""
    with launch(workload, "inputs", heap="off") as worker:
        while worker.poll(0.05) and not is_cancelled():
            pass
    if "inputs" not in worker.status:
        raise InputError(worker.status.get("bad_input") or worker.ending()[1])
    return msgspec.convert(worker.status["inputs"], list[ModelInput])
