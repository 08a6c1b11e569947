"""A model's inputs for each run: the user's own, or generated."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from inspector.errors import InputError, first_line, unknown
from inspector.runtimes.protocol import InputShapes, ModelInput, Shape
from inspector.system.files import open_input
from inspector.units import format_shape

T = TypeVar("T")
Feed = dict[str, NDArray[Any]]


class Feeds:
    def __init__(self, chosen: InputShapes, inputs: list[ModelInput], seed: int) -> None:
        chosen = check_shapes(chosen, inputs)
        self._chosen, self._inputs, self._seed = chosen, inputs, seed
        self._given = _read_npz(Path(chosen.file)) if chosen.file else {}
        by_name = {entry.name: entry for entry in inputs}
        for name, array in self._given.items():
            if name not in by_name:
                raise InputError(f"{chosen.file}: {unknown('input', name, by_name)}")
            if name in chosen.shapes:
                raise InputError(f"The input {name!r} has both an array and a shape. Drop one.")
            _check_shape(by_name[name], array.shape)
            self._given[name] = _as_type(array, by_name[name])
        free = {
            size or f"a dimension of {entry.name}"
            for entry in inputs
            if entry.name not in self._given and entry.name not in chosen.shapes
            for size in entry.shape
            if isinstance(size, str) and size not in self._bound(0)
        }
        if free:
            from inspector.engine import journal  # the window imports this module without it

            journal.remark(f"Taken as 1, because no size was given: {', '.join(sorted(free))}.")

    def given(self, name: str) -> NDArray[Any] | None:
        """The array that every run gets for this input, unless its values are generated."""
        return self._given.get(name)

    def give(self, name: str, values: ArrayLike) -> NDArray[Any]:
        """Sets the values of an input for which generated ones would not do."""
        [entry] = (each for each in self._inputs if each.name == name)
        self._given[name] = np.asarray(values, entry.dtype).reshape(self.shapes(0)[name])
        return self._given[name]

    def _explicit(self, run: int) -> dict[str, Shape]:
        stepped = {name: steps[run % len(steps)] for name, steps in self._chosen.shapes.items()}
        return stepped | {name: array.shape for name, array in self._given.items()}

    def _bound(self, run: int) -> dict[str, int]:
        """Symbolic dimensions: as given, or else as an input's explicit shape implies."""
        explicit = self._explicit(run)
        implied = {
            symbol: size
            for entry in self._inputs
            for symbol, size in zip(entry.shape, explicit.get(entry.name, ()), strict=False)
            if isinstance(symbol, str) and symbol
        }
        return implied | {name: s[run % len(s)] for name, s in self._chosen.dims.items()}

    @property
    def period(self) -> int:
        """After this many runs the shapes repeat."""
        steps = (*self._chosen.dims.values(), *self._chosen.shapes.values())
        return min(math.lcm(*map(len, steps)), self._chosen.runs)

    def shapes(self, run: int) -> dict[str, Shape]:
        bound = self._bound(run)
        return {
            entry.name: tuple(bound.get(s, 1) if isinstance(s, str) else s for s in entry.shape)
            for entry in self._inputs
        } | self._explicit(run)

    def arrays(self, run: int) -> Feed:
        """The same for runs of the same shapes."""
        random, shapes = np.random.default_rng(self._seed), self.shapes(run)
        return {
            entry.name: self._given[entry.name]
            if entry.name in self._given
            else _generate(entry, shapes[entry.name], random)
            for entry in self._inputs
        }


def _generate(entry: ModelInput, shape: Shape, random: "np.random.Generator") -> NDArray[Any]:
    if entry.dtype not in np.sctypeDict:
        raise InputError(f"The input {entry.name!r} is a {entry.dtype}, which cannot be generated.")
    dtype = np.dtype(entry.dtype)
    try:
        if "float" in dtype.name:  # also bfloat16 and its like, whose kind is not "f"
            return np.asarray(random.standard_normal(shape, np.float32), dtype)
        # Integers are usually indices, and only 0 and 1 are safe ones.
        if "mask" in entry.name.lower():
            return np.ones(shape, dtype)
        return np.asarray(random.integers(0, 2, shape), dtype)
    except (MemoryError, ValueError):
        raise InputError(
            f"The input {entry.name!r} does not fit in memory at {format_shape(shape)}."
        ) from None


def _as_type(array: NDArray[Any], entry: ModelInput) -> NDArray[Any]:
    if entry.dtype not in np.sctypeDict or entry.dtype == "str":
        return array
    if not np.can_cast(array.dtype, entry.dtype, "same_kind"):
        raise InputError(f"The input {entry.name!r} takes {entry.dtype}, not {array.dtype}.")
    return np.asarray(array, entry.dtype, order="C")


def _read_npz(path: Path) -> Feed:
    with open_input(path) as file:
        if not zipfile.is_zipfile(file):
            raise InputError(f"{path} is not an .npz file. Write one with numpy.savez(name=array).")
        file.seek(0)
        try:
            return dict(np.load(file, allow_pickle=False))
        except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"Cannot read the arrays in {path}: {first_line(error)}") from None


def _check_shape(entry: ModelInput, shape: Shape) -> None:
    fits = len(shape) == len(entry.shape) and all(
        isinstance(wanted, str) or wanted == size
        for wanted, size in zip(entry.shape, shape, strict=True)
    )
    if entry.shape and not fits:  # an empty shape may be an unknown one
        raise InputError(
            f"The shape {format_shape(shape)} does not fit the input {entry.name!r}, "
            f"which takes {entry.shape_text}."
        )


def _with_model_names(what: str, table: dict[str, T], names: list[str]) -> dict[str, T]:
    """Another letter case will do, unless the model's own names differ only by it."""
    renamed: dict[str, T] = {}
    for given, value in table.items():
        like = [given] if given in names else [n for n in names if n.lower() == given.lower()]
        if not like:
            raise unknown(what, given, names)
        if len(like) > 1:
            raise InputError(f"The {what} {given!r} is ambiguous: write {' or '.join(like)}.")
        if like[0] in renamed:
            raise InputError(f"The {what} {like[0]!r} is given twice, in different letter case.")
        renamed[like[0]] = value
    return renamed


def check_shapes(chosen: InputShapes, inputs: list[ModelInput]) -> InputShapes:
    """Returns the same choices, with their names in the model's own letter case."""
    by_name = {entry.name: entry for entry in inputs}
    dims = _with_model_names("symbolic dimension", chosen.dims, symbols(inputs))
    shapes = _with_model_names("input", chosen.shapes, list(by_name))
    for name, steps in shapes.items():
        for shape in steps:
            _check_shape(by_name[name], shape)
    return msgspec.structs.replace(chosen, dims=dims, shapes=shapes)


def symbols(inputs: list[ModelInput]) -> list[str]:
    sizes = (size for entry in inputs for size in entry.shape)
    return list(dict.fromkeys(size for size in sizes if isinstance(size, str) and size))
