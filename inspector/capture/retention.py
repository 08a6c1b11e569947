"""A recording that keeps its latest events, a thinned history, and exact totals."""

import contextlib
import ctypes
from pathlib import Path

import numpy as np

from inspector import _reader
from inspector.analysis.excerpt import compacted, without_unused_strings
from inspector.analysis.thinning import Thinned, thinned
from inspector.trace.columns import Ints
from inspector.trace.info import Info
from inspector.trace.recording import Reader, RecordingReader
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Kind, Outcome

_STEP_BYTES = 1 << 20  # the disk is freed in steps of this size
_KEEP_SIZE_AND_PUNCH_HOLE = 0x03
_LEAST_BATCH = 1 << 15  # of events to drop at once, since each thinning has a fixed cost


def _give_back_start(path: Path, end: int) -> None:
    """Frees the disk up to a step before `end`, which another reader may still need."""
    if (length := end // _STEP_BYTES * _STEP_BYTES - 2 * _STEP_BYTES) > 0:
        with path.open("r+b") as file:  # a file system that cannot do it just keeps the bytes
            span = ctypes.c_int64(_STEP_BYTES), ctypes.c_int64(length)
            ctypes.CDLL(None).fallocate64(file.fileno(), _KEEP_SIZE_AND_PUNCH_HOLE, *span)


def _opening_count(info: Info) -> int:
    """Of the events that stand for what was dropped."""
    return info.dropped.restated_count if info.dropped else 0


def _thinned(trace: Trace, keep: int) -> Thinned:
    return thinned(trace, trace.event_count - keep, most_stretches=32 if keep < 100_000 else 64)


class BoundedReader:
    """It drops the oldest events in batches, and frees the disk under them."""

    def __init__(self, reader: RecordingReader, keep: int) -> None:
        self._reader, self._keep = reader, keep
        self._freed_bytes = 0
        self._shapes: Ints = np.zeros(0, np.int64)  # the recorder's numbers of those that may recur

    @property
    def info(self) -> Info:
        return self._reader.info

    @property
    def event_count(self) -> int:
        return self._reader.event_count

    def read(self) -> bool:
        has_read = False
        for bytes_read in self._reader.read_pieces():
            has_read, opening = True, _opening_count(self.info)
            excess = self.event_count - opening - self._keep
            is_worth_it = excess > _LEAST_BATCH or bytes_read > self._freed_bytes + 2 * _STEP_BYTES
            if is_worth_it and excess > max(self._keep, opening):
                self._drop_oldest()
                self._free_disk(bytes_read)
        return has_read

    def _drop_oldest(self) -> None:
        bookmark = self._reader.bookmark
        trace = bookmark.builder.build()
        result = _thinned(trace, self._keep)
        needed = self._recurring_strings(trace, bookmark.strings.pairs)
        bookmark.builder, kept = without_unused_strings(result.builder.build(), needed)
        bookmark.strings = bookmark.strings.keeping(kept)
        bookmark.allocations = bookmark.allocations.then(result.allocations)
        bookmark.owners = bookmark.owners.then(result.owners)
        bookmark.sites = bookmark.sites.then(result.sites)

    def _recurring_strings(self, trace: Trace, pairs: Ints) -> Ints:
        """Of the strings that the recorder has defined, those that later events may name.

        They are all but the name of an owner or of a phase or lease which has ended, shapes that
        the recorder has forgotten, and a note, which is blank once it is read.
        """
        (recorded, traced), events = pairs.T, trace.events
        may_recur = np.array([bool(text) for text in trace.strings])
        for kind in (Kind.OWNER, Kind.PHASE_END, Kind.LEASE_END):
            may_recur[events.ref[trace.indices(kind)]] = False
        named = events.size[trace.indices(Kind.PHASE_BEGIN)]
        shapes = np.union1d(self._shapes, recorded[np.isin(traced, named)])
        self._shapes = shapes[-_reader.MOST_RECURRING_SHAPES :]
        is_forgotten = np.isin(recorded, shapes[: -_reader.MOST_RECURRING_SHAPES])
        return np.asarray(traced[may_recur[traced] & ~is_forgotten])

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
    if keep is None or trace.event_count - _opening_count(trace.info) <= keep:
        return trace
    return _thinned(trace, keep).builder.build()


def bounded(reader: RecordingReader, keep: int | None) -> Reader:
    return reader if keep is None else BoundedReader(reader, keep)
