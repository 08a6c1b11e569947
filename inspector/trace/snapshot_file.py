"""Snapshot files: a zip of a JSON manifest and Parquet tables. See docs/snapshot-format.md."""

import io
import itertools
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from inspector.errors import InputError, first_line
from inspector.system.files import atomic_write
from inspector.trace import tables
from inspector.trace.builder import MOST_EVENTS, MOST_OWNERS, TraceBuilder
from inspector.trace.columns import EVENT_TYPES, SPAN, TENSOR, Events, Table
from inspector.trace.info import Info
from inspector.trace.state import Bytes, OwnerInfo, state_json
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Kind

FORMAT = "allocscope-snapshot"
VERSION = 1
MANIFEST = "manifest.json"
MOST_MANIFEST_BYTES = 256 << 20
MOST_ROWS = 50_000_000  # of strings, spans and tensors
MOST_DEPTH = 32  # of the workload

# Called with the fraction done. It may raise, to cancel.
Progress = Callable[[float], None]


class _Preamble(msgspec.Struct):
    format: str = ""
    format_version: int = 0


class _Essentials(_Preamble, kw_only=True):
    info: Info
    event_count: Bytes
    owners: list[OwnerInfo]


class Manifest(_Essentials, kw_only=True):
    """What this adds is for other readers. Allocscope folds it from the events."""

    complete: bool = False
    owner_states: Any = None
    snapshot_states: Any = None


def save(trace: Trace, path: Path, progress: Progress = lambda _: None) -> None:
    def states(position: int | None) -> list[dict[str, Any]]:
        return [state_json(state) for state in trace.owner_states(position)]

    manifest = Manifest(
        FORMAT,
        VERSION,
        info=trace.info,
        event_count=trace.event_count,
        owners=list(trace.owners),
        complete=trace.complete,
        owner_states=states(None),
        snapshot_states=[states(snapshot.event_count) for snapshot in trace.info.snapshots],
    )
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        text = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
        archive.writestr(MANIFEST, text, zipfile.ZIP_DEFLATED)
        events = {name: getattr(trace.events, name) for name in EVENT_TYPES}
        tables.write_numbers(archive, "events", events, progress)
        tables.write_strings(archive, list(trace.strings))
        for name, table in (("spans", trace.spans), ("tensors", trace.tensors)):
            tables.write_numbers(
                archive, name, {key: table[key] for key in table.dtype.names or ()}
            )


def read(path: Path, progress: Progress = lambda _: None) -> Trace:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _read_manifest(archive, path)
            return _read_trace(tables.Reader(archive, path), manifest, progress)
    except InputError:
        raise
    except (
        *tables.ERRORS,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        OverflowError,
        RuntimeError,
    ) as error:
        raise InputError(
            f"{path} is damaged or incomplete: {first_line(error, 200).rstrip('.')}. "
            "Copy or record it again."
        ) from error


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> _Essentials:
    is_there = MANIFEST in archive.namelist()
    if is_there and archive.getinfo(MANIFEST).file_size > MOST_MANIFEST_BYTES:
        raise tables.over_limit(path, f"a manifest of {MOST_MANIFEST_BYTES >> 20} MiB")
    if is_there and archive.getinfo(MANIFEST).compress_type > zipfile.ZIP_DEFLATED:
        raise ValueError("its manifest is packed in an unknown way")
    with archive.open(MANIFEST) if is_there else io.BytesIO(b"{}") as member:
        text = member.read(MOST_MANIFEST_BYTES)
    preamble = msgspec.json.decode(text, type=_Preamble)
    if preamble.format != FORMAT or preamble.format_version < 1:
        raise InputError(f"{path} is a zip archive, but not an Allocscope snapshot file.")
    if preamble.format_version > VERSION:
        raise InputError(
            f"{path} has format version {preamble.format_version}, and this Allocscope reads up "
            f"to version {VERSION}. Upgrade Allocscope to open it."
        )
    manifest = msgspec.json.decode(text, type=_Essentials)
    if manifest.event_count > MOST_EVENTS:
        raise tables.over_limit(path, f"{MOST_EVENTS:,} events")
    if len(manifest.owners) > MOST_OWNERS:
        raise tables.over_limit(path, f"{MOST_OWNERS:,} owners")
    if _is_deeper(manifest.info.workload, MOST_DEPTH):
        raise tables.over_limit(path, f"{MOST_DEPTH} levels of nesting")
    if any(taken.event_count > manifest.event_count for taken in manifest.info.snapshots):
        raise ValueError("one of its snapshots lies beyond its events")
    return manifest


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(each, levels - 1) for each in inner)


def _read_trace(reader: tables.Reader, manifest: _Essentials, progress: Progress) -> Trace:
    builder = TraceBuilder(manifest.info)
    builder.owners += manifest.owners
    builder.strings = reader.strings(MOST_ROWS) or [""]

    def side_table(name: str, dtype: np.dtype[np.void], limits: dict[str, int]) -> Table:
        names = dtype.names or ()
        columns = reader.numbers(name, dict.fromkeys(names, np.int64), MOST_ROWS)
        table = np.empty(len(columns[names[0]]), dtype)
        for key, column in columns.items():
            if np.any((column < 0) | (column >= limits.get(key, 2**62))):
                raise ValueError(f"its {name} have an impossible {key}")
            table[key] = column
        return table

    count = manifest.event_count
    events = Events(**reader.numbers("events", EVENT_TYPES, MOST_EVENTS, progress, count))
    builder.append(events)
    texts = dict.fromkeys(("node", "op_type", "name"), len(builder.strings))
    builder.spans.extend(side_table("spans", SPAN, texts | {"owner": len(builder.owners) + 1}))
    builder.tensors.extend(side_table("tensors", TENSOR, texts))
    trace = builder.build()
    if np.any(trace.tensors["allocation"] >= len(trace.born)):
        raise ValueError("its tensors have an impossible allocation")
    _check_owners(trace)
    return trace


def _check_owners(trace: Trace) -> None:
    owners, appearances = trace.events.owner, trace.indices(Kind.OWNER)
    if owners[appearances].tolist() != list(range(1, len(trace.owners) + 1)):
        raise ValueError("its events and its manifest name different owners")
    for known, (begin, end) in enumerate(itertools.pairwise([0, *appearances.tolist()])):
        if owners[begin:end].max(initial=0) > known:
            raise ValueError("an owner acts before it appears")
