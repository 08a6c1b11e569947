"""Parquet tables inside a zip archive."""

import contextlib
import io
import struct
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from inspector.errors import InputError
from inspector.trace import zip_members
from inspector.trace.columns import Ints
from inspector.trace.storage import Storage

ERRORS = (pa.ArrowException, OSError, ValueError, struct.error)
MOST_STRING_BYTES = 1 << 20
MOST_TEXT_BYTES = 1 << 30
_GROUP_ROWS = 1 << 18
_NEARLY_CONSTANT = ("kind", "owner", "thread", "detail")

Types = Mapping[str, type[np.integer[Any]]]


def over_limit(path: Path, limit: str) -> InputError:
    return InputError(f"{path} is beyond Allocscope's limit of {limit}, or is damaged.")


def _member(archive: zipfile.ZipFile, name: str) -> Any:
    return archive.open(f"{name}.parquet", "w", force_zip64=True)


def write_numbers(
    archive: zipfile.ZipFile,
    name: str,
    columns: Mapping[str, Ints],
    progress: Callable[[float], None] = lambda _: None,
) -> None:
    schema = pa.schema(
        pa.field(key, pa.from_numpy_dtype(column.dtype), nullable=False)
        for key, column in columns.items()
    )
    count = len(next(iter(columns.values())))
    with (
        _member(archive, name) as member,
        pq.ParquetWriter(
            member,
            schema,
            # Packed deltas hardly compress further, and unpacking them would double the time.
            compression={key: "zstd" if key in _NEARLY_CONSTANT else "none" for key in columns},
            use_dictionary=[key for key in columns if key in _NEARLY_CONSTANT],
            column_encoding={
                k: "DELTA_BINARY_PACKED" for k in columns if k not in _NEARLY_CONSTANT
            },
            write_page_checksum=True,
        ) as writer,
    ):
        for start in range(0, count, _GROUP_ROWS):
            progress(start / count)
            group = [_to_arrow(column[start : start + _GROUP_ROWS]) for column in columns.values()]
            writer.write_table(pa.Table.from_arrays(group, schema=schema))


def _to_arrow(column: Ints) -> Any:
    # pyarrow.array would import pandas, where it is installed, to ask whether this is a Series.
    data = pa.py_buffer(np.ascontiguousarray(column))
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, data])


def write_strings(archive: zipfile.ZipFile, name: str, strings: list[str]) -> None:
    texts = [text[: MOST_STRING_BYTES // 4].encode() for text in strings]
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))]
    column = pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
    table = pa.Table.from_arrays([_to_arrow(np.arange(len(texts))), column], ["id", "text"])
    with _member(archive, name) as member:
        pq.write_table(
            table,
            member,
            compression="zstd",
            use_dictionary=False,
            column_encoding={"id": "DELTA_BINARY_PACKED"},
            write_page_checksum=True,
        )


def _parquet_file(member: io.IOBase, metadata: Any = None) -> Any:
    # Buffering ahead would read the Python object from Arrow's own threads.
    return pq.ParquetFile(member, metadata=metadata, pre_buffer=False)


class Reader:
    """Its limits apply to the tables of all the processes together."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        self._rows: Counter[str] = Counter()
        self._text_bytes = 0

    def _opener(self, name: str) -> Callable[[], io.IOBase]:
        entry = self._archive.getinfo(f"{name}.parquet")
        # Parquet is compressed already, so a tool that zips it again gains little.
        if entry.file_size > 20 * entry.compress_size + (1 << 20):
            raise over_limit(self._path, "20 times the packed size for a table")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"its {name} are packed in an unknown way")
        return zip_members.checked(self._archive, entry)

    def _open(self, member: io.IOBase, name: str, most_rows: int, most_bytes: int | None) -> Any:
        file = _parquet_file(member)
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        rows = sum(group.num_rows for group in groups)
        name = name.rpartition("/")[2]
        self._rows[name] += rows
        if any(group.num_rows < 0 for group in groups) or self._rows[name] > most_rows:
            raise over_limit(self._path, f"{most_rows:,} {name}")
        unpacked = sum(group.total_byte_size for group in groups)
        if unpacked > (most_bytes or 128 * rows + (1 << 20)):
            raise over_limit(self._path, f"unpacked size for {name}")
        return file

    def numbers(self, name: str, types: Types, most_rows: int) -> dict[str, Ints]:
        with self.arriving_numbers(name, types, most_rows) as (columns, filled_counts):
            list(filled_counts)
        return columns

    @contextlib.contextmanager
    def arriving_numbers(
        self,
        name: str,
        types: Types,
        most_rows: int,
        expected_rows: int | None = None,
        storage_for: Callable[[int], Storage] = lambda _: Storage(),
    ) -> Iterator[tuple[dict[str, Ints], Iterator[int]]]:
        """The columns, which other threads are filling, and the rising count of filled rows."""
        open_member = self._opener(name)
        metadata = self._open(open_member(), name, most_rows, None).metadata
        sizes = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
        starts = np.cumsum([0, *sizes]).tolist()
        if expected_rows not in (None, starts[-1]):
            raise ValueError(f"it has {starts[-1]:,} {name} of {expected_rows:,}")
        storage = storage_for(starts[-1] * sum(np.dtype(kind).itemsize for kind in types.values()))
        columns = {key: storage.array(starts[-1], kind) for key, kind in types.items()}

        def read_group(at: int) -> int:
            file = _parquet_file(open_member(), metadata)
            group = file.read_row_group(at, list(types), use_threads=False)
            for key, column in columns.items():
                values = (
                    group[key].combine_chunks()
                    if group[key].num_chunks != 1
                    else group[key].chunk(0)
                )
                if values.type != pa.from_numpy_dtype(column.dtype) or values.null_count:
                    raise ValueError(f"the column {key!r} of its {name} has the wrong type")
                offset = values.offset * column.itemsize
                numbers = np.frombuffer(values.buffers()[1], column.dtype, sizes[at], offset)
                storage.fill(column, starts[at], numbers)
            return int(starts[at + 1])

        pool = ThreadPoolExecutor(min(8, pa.cpu_count()))
        try:
            yield columns, pool.map(read_group, [at for at, size in enumerate(sizes) if size])
        finally:
            pool.shutdown(cancel_futures=True)

    def optional_text(self, member_name: str) -> bytes:
        """A member that is not a table, or nothing if the archive lacks it."""
        try:
            entry = self._archive.getinfo(member_name)
        except KeyError:
            return b""
        self._text_bytes += entry.file_size
        if self._text_bytes > MOST_TEXT_BYTES:
            raise over_limit(self._path, "1 GiB of text")
        if entry.file_size > 100 * entry.compress_size + (1 << 20):
            raise over_limit(self._path, f"100 times the packed size for {member_name}")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"its {member_name} is packed in an unknown way")
        with self._archive.open(entry) as member:
            return member.read(entry.file_size)

    def strings(self, name: str, most_rows: int) -> list[str]:
        file = self._open(self._opener(name)(), name, most_rows, MOST_TEXT_BYTES)
        texts: list[str] = []
        for batch in file.iter_batches(256, columns=["text"], use_threads=False):
            self._text_bytes += batch.nbytes
            texts += batch["text"].to_pylist()
            if self._text_bytes > MOST_TEXT_BYTES:
                raise over_limit(self._path, "1 GiB of text")
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("its strings are not text")
        if any(len(text) > MOST_STRING_BYTES for text in texts):
            raise over_limit(self._path, "1 MiB for a string")
        return texts
