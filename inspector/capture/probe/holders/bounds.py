"""The bounds of queues and caches that are written in Python, read from their classes' code."""

import dis
import re
from collections.abc import Iterable
from types import FunctionType

_BOUND = re.compile(r"_*(\w+__)?(max_?(size|len|length|items|entries)|capacity)", re.IGNORECASE)


def declared(attributes: "dict[str, object]") -> dict[str, int]:
    """An object's `maxsize` and the like. They may well be about something else, such as images."""
    return {
        name: value
        for name, value in list(attributes.items())
        if type(value) is int and value > 0 and type(name) is str and _BOUND.fullmatch(name)
    }


def _measured_by(method: FunctionType) -> set[str]:
    """The attributes `X` for which it evaluates `len(self.X)`."""
    names = [each.argval for each in dis.get_instructions(method.__code__) if each.opname[0] == "L"]
    triples = zip(names, names[1:], names[2:], strict=False)
    own = "len", *method.__code__.co_varnames[:1]
    return {name for *start, name in triples if type(name) is str and tuple(start) == own}


def limited_by(bound: str, members: Iterable[tuple[str, object]]) -> set[str]:
    """The attributes whose length is taken where the bound is read, or in a method called there.

    `members` are those of a class and its bases, where later ones override earlier ones.
    """
    methods = {name: each for name, each in members if type(each) is FunctionType}
    methods.pop("__init__", None)
    reached = [name for name, each in methods.items() if bound in each.__code__.co_names]
    for name in reached:
        called = methods[name].__code__.co_names
        called += ("__len__",) * ("len" in called)
        reached += [each for each in called if each in methods and each not in reached]
    return set().union(*(_measured_by(methods[name]) for name in reached))
