"""What a driver is given: its workload, and the means to mark phases and be steered."""

import contextlib
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from inspector.engine import journal
from inspector.engine.backends import Backend
from inspector.engine.owner import Owner, create_owner
from inspector.engine.policy import Policy
from inspector.errors import InputError
from inspector.runtimes.mode_effects import ModeContext, remarks_on_inactive
from inspector.runtimes.modes import SessionMode
from inspector.runtimes.protocol import InputShapes, ModelInput, Runtime
from inspector.trace.vocabulary import Evidence
from inspector.units import describe_shapes


class StoppedError(Exception):
    """The user stopped the run."""


class Steering(Protocol):
    def wait(self, seconds: float) -> None:
        """Idles, and for as long as the run is paused. Raises StoppedError."""

    def send(self, **message: Any) -> None: ...


def _fingerprint(output: Any) -> tuple[list[int], list[float]]:
    """A shape, and then a norm and some values. Taking it must not allocate much."""
    import numpy as np

    if isinstance(output, np.ndarray) and output.dtype.kind == "V" and "float" in output.dtype.name:
        output = output.astype(np.float32)  # from bfloat16 or its like
    if not isinstance(output, np.ndarray) or output.dtype.kind not in "fiub":
        return [], []
    flat = output.reshape(-1)
    norm = float(np.einsum("i,i", flat, flat, dtype=np.float64)) ** 0.5
    return list(output.shape), [norm, *flat[:: flat.size // 61 + 1].astype(float).tolist()]


@dataclass
class Job:
    """One workload in its worker, with every default filled in."""

    runtime: Runtime
    title: str
    model: str
    inputs: InputShapes
    threads: int | None
    line: int | None  # TensorRT's API line
    backend: str
    pool: str
    policy: Policy
    settings: dict[str, Any]
    modes: tuple[SessionMode, ...]
    description: dict[str, Any]  # of the workload, for the trace
    recording: Path
    steering: Steering
    fingerprints: dict[str, list[Any]] | None = None  # of each run's outputs, if they are wanted
    first_failure: Exception | None = None  # the first error that `keep_going` passed over
    _run_name: str = field(default="", init=False)

    @property
    def runs(self) -> int:
        return self.inputs.runs

    def begin(self, evidence: Evidence, versions: Mapping[str, str] = {}) -> None:
        """Starts the recording. Imports and conversions come before, to stay out of the trace."""
        journal.start(
            self.recording, title=self.title, evidence=evidence, workload=self.description
        )
        journal.note(versions=dict(versions))

    def remark_on_inactive_modes(self, declared: Iterable[ModelInput] = ()) -> None:
        shapes = [each.shape for each in declared]
        context = ModeContext(
            self.modes, self.model, self.backend, self.pool, self.settings, shapes
        )
        for remark in remarks_on_inactive(self.runtime.modes, context):
            journal.remark(remark)

    def create_owner(self, name: str, backend: str | Backend, line: int = 0, **facts: Any) -> Owner:
        pool, runtime = self.pool, self.runtime.name
        return create_owner(
            name, backend, pool=pool, runtime=runtime, line=line, policy=self.policy, **facts
        )

    def idle(self) -> None:
        self.steering.wait(self.settings["interval_ms"] / 1000)

    def outputs(self, arrays: Iterable[Any]) -> None:
        """Keeps a fingerprint of each output, if a sweep wants them. The arrays are not kept."""
        if self.fingerprints is not None:
            self.fingerprints[self._run_name] = [_fingerprint(array) for array in arrays]

    def progress(self, fraction: float) -> None:
        """For work that has no runs."""
        self.steering.wait(0)
        self.steering.send(done=fraction)

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        if name != "release":  # which must happen even after a stop
            self.steering.wait(0)
        self.steering.send(phase=name)
        with journal.marked(name):
            yield

    @contextlib.contextmanager
    def run(
        self, index: int, owner: Owner | None, shapes: Mapping[str, tuple[int, ...]] = {}
    ) -> Iterator[None]:
        """The phase of one run, counting from 0."""
        self.idle() if index else self.steering.wait(0)
        name = f"run {index + 1}"
        self.steering.send(phase=name, done=index / self.runs)
        self._run_name = name
        with journal.marked(name, is_run=True, shapes=describe_shapes(shapes), owner=owner):
            try:
                yield
            except Exception as error:
                if not self.settings["keep_going"] or isinstance(error, InputError):
                    raise
                traceback.clear_frames(error.__traceback__)  # they may hold the run's memory
                self.first_failure = self.first_failure or error.with_traceback(None)
