"""What can be learnt about an object without running any of the program's code."""

import ctypes
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from inspector.capture.probe.holders import bounds

Part = tuple[str, object]  # what follows its parent's name to reach it, and the object

_OF_TYPES = vars(type)
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
_CACHE = "functools._lru_cache_wrapper"
# The first few fields of these point to memory of their own.
_WITH_BUFFER = {
    *("builtins.list", "builtins.dict", "builtins.set", "builtins.bytearray", "array.array"),
    *("_io.BytesIO", "_io.StringIO", "mmap.mmap", "_ctypes._CData", "numpy.ndarray"),
}
_FIRST_FIELD, _MOST_FIELDS, _WORD = 16, 4, 8
_LONGEST_KEY = 40


def _members(cls: object) -> Any:
    """A C type has none until it is first used."""
    return _OF_TYPES["__dict__"].__get__(cls) or {}


def _full_name(cls: type) -> str:
    module = _members(cls).get("__module__")
    if type(module) is not str and not _OF_TYPES["__flags__"].__get__(cls) & 1 << 9:
        module = _OF_TYPES["__module__"].__get__(cls)  # a static type has it in its C name
    return f"{module if type(module) is str else ''}.{_OF_TYPES['__name__'].__get__(cls)}"


class Class:
    """How to read the instances of one class."""

    def __init__(self, cls: type) -> None:
        self.bases: tuple[Any, ...] = _OF_TYPES["__mro__"].__get__(cls) or (cls,)
        self.name: str = _OF_TYPES["__name__"].__get__(cls)
        self.is_leaf = not _OF_TYPES["__flags__"].__get__(cls) & 1 << 14  # it refers to nothing
        names: dict[str, Any] = {_full_name(base): base for base in self.bases}
        self._container: Any = next((b for b in self.bases for c in _CONTAINERS if b is c), None)
        self._cache = names.get(_CACHE)
        self.name = "lru_cache" if self._cache else self.name
        self.is_container = self._container is not None or self._cache is not None
        buffered = next((names[name] for name in names.keys() & _WITH_BUFFER), None)
        fields = (buffered.__basicsize__ - _FIRST_FIELD) // _WORD if buffered else 0
        self._fields = ctypes.c_size_t * min(fields, _MOST_FIELDS) if buffered else None
        self._dict = self._descriptor("__dict__")
        self._is_mapping = "collections.abc.Mapping" in names
        self._limited: dict[str, set[str]] = {}  # by the name of a bound
        plain = next((b for b in self.bases for c in (str, bytes, int) if b is c), None)
        sized: Any = buffered or self._container or plain
        basic = _OF_TYPES["__basicsize__"].__get__(cls)
        self.size: Callable[[Any], int] = sized.__sizeof__ if sized else lambda _: basic
        if "numpy.ndarray" in names:
            self.size = names["numpy.ndarray"].nbytes.__get__

    def _descriptor(self, name: str) -> Any:
        found = (_members(base).get(name) for base in self.bases)
        kinds = GetSetDescriptorType, MemberDescriptorType
        return next((each for each in found if any(type(each) is kind for kind in kinds)), None)

    def buffers(self, value: object) -> Any:
        """Words that may be addresses of memory that the object owns."""
        return self._fields.from_address(id(value) + _FIRST_FIELD)[:] if self._fields else ()

    def length_and_bound(self, value: Any) -> tuple[int, int | None]:
        if self._cache:
            _, _, bound, length = self._cache.cache_info(value)
            return length, bound
        bound = vars(deque)["maxlen"].__get__(value) if self._container is deque else None
        length = self._container.__len__(value)
        declared = bounds.declared(self.attributes(value)).values()
        return length, next((each for each in declared if each >= length), bound)

    def bounds_of(self, attributes: "dict[str, object]") -> dict[str, int]:
        """The bound of each of an instance's attributes that has one."""
        found: dict[str, int] = {}
        for name, bound in bounds.declared(attributes).items():
            if name not in self._limited:
                members = (named("", _members(b)) for b in self.bases[::-1])
                self._limited[name] = bounds.limited_by(name, chain.from_iterable(members))
            found |= dict.fromkeys(attributes if self._is_mapping else self._limited[name], bound)
        return found

    def items(self, value: Any) -> list[object]:
        """All that it refers to, copied at one moment."""
        found = gc.get_referents(value)
        if self._container is dict and len(found) < 2 * dict.__len__(value):
            found += dict.keys(value)  # the collector leaves out keys that are strings
        return found

    def attributes(self, value: Any) -> "dict[str, object]":
        """Its `__dict__`, or an empty one."""
        found = self._dict.__get__(value) if self._dict else None
        return found if type(found) is dict else {}

    def label_of(self, value: Any, child: object) -> str:
        """How to get from an instance to something that is not in its `__dict__`."""
        if self._container is dict:
            key = next((key for key, each in list(dict.items(value)) if each is child), None)
            is_name = type(key) is str and key.isidentifier() and len(key) <= _LONGEST_KEY
            return f'["{key}"]' if is_name else "[…]"
        if self._container is list or self._container is tuple:
            items = enumerate(self._container.__iter__(value))
            return next((f"[{index}]" for index, each in items if each is child), "[…]")
        for base in self.bases:
            for name, member in list(_members(base).items()):
                if type(member) is MemberDescriptorType and _read(member, value) is child:
                    return f".{name}"
        return "[…]" if self.is_container else ""


def _read(member: Any, value: object) -> object:
    try:
        return member.__get__(value)
    except (AttributeError, TypeError):  # an empty slot, or a member of another class
        return None


def named(prefix: str, namespace: Any) -> list[Part]:
    return [(prefix + name, each) for name, each in list(namespace.items()) if type(name) is str]


def class_parts(cls: object) -> list[Part]:
    return named(".", _members(cls))


def function_parts(function: FunctionType) -> Iterator[Part]:
    """Its closure's variables, its defaults and its attributes."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=False):
        yield from ((f".<locals>.{name}", each) for each in gc.get_referents(cell))
    parameters = reversed(code.co_varnames[: code.co_argcount])
    for name, each in zip(parameters, reversed(function.__defaults__ or ()), strict=False):
        yield f".<locals>.{name}", each
    for each in gc.get_referents(function):
        if type(each) is dict and each is not function.__globals__ and "__import__" not in each:
            yield from named(".<locals>." if each is function.__kwdefaults__ else ".", each)


def frame_parts(frame: Any) -> list[Part]:
    """A running function's variables."""
    code, variables = frame.f_code, frame.f_locals
    found = named(f"{code.co_name}.<locals>.", variables)
    # Before Python 3.13 this is a copy, which stays with the frame and keeps its values alive.
    if type(variables) is dict and sys.getrefcount(variables) <= 3:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            variables.pop(name, None)
    return found
