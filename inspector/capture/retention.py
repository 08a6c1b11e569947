"""A recording that keeps only its latest events, with exact totals and all live allocations."""

import ctypes
from pathlib import Path

import numpy as np

from inspector.analysis.excerpt import Renumbering, compacted, cut
from inspector.trace.columns import Events, Ints
from inspector.trace.info import Info
from inspector.trace.recording import RecordingReader
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import OF_ALLOCATIONS, Kind, Outcome


def give_back_start(path: Path, end: int) -> None:
    """Frees the disk under a recording up to `end`, apart from its header and the newest chunk."""
    chunk, keep_size_and_punch_hole = 2 << 20, 0x03
    if (length := end // chunk * chunk - 2 * chunk) > 0:
        with path.open("r+b") as file:  # a file system that cannot do it just keeps the bytes
            span = ctypes.c_int64(chunk), ctypes.c_int64(length)
            ctypes.CDLL(None).fallocate64(file.fileno(), keep_size_and_punch_hole, *span)


class BoundedReader(RecordingReader):
    """It holds up to twice `keep` events, and frees the disk under what it has read."""

    def __init__(self, path: Path, info: Info | None, keep: int) -> None:
        super().__init__(path, info)
        self._keep = keep
        self._from_recording = Renumbering(np.zeros(0, np.int64), 0)

    def _renumber_allocations(self, ids: Ints) -> Ints:
        return np.where(self._from_recording.keeps(ids), self._from_recording(ids), -1)

    def _renumber(self, events: Events) -> None:
        super()._renumber(events)
        rows = np.isin(events.kind, OF_ALLOCATIONS)
        events.ref[rows] = self._from_recording(events.ref[rows])

    def _after_piece(self, bytes_read: int) -> None:
        give_back_start(self._path, bytes_read)
        dropped = self._builder.info.dropped
        if len(self._builder.events) - (dropped.restated_count if dropped else 0) > 2 * self._keep:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        trace, earlier = self._builder.build(), self._from_recording
        begin = trace.event_count - self._keep
        self._builder, now = cut(trace, begin, trace.event_count)
        self._from_recording = Renumbering(
            earlier.undo(now.carried), int(earlier.undo(np.array([now.first]))[0])
        )
        # Each phase and lease has a string of its own, which nothing names once it has ended.
        ended = [trace.indices(kind, begin) for kind in (Kind.PHASE_END, Kind.LEASE_END)]
        for number in trace.events.ref[np.concatenate(ended)].tolist():
            self._builder.strings[number] = ""

    def finish(self, outcome: Outcome = Outcome.CRASHED, cause: str = "") -> Trace:
        trace = super().finish(outcome, cause)
        dropped = trace.info.dropped
        if trace.event_count - (dropped.restated_count if dropped else 0) > self._keep:
            trace = cut(trace, trace.event_count - self._keep, trace.event_count)[0].build()
        return compacted(trace)
