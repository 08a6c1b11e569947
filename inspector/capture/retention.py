"""A recording that keeps only its latest events, with exact totals and all live allocations."""

import contextlib
import ctypes
from pathlib import Path

import numpy as np

from inspector.analysis.excerpt import compacted, cut, without_unused_strings
from inspector.trace.info import Info
from inspector.trace.recording import Reader, RecordingReader
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Kind, Outcome

_STEP_BYTES = 1 << 20  # the disk is freed in steps of this size
_KEEP_SIZE_AND_PUNCH_HOLE = 0x03


def _give_back_start(path: Path, end: int) -> None:
    """Frees the disk up to a step before `end`, which another reader may still need."""
    if (length := end // _STEP_BYTES * _STEP_BYTES - 2 * _STEP_BYTES) > 0:
        with path.open("r+b") as file:  # a file system that cannot do it just keeps the bytes
            span = ctypes.c_int64(_STEP_BYTES), ctypes.c_int64(length)
            ctypes.CDLL(None).fallocate64(file.fileno(), _KEEP_SIZE_AND_PUNCH_HOLE, *span)


def _own_event_count(info: Info, event_count: int) -> int:
    """Without the opening events, which restate what was dropped."""
    return event_count - (info.dropped.restated_count if info.dropped else 0)


class BoundedReader:
    """It holds up to twice `keep` events, and frees the disk under the events that it drops."""

    def __init__(self, reader: RecordingReader, keep: int) -> None:
        self._reader, self._keep = reader, keep
        self._freed_bytes = 0

    @property
    def info(self) -> Info:
        return self._reader.info

    @property
    def event_count(self) -> int:
        return self._reader.event_count

    def read(self) -> bool:
        has_read = False
        for bytes_read in self._reader.read_pieces():
            has_read, events = True, self._reader.bookmark.builder.events
            if _own_event_count(self.info, len(events)) > 2 * self._keep:
                self._drop_oldest()
                self._free_disk(bytes_read)
        return has_read

    def _drop_oldest(self) -> None:
        bookmark = self._reader.bookmark
        trace = bookmark.builder.build()
        begin = trace.event_count - self._keep
        builder, renumbering = cut(trace, begin, trace.event_count)
        # Later events may name any string again, except that of a phase or lease which has ended
        # and that of a note, which is blank once it is read.
        is_needed = np.array([bool(text) for text in trace.strings])
        for kind in (Kind.PHASE_END, Kind.LEASE_END):
            is_needed[trace.events.ref[trace.indices(kind)]] = False
        recorded = bookmark.strings.pairs[:, 1]
        bookmark.builder, kept = without_unused_strings(
            builder.build(), recorded[is_needed[recorded]]
        )
        bookmark.strings = bookmark.strings.keeping(kept)
        bookmark.allocations = bookmark.allocations.then(renumbering)

    def _free_disk(self, bytes_read: int) -> None:
        if bytes_read >= self._freed_bytes + _STEP_BYTES:
            # Without a bookmark on the disk, the events must stay there for recovery.
            with contextlib.suppress(OSError):
                self._reader.bookmark.save(self._reader.path)
                _give_back_start(self._reader.path, bytes_read)
            self._freed_bytes = bytes_read

    def trace(self) -> Trace:
        return self._reader.trace()

    def finish(self, outcome: Outcome = Outcome.CRASHED, cause: str = "") -> Trace:
        self.read()
        return compacted(latest_part(self._reader.finish(outcome, cause), self._keep))


def latest_part(trace: Trace, keep: int | None) -> Trace:
    if keep is None or _own_event_count(trace.info, trace.event_count) <= keep:
        return trace
    return cut(trace, trace.event_count - keep, trace.event_count)[0].build()


def bounded(reader: RecordingReader, keep: int | None) -> Reader:
    return reader if keep is None else BoundedReader(reader, keep)
