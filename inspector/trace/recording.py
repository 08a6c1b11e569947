"""Reads a recording while it grows, after it ends, or after its writer died."""

import os
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from inspector import _reader
from inspector.errors import InputError
from inspector.trace.builder import TraceBuilder, UnsoundEventError
from inspector.trace.columns import SPAN, TENSOR, Events, GrowingArray, Ints
from inspector.trace.info import Info, Note
from inspector.trace.state import OwnerInfo
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import TEXT_IN_REF, TEXT_IN_SIZE, Kind, Outcome

# native/core/recording_layout.hpp
MAGIC = b"ALLOCREC"
_HEADER = struct.Struct("<8sIIqqQ")
_HEADER_BYTES, _SLOT_BYTES = 4096, 16
_CLOSED, _DISK_FULL = 1, 2
_PIECE_SLOTS = 1 << 18


class RecordingReader:
    def __init__(self, path: Path, info: Info | None = None) -> None:
        self._path = path
        self._builder = TraceBuilder(info)
        self._decoder = _reader.Decoder()
        self._slots_read = 0
        self._ending = 0
        self._loss = ""
        # From the recorder's numbers for strings to the trace's, which has others among them.
        self._string_numbers = GrowingArray(np.int64)
        self._string_numbers.extend(np.zeros(1, np.int64))
        self._owner_numbers: dict[int, int] = {}

    def read(self) -> bool:
        """Takes in what has been written since the last call. True if there was any."""
        if self._loss or not self._path.exists():
            return False
        before = self._slots_read
        with self._path.open("rb", buffering=0) as file:
            written = self._read_header(file.read(_HEADER.size))
            while self._slots_read < written and not self._loss:
                wanted = min(written - self._slots_read, _PIECE_SLOTS) * _SLOT_BYTES
                start = _HEADER_BYTES + self._slots_read * _SLOT_BYTES
                data = os.pread(file.fileno(), wanted, start)
                damage = self._take(data) or ("the file is cut short" if len(data) < wanted else "")
                if damage:
                    self._lose_the_rest(damage)
                self._slots_read += wanted // _SLOT_BYTES
                self._after_piece(start + wanted)
        return self._slots_read > before

    def _after_piece(self, bytes_read: int) -> None:
        """For a reader that drops old events, as is `_renumber_allocations`."""

    def _renumber_allocations(self, ids: Ints) -> Ints:
        return ids

    def _lose_the_rest(self, damage: str) -> None:
        self._loss = (
            f"The recording is damaged: {damage}. The first "
            f"{len(self._builder.events):,} events are kept and the rest is lost."
        )

    def _check_end(self) -> None:
        """A closed recording ends with a whole event, and only filler follows."""
        with self._path.open("rb") as file:
            file.seek(_HEADER_BYTES + self._slots_read * _SLOT_BYTES)
            if any(file.read(_SLOT_BYTES)) or self._decoder.is_inside_text():
                self._lose_the_rest("a length in it is wrong")

    def _read_header(self, data: bytes) -> int:
        if len(data) < _HEADER.size or not data.startswith(MAGIC):
            return 0  # its writer is still making it
        _, layout, self._ending, started_at, _, written = _HEADER.unpack(data)
        if layout != _reader.RECORDING_LAYOUT:
            raise InputError(
                f"{self._path} is a raw recording of another version of Allocscope. "
                "Open it with that version and save a snapshot file."
            )
        self._change_info(started_at_ns=started_at)
        return int(written)

    def _take(self, data: bytes) -> str:
        """Returns what is wrong with these slots, if anything."""
        builder = self._builder
        events = Events.empty(len(data) // _SLOT_BYTES)
        count, texts, is_damaged = self._decoder.decode(data, events)
        events, damage = events[:count], "it holds unknown bytes" if is_damaged else ""
        numbers = [builder.add_string(text.decode(errors="replace")) for text in texts]
        self._string_numbers.extend(np.array(numbers, np.int64))
        self._renumber(events)
        if (is_new := events.kind == Kind.OWNER).any():
            early = np.flatnonzero(events.owner > len(builder.owners) + np.cumsum(is_new))
            if len(early):
                events, damage = events[: early[0]], "an event names an unknown owner"
        for index in np.flatnonzero((events.kind == Kind.OWNER) | (events.kind == Kind.NOTE)):
            try:
                self._take_json(events, int(index))
            except (ValueError, KeyError, IndexError, OverflowError):
                events, damage = events[:index], "a description in it cannot be read"
                break
        try:
            builder.append(events)
        except UnsoundEventError as error:
            return str(error)
        return damage

    def _renumber(self, events: Events) -> None:
        """From the recorder's numbers to the trace's."""
        numbers = self._string_numbers.view
        rows = np.flatnonzero(events.kind >= int(Kind.SITE))
        for column, kinds in ((events.ref, TEXT_IN_REF), (events.size, TEXT_IN_SIZE)):
            chosen = rows[np.isin(events.kind[rows], kinds)]
            old = column[chosen]
            is_known = (old >= 0) & (old < len(numbers))
            column[chosen] = np.where(is_known, numbers[old * is_known], len(numbers) << 20)

    def _take_json(self, events: Events, index: int) -> None:
        builder = self._builder
        number = int(events.ref[index])
        text, builder.strings[number] = builder.strings[number], ""
        if events.kind[index] == Kind.NOTE:
            events.ref[index] = 0
            self._take_note(msgspec.json.decode(text, type=Note))
            return
        owner = msgspec.json.decode(text, type=OwnerInfo)
        if events.owner[index] != len(builder.owners) + 1:
            raise ValueError("owners come in order")
        builder.owners.append(owner)
        builder.strings[number] = owner.name
        self._owner_numbers[owner.owner_id] = len(builder.owners)

    def _take_note(self, note: Note) -> None:
        builder, intern = self._builder, self._builder.intern
        info = builder.info
        if note.info:
            builder.info = msgspec.convert(msgspec.to_builtins(info) | note.info, Info)
        if note.versions:
            self._change_info(versions=builder.info.versions | note.versions)
        if note.remark and note.remark not in info.remarks:
            self._change_info(remarks=(*info.remarks, note.remark))
        if note.unobserved and note.unobserved not in info.unobserved:
            self._change_info(unobserved=(*info.unobserved, note.unobserved))
        owner = self._owner_numbers.get(note.owner_id, 0)
        spans = [(a, b, owner, t, intern(node), intern(op)) for a, b, t, node, op in note.spans]
        builder.spans.extend(np.array(spans, SPAN))
        tensors = [(*row[:4], intern(row[4]), intern(row[5])) for row in note.tensors]
        table = np.array(tensors, TENSOR)
        table["allocation"] = self._renumber_allocations(table["allocation"])
        builder.tensors.extend(table)

    def _change_info(self, **changes: Any) -> None:
        self._builder.info = msgspec.structs.replace(self._builder.info, **changes)

    def trace(self) -> Trace:
        """What has been read so far."""
        return self._builder.build()

    def finish(self, outcome: Outcome = Outcome.CRASHED, cause: str = "") -> Trace:
        """All of it, once its writer is gone. The arguments apply if the writer gave no outcome."""
        self.read()
        if self._ending == _CLOSED and not self._loss and self._path.exists():
            self._check_end()
        if self._loss:
            self._change_info(outcome=Outcome.TRUNCATED, cause=self._loss)
        elif self._ending == _DISK_FULL:
            full = "The disk became full, so the recording stopped and the program ran on."
            self._change_info(outcome=Outcome.TRUNCATED, cause=full)
        elif self._builder.info.outcome == Outcome.RUNNING:
            if self._ending == _CLOSED and not cause:
                outcome = Outcome.FINISHED
            elif not cause:
                cause = "The recording ends early: its process died, or is still running."
            self._change_info(outcome=outcome, cause=cause)
        trace = self.trace()
        # A note can outlast the events that it speaks of.
        blocks = trace.tensors["allocation"]
        return replace(trace, tensors=trace.tensors[(blocks >= 0) & (blocks < len(trace.born))])
