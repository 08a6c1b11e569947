"""A trial is one execution of a workload within an experiment."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from inspector.trace.trace import Trace
from inspector.workloads.launching import launch
from inspector.workloads.workload import Workload

# An experiment calls this often with the fraction that is done. Raising an exception from it
# stops the experiment, which keeps its results so far.
Progress = Callable[[float], None]


@dataclass(frozen=True)
class Trial:
    trace: Trace
    seconds: float
    timed_out: bool
    outputs: dict[str, list[Any]]  # by run: a fingerprint of each output

    def agrees_with(self, reference: "Trial") -> bool:
        """Whether the outputs match, in the runs that both trials finished.

        There is a tolerance, because other settings may choose kernels that round differently.
        """
        for run in self.outputs.keys() & reference.outputs.keys():
            ours, theirs = self.outputs[run], reference.outputs[run]
            if [shape for shape, _ in ours] != [shape for shape, _ in theirs]:
                return False
            for (_, mine), (_, expected) in zip(ours, theirs, strict=True):
                a, b = np.array(mine, float), np.array(expected, float)
                scale = np.abs(np.nan_to_num(b[1:])).max(initial=0)
                if not np.allclose(a, b, rtol=1e-3, atol=1e-3 * scale, equal_nan=True):
                    return False
        return True


def with_changes(workload: Workload, **fields: Any) -> Workload:
    """A copy with other values. `settings` are merged into the workload's own."""
    settings = workload.settings | fields.pop("settings", {})
    return msgspec.structs.replace(workload, settings=settings, **fields)


def without_idle_time(workload: Workload) -> Workload:
    settings = {name: value for name, value in workload.settings.items() if name != "interval_ms"}
    return msgspec.structs.replace(workload, settings=settings)


def execute_trial(workload: Workload, timeout: float, check: Callable[[], object]) -> Trial:
    """Executes the workload in a worker. `check` is called meanwhile, and may raise to stop it."""
    started, timed_out = time.monotonic(), False
    with launch(workload, fingerprints=True) as worker:
        while worker.poll(0.05):
            check()
            if time.monotonic() - started > timeout:
                timed_out = True
                worker.stop(f"The trial did not end within {timeout:.0f} s.", grace=0)
        return Trial(
            worker.finish(), time.monotonic() - started, timed_out, worker.status.get("outputs", {})
        )
