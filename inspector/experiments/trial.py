"""One run of an experiment, and whether its outputs agree with another's."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from inspector.trace.trace import Trace
from inspector.workloads.launching import launch
from inspector.workloads.workload import Workload

# Called often with the fraction done. It raises to interrupt, and the results so far remain.
Progress = Callable[[float], None]


@dataclass(frozen=True)
class Trial:
    trace: Trace
    seconds: float
    timed_out: bool
    outputs: dict[str, list[Any]]  # by run: a fingerprint of each output

    def agrees_with(self, reference: "Trial") -> bool:
        """In the runs that both finished. Other kernels may round differently."""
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


def changed(workload: Workload, **fields: Any) -> Workload:
    """`settings` are laid over the workload's own."""
    settings = workload.settings | fields.pop("settings", {})
    return msgspec.structs.replace(workload, settings=settings, **fields)


def unpaced(workload: Workload) -> Workload:
    settings = {name: value for name, value in workload.settings.items() if name != "interval_ms"}
    return msgspec.structs.replace(workload, settings=settings)


def attempt(workload: Workload, timeout: float, check: Callable[[], object]) -> Trial:
    """`check` is called while it runs, and may raise."""
    started, timed_out = time.monotonic(), False
    with launch(workload, fingerprints=True) as run:
        while run.poll(0.05):
            check()
            if time.monotonic() - started > timeout:
                timed_out = True
                run.stop(f"No end after {timeout:.0f} s.", grace=0)
        return Trial(
            run.finish(), time.monotonic() - started, timed_out, run.status.get("outputs", {})
        )
