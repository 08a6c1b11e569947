"""Traces of real activity: a block of test code, or a workload in a worker."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inspector.engine import journal
from inspector.trace.recording import RecordingReader
from inspector.trace.state import OwnerState
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Evidence
from inspector.workloads.launching import record_workload
from inspector.workloads.sources import resolve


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
