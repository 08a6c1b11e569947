"""Reads parts of a zip archive's member where it lies, so that a long table is never held whole."""

import functools
import io
import os
import struct
import zipfile
from collections.abc import Callable

_CHECKED_AT_A_TIME = 256 << 10
# The end of a member's local header: the lengths of its name and of its extra field.
_LOCAL_HEADER = struct.Struct("<26xHH")


class _Slice(io.RawIOBase):
    """Some bytes of an open file. It has its own position, so each thread can have one."""

    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self._descriptor, self._start, self._size = descriptor, start, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = min(max(0, origins[whence] + offset), self._size)
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._position
        wanted = left if size < 0 else min(size, left)
        data = os.pread(self._descriptor, wanted, self._start + self._position)
        self._position += len(data)
        return data


def checked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Callable[[], io.IOBase]:
    """Checks the member's CRC, and gives a function that opens it while the archive is open."""
    with archive.open(entry) as member:
        if entry.compress_type != zipfile.ZIP_STORED:
            return functools.partial(io.BytesIO, member.read(entry.file_size))
        size = sum(map(len, iter(lambda: member.read(_CHECKED_AT_A_TIME), b"")))
    assert archive.fp is not None
    descriptor = archive.fp.fileno()
    lengths = _LOCAL_HEADER.unpack(os.pread(descriptor, _LOCAL_HEADER.size, entry.header_offset))
    start = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
    return functools.partial(_Slice, descriptor, start, size)
