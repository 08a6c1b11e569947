"""The names and sizes of an ONNX model's large tensors.

It seeks past their data, so it takes milliseconds and no memory, and it needs no `onnx` package.
The field numbers are those of onnx.proto.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_LEAST_BYTES = 64 << 10
_MOST_FIELDS = 2_000_000
_MOST_DEPTH = 16
_MOST_NAME_BYTES = 1024
_MOST_DIMS = 64
_NUMBER, _BYTES = 0, 2  # wire types
_FIXED_BYTES = {1: 8, 5: 4}
# By TensorProto.DataType.
_BITS = {
    **dict.fromkeys((21, 22, 23), 4),
    **dict.fromkeys((2, 3, 9, 17, 18, 19, 20, 24), 8),
    **dict.fromkeys((4, 5, 10, 16), 16),
    **dict.fromkeys((1, 6, 12), 32),
    **dict.fromkeys((7, 11, 13, 14), 64),
    15: 128,
}

Tensor = tuple[str, int]


class _Scanner:
    """Each method reads a message of `length` bytes at the file's position."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._fields_left = _MOST_FIELDS

    def _number(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            (byte,) = self._file.read(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number is too long")

    def _fields(self, length: int) -> Iterator[tuple[int, int, int]]:
        """Each field's number and wire type, and its value or its length."""
        end = self._file.tell() + length
        while self._file.tell() < end:
            field, wire = divmod(self._number(), 8)
            self._fields_left -= 1
            if wire not in (_NUMBER, _BYTES, *_FIXED_BYTES) or self._fields_left < 0:
                raise ValueError("it is not a protocol buffer")
            value = _FIXED_BYTES.get(wire) or self._number()
            after = self._file.tell() + (0 if wire == _NUMBER else value)
            if after > end:
                raise ValueError("it is cut short")
            yield field, wire, value
            self._file.seek(after)

    def _text(self, length: int) -> str:
        return self._file.read(min(length, _MOST_NAME_BYTES)).decode(errors="replace")

    def _tensor(self, length: int) -> Tensor:
        name, bits, dims = "", 0, []
        for field, wire, value in self._fields(length):
            if (field, wire) == (1, _NUMBER):
                dims.append(value)
            elif (field, wire) == (1, _BYTES):
                end = self._file.tell() + min(value, 10 * _MOST_DIMS)
                while self._file.tell() < end:
                    dims.append(self._number())
            elif (field, wire) == (2, _NUMBER):
                bits = _BITS.get(value, 0)
            elif (field, wire) == (8, _BYTES):
                name = self._text(value)
        return name, (math.prod(dims) * bits + 7) // 8 if len(dims) <= _MOST_DIMS else 0

    def _node(self, length: int, depth: int) -> Iterator[Tensor]:
        """A Constant node's tensor goes by the name of the node's output."""
        output = ""
        for field, wire, value in self._fields(length):
            if (field, wire) == (2, _BYTES):
                output = output or self._text(value)
            elif (field, wire) == (5, _BYTES):
                for inner, inner_wire, size in self._fields(value):
                    if (inner, inner_wire) == (5, _BYTES):
                        name, tensor_bytes = self._tensor(size)
                        yield output or name, tensor_bytes
                    elif inner in (6, 11) and inner_wire == _BYTES and depth < _MOST_DEPTH:
                        yield from self._graph(size, depth + 1)

    def _graph(self, length: int, depth: int) -> Iterator[Tensor]:
        for field, wire, value in self._fields(length):
            if (field, wire) == (5, _BYTES):
                yield self._tensor(value)
            elif (field, wire) == (1, _BYTES):
                yield from self._node(value, depth)

    def model(self, length: int) -> Iterator[Tensor]:
        for field, wire, value in self._fields(length):
            if (field, wire) == (7, _BYTES):
                yield from self._graph(value, 0)


def large_initializers(path: Path) -> dict[int, list[str]]:
    """Their names by their size in bytes. It is empty if the file is not a whole ONNX model."""
    names: dict[int, list[str]] = {}
    try:
        with path.open("rb") as file:
            for name, size in _Scanner(file).model(os.fstat(file.fileno()).st_size):
                if size >= _LEAST_BYTES:
                    names.setdefault(size, []).append(name)
    except (OSError, ValueError):
        return {}
    return names
