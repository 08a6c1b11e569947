"""What a driver is given: its workload, and the means to mark phases and be steered."""

import contextlib
import traceback
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import msgspec

from inspector import _native
from inspector.engine import journal
from inspector.engine.owner import Owner, create_owner
from inspector.engine.policy import Policy
from inspector.errors import InputError
from inspector.runtimes import find
from inspector.runtimes.calls import describe_shapes
from inspector.runtimes.modes import combine
from inspector.runtimes.protocol import Workload
from inspector.trace.info import Note
from inspector.trace.vocabulary import Evidence


class StoppedError(Exception):
    """The user stopped the run."""


class Steering(Protocol):
    def wait(self, seconds: float) -> None:
        """Idles, and for as long as the run is paused. Raises StoppedError."""

    def send(self, **message: Any) -> None: ...


def _fingerprint(output: Any) -> tuple[list[int], list[float]]:
    """A shape, and then a norm and some values. Taking it must not allocate much."""
    import numpy as np

    if not isinstance(output, np.ndarray) or output.dtype.kind not in "fiub":
        return [], []
    flat = output.reshape(-1)
    norm = float(np.einsum("i,i", flat, flat, dtype=np.float64)) ** 0.5
    return list(output.shape), [norm, *flat[:: flat.size // 61 + 1].astype(float).tolist()]


class Job:
    def __init__(self, workload: Workload, steering: Steering, recording: Path) -> None:
        self.workload = workload
        self.runtime = find(workload.runtime)
        self.settings = self.runtime.values(workload)
        self.modes = combine(workload.modes)
        self.policy = Policy(workload.budget, workload.largest_request, workload.fail_at)
        self.fingerprints: dict[str, list[Any]] | None = None  # by run
        self.first_failure: Exception | None = None  # of the runs that it went on after
        self._run_name = ""
        self._steering = steering
        self._recording = recording
        self.scratch = recording.parent

    def begin(self, evidence: Evidence, versions: Mapping[str, str] = {}) -> None:
        """Starts the recording. Imports and conversions come before, to stay out of the trace."""
        title, workload = self.workload.title, msgspec.to_builtins(self.workload)
        journal.start(self._recording, title=title, evidence=evidence, workload=workload)
        journal.note(Note(versions=dict(versions)))

    def create_owner(self, name: str, backend: "str | _native.Backend", line: int = 0) -> Owner:
        pool, runtime = self.workload.pool, self.runtime.name
        return create_owner(
            name, backend, pool=pool, runtime=runtime, line=line, policy=self.policy
        )

    def idle(self) -> None:
        self._steering.wait(self.settings["interval_ms"] / 1000)

    def outputs(self, arrays: Iterable[Any]) -> None:
        """Takes a run's outputs' fingerprints, if they are wanted. The arrays are not kept."""
        if self.fingerprints is not None:
            self.fingerprints[self._run_name] = [_fingerprint(array) for array in arrays]

    def progress(self, fraction: float) -> None:
        """For work that has no runs."""
        self._steering.wait(0)
        self._steering.send(done=fraction)

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        if name != "release":  # which must happen even after a stop
            self._steering.wait(0)
        self._steering.send(phase=name)
        with journal.marked(name):
            yield

    @contextlib.contextmanager
    def run(
        self, index: int, owner: Owner | None, shapes: Mapping[str, tuple[int, ...]] = {}
    ) -> Iterator[None]:
        """The phase of one run, counting from 0."""
        self.idle() if index else self._steering.wait(0)
        name = f"run {index + 1}"
        self._steering.send(phase=name, done=index / self.workload.runs)
        self._run_name = name
        with journal.marked(name, is_run=True, shapes=describe_shapes(shapes), owner=owner):
            try:
                yield
            except Exception as error:
                if not self.settings["keep_going"] or isinstance(error, InputError):
                    raise
                traceback.clear_frames(error.__traceback__)  # they may hold the run's memory
                self.first_failure = self.first_failure or error.with_traceback(None)
