"""The bytes of a raw recording, for tests that damage them."""

import struct
from collections.abc import Iterator

from inspector.trace.header import HEADER_BYTES, counted_batch_bytes

PAGE = 4096
_PART = struct.Struct("<QIHHQ")
_WORD = 2**64 - 1


def without_spare_room(data: bytes) -> bytes:
    return data[: HEADER_BYTES + counted_batch_bytes(data)]


def parts(data: bytes) -> Iterator[slice]:
    """Each lane's records in each batch, with what comes before them."""
    at = HEADER_BYTES
    while at + _PART.size <= len(data):
        end = at + _PART.size + _PART.unpack_from(data, at)[1]
        if end > len(data):
            return
        yield slice(at, end)
        at = end


def with_checksums(data: bytes) -> bytes:
    """Makes a damaged recording's checksums right, so that a reader looks further into it."""
    mended = bytearray(data)
    for part in parts(data):
        start, size, lane, is_last, _ = _PART.unpack_from(data, part.start)
        records = struct.unpack(f"<{size // 8}Q{size % 8}B", data[part][_PART.size :])
        total = ~(part.start - HEADER_BYTES) & _WORD
        for word in (start, size << 32 | lane << 16 | is_last, *records):
            product = (total ^ word) * 0x9E3779B97F4A7C15 & _WORD
            total = (product << 32 | product >> 32) & _WORD
        _PART.pack_into(mended, part.start, start, size, lane, is_last, total)
    return bytes(mended)
