"""Op spans, and the places of their tensors, from MNN's callbacks."""

import contextlib
import threading
from collections.abc import Iterator

from inspector import _native
from inspector.engine import journal
from inspector.engine.owner import Owner
from inspector.runtimes.mnn import extension
from inspector.trace.info import Note

# In ops: every run is recorded up to the first, and each new shape's first run up to the second.
EVERY_RUN_UNTIL, NEW_SHAPES_UNTIL = 12_000, 60_000
_BATCH = 2000
NO_OPS = "Under Session_Release MNN reports no ops, so there are no op spans and no tensors."


class OpRecorder:
    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._count = 0
        self._seen: set[object] = set()

    def _wants(self, plan: object) -> bool:
        if problem := extension.layout_problem():
            journal.remark(f"MNN's ops are not recorded, because {problem}")
            return False
        if self._count < (EVERY_RUN_UNTIL if plan in self._seen else NEW_SHAPES_UNTIL):
            self._seen.add(plan)
            return True
        journal.remark("To keep the trace small, later runs have no op spans and no tensors.")
        return False

    @contextlib.contextmanager
    def log(self, plan: object) -> Iterator[_native.MnnOpLog | None]:
        """A log for one run, if it is to have one. Like runs have an equal `plan`."""
        log = _native.MnnOpLog() if self._wants(plan) else None
        yield log
        if log is not None:
            self._write(log)

    def _write(self, log: _native.MnnOpLog) -> None:
        rows = log.rows(self._owner)
        self._count += max(1, len(rows))
        thread = journal.JOURNAL.thread_number(threading.get_native_id())
        for first in range(0, len(rows), _BATCH):
            batch = rows[first : first + _BATCH]
            spans = [(start, end, thread, name, kind) for start, end, name, kind, _ in batch]
            # MNN's tensors have no names at run time, so they take their op's.
            tensors = [
                (start, *place, f"{name}:{index}" if index else name, name)
                for start, _, name, _, places in batch
                for index, place in enumerate(places)
            ]
            journal.note(Note(owner_id=self._owner.id, spans=spans, tensors=tensors))
