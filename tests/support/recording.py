"""Traces of real activity: a block of test code, or a workload in a worker."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from inspector.engine import journal
from inspector.trace.recording import RecordingReader
from inspector.trace.state import OwnerState
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Evidence
from inspector.workloads.launching import record_workload
from inspector.workloads.sources import resolve

PAGE = 4096


class Recorded:
    """Its trace is there once the block has ended, and includes other tests' unreleased owners."""

    trace: Trace

    def state(self, owner_id: int, position: int | None = None) -> OwnerState:
        return next(s for s in self.trace.owner_states(position) if s.owner_id == owner_id)

    def number(self, owner_id: int) -> int:
        """What the trace's events call an owner."""
        return 1 + [owner.owner_id for owner in self.trace.owners].index(owner_id)


@contextlib.contextmanager
def recording() -> Iterator[Recorded]:
    recorded = Recorded()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "recording"
        journal.start(path, evidence=Evidence.SCRIPTED)
        try:
            yield recorded
        finally:
            journal.stop()
        recorded.trace = RecordingReader(path).finish()


def run_workload(source: object, **flags: Any) -> Trace:
    """The keywords are a workload file's keys."""
    return record_workload(resolve(str(source), flags), timeout=240)


def with_checksums(data: bytes) -> bytes:
    """Makes a damaged recording's checksums right, so that a reader looks further into it."""
    end = len(data) // PAGE * PAGE
    pages = np.frombuffer(data[PAGE:end], np.uint32).reshape(-1, 256, 4).copy()
    weights = np.arange(511, 1, -2, dtype=np.uint32)
    counts = np.arange(1, len(pages) + 1, dtype=np.uint32) * 256
    pages[:, -1] = weights @ pages[:, :-1] + counts[:, None]
    return data[:PAGE] + pages.tobytes() + data[max(end, PAGE) :]
