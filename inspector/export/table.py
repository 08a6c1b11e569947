"""CSV and Parquet tables with one row for each allocation."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from inspector.analysis.phases import phases, phases_of
from inspector.analysis.sites import all_sites, attribution
from inspector.export import Progress
from inspector.system.files import atomic_write
from inspector.text import plain
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import DIRECT

_BATCH_ROWS = 1 << 18


def _batches(trace: Trace, escape: Callable[[str], str], progress: Progress) -> Iterator[Any]:
    numbers, sites = all_sites(trace), attribution(trace).sites

    def texts(values: Any) -> Any:
        return pa.array(list(map(escape, values)), pa.string())

    owner_names, spaces = texts(o.name for o in trace.owners), texts(o.space for o in trace.owners)
    site_names, op_types = texts(s.name for s in sites), texts(s.op_type for s in sites)
    phase_names = texts(["", *(phase.name for phase in phases(trace))])
    for start in range(0, max(len(trace.born), 1), _BATCH_ROWS):
        progress(start / max(len(trace.born), 1))
        rows = slice(start, start + _BATCH_ROWS)
        born, died = trace.born[rows], trace.died[rows]
        events, is_live = trace.events[born], died >= trace.event_count
        yield pa.table(
            {
                "id": np.arange(start, start + len(born)),
                "bytes": events.size,
                "allocated_ns": events.time,
                "freed_ns": pa.array(
                    trace.events.time[np.where(is_live, born, died)], mask=is_live
                ),
                "owner": owner_names.take(events.owner - 1),
                "space": spaces.take(events.owner - 1),
                "thread": events.thread,
                "stream": events.detail & (DIRECT - 1),
                "phase": phase_names.take(phases_of(trace, born) + 1),
                "site": site_names.take(numbers[rows]),
                "op_type": op_types.take(numbers[rows]),
                "evidence": pa.repeat(trace.evidence.value, len(born)),
            }
        )


def _for_spreadsheet(name: str) -> str:
    """Escapes control characters, and puts an apostrophe before what would be read as a formula."""
    text = plain(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _write(batches: Iterator[Any], path: Path, open_writer: Any) -> None:
    first = next(batches)
    with atomic_write(path) as file, open_writer(file, first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch)


def write_csv(trace: Trace, path: Path, progress: Progress) -> None:
    _write(_batches(trace, _for_spreadsheet, progress), path, pyarrow.csv.CSVWriter)


def write_parquet(trace: Trace, path: Path, progress: Progress) -> None:
    _write(_batches(trace, str, progress), path, pyarrow.parquet.ParquetWriter)
