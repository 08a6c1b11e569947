"""Walks from variables to all that they keep alive, and charges each object to one holder.

The holder is the outermost container on the shortest way to the object, unless that is a small one
with a longer one inside, as in `state = {"history": [...]}`.
"""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from inspector.capture.probe.holders import blocks, objects
from inspector.capture.probe.holders.objects import Class, Part
from inspector.capture.probe.holders.tally import Step, Tally
from inspector.runtimes.observing.recording import Recording

_LONG = 64  # items; a container this long is the holder of all that is inside it
_MOST_ITEMS, _FEWEST_ITEMS = 4096, 16  # of a longer container, only a sample is read
_LONGEST_WAY = 6  # steps; beyond that, as in a linked list, an object holds all that follows
_LARGEST_SMALL_OBJECT = 512  # as in CPython
_SHARED_REFERENCES = 10  # a small value with more is a constant
_HOLD_NOTHING = {
    id(type(each))
    for each in (
        None,
        True,
        sys,
        len,
        str.join,
        int.__add__,
        int.real,
        slice.start,
        property(),
        Tally.absorb.__code__,
    )
}

_Task = tuple[Step, Tally | None, float, int | None]  # with its holder, its weight, and any bound


def may_hold(value: Any) -> bool:
    """Most objects are constants or plain functions, and reading those would take all the time."""
    kind = type(value)
    if kind is FunctionType:
        return bool(value.__closure__ or value.__defaults__ or value.__kwdefaults__ or vars(value))
    if kind is str or kind is int or kind is float:
        return sys.getrefcount(value) <= _SHARED_REFERENCES or sys.getsizeof(value) > 1024
    return id(kind) not in _HOLD_NOTHING


class Walk:
    def __init__(self, program: Recording, namespaces: Iterable[object]) -> None:
        """It does not enter `namespaces`, whose variables are given to `start_at` one by one."""
        self._program, self._owners, self._heap = program, blocks.of_owners(), blocks.of_heap()
        self._seen = set(map(id, namespaces))
        self._classes: dict[int, Class] = {}
        self._readers: dict[int, tuple[Callable[[Any], Any] | None, ...]] = {}
        self._tasks: deque[_Task] = deque()
        self._last_tasks: deque[_Task] = deque()  # what is also held without bound is a leak
        self.tallies: list[Tally] = []

    def class_of(self, value: object) -> Class:
        key = id(type(value))  # a metaclass could define its hash
        if key not in self._classes:
            found = self._classes[key] = Class(type(value))
            bases = {id(base) for base in found.bases}
            self._readers[key] = tuple(
                next((read for cls, read in table.items() if id(cls) in bases), None)
                for table in (self._program.model_of, self._program.addresses_of)
            )
        return self._classes[key]

    def start_at(self, file: str, variables: Iterable[Part]) -> None:
        root = Step(None, file, None)
        self._tasks += (
            (Step(value, name, root), None, 1, None) for name, value in variables if may_hold(value)
        )

    def run(self, deadline: float) -> None:
        """Goes on until all is read, or until this thread's CPU time reaches the deadline."""
        count = 0
        while self._tasks or self._last_tasks:
            if count <= 0:
                count = 1000
                if time.thread_time() > deadline:
                    break
            try:
                count -= self._visit(*(self._tasks or self._last_tasks).popleft())
            except Exception:  # an extension's object that is half made, or already closed
                count -= 1
        self._tasks.clear()
        self._last_tasks.clear()

    def _new_tally(self, *fields: Any) -> Tally:
        self.tallies.append(Tally(*fields))
        return self.tallies[-1]

    def _visit(self, step: Step, tally: Tally | None, weight: float, bound: int | None) -> int:
        """Returns how many objects it has read."""
        value = step.value
        cls, kind = self.class_of(value), type(value)
        if id(value) in self._seen:
            return 1
        is_class = issubclass(kind, type)
        if is_class and step.label is None:
            return 1  # an instance does not hold its class
        if not cls.is_leaf or cls.size(value) > _LARGEST_SMALL_OBJECT:
            self._seen.add(id(value))
        if cls.is_container and (tally is None or tally.length < _LONG):
            length, own_bound = cls.length_and_bound(value)
            bound = own_bound if own_bound is not None or not bound or length > bound else bound
            if length > (tally.length if tally else 0) or (own_bound and length):
                tally = self._new_tally(step, tally, length, bound)
        elif tally is None and step.depth >= _LONGEST_WAY:
            tally = self._new_tally(step)
        if not is_class:
            self._charge(step, cls, tally, weight)
        return 1 if cls.is_leaf else 1 + self._enter(step, cls, tally, weight)

    def _enter(self, step: Step, cls: Class, tally: Tally | None, weight: float) -> int:
        value: Any = step.value
        parts: list[Part] = []
        items: list[object] = []
        bounds: dict[str, int] = {}
        if type(value) is FunctionType:
            parts = list(objects.function_parts(value))
        elif issubclass(type(value), type):
            parts = objects.class_parts(value)
        else:
            if (tally is None or tally.length < _LONG) and (attributes := cls.attributes(value)):
                self._seen.add(id(attributes))
                parts, bounds = objects.named(".", attributes), cls.bounds_of(attributes)
            items = cls.items(value)
        most = _MOST_ITEMS
        if tally and tally.step is not step:
            most = max(_FEWEST_ITEMS, most // max(tally.length, 1))
        elif items and not self.class_of(items[len(items) // 2]).is_leaf:
            most //= 4  # each has more inside it
        # An odd stride takes both keys and values, and the offset varies between containers.
        stride = len(items) // most | 1
        items = items[len(self._seen) % stride :: stride]
        found: list[_Task] = [
            (Step(each, label, step), tally, weight, bounds.get(label[1:]))
            for label, each in parts
            if may_hold(each)
        ]
        found += (
            (Step(each, None, step), tally, weight * stride, None)
            for each in items
            if may_hold(each)
        )
        (self._last_tasks if tally and tally.bound is not None else self._tasks).extend(found)
        return len(parts) + len(items)

    def _charge(self, step: Step, cls: Class, tally: Tally | None, weight: float) -> None:
        value, size = step.value, cls.size(step.value)
        model_of, addresses_of = self._readers[id(type(value))]
        addresses = [id(value), *cls.buffers(value), *(addresses_of(value) if addresses_of else ())]
        rows = []
        for address in addresses:
            for table in (self._owners, self._heap):
                if (number := table.find(address)) >= 0:
                    rows.append((table, table.take(number)))
                    size *= table is self._heap
                    break
        if tally is None:
            if not (rows or model_of or size > _LARGEST_SMALL_OBJECT):
                return
            # A runtime's own session lies in a private attribute of the one that the program has.
            is_inner = model_of and step.parent and (step.label or "").startswith("._")
            tally = self._new_tally(step.parent if is_inner else step)
        for table, row in rows:
            if row and table is self._owners:
                tally.allocations.append(row[2])
                tally.allocation_bytes += weight * row[1]
            elif row and row[3]:
                tally.sites[row[3]] = tally.sites.get(row[3], 0) + weight * row[2]
        if model_of and (model := model_of(value)):
            tally.models[model] = tally.models.get(model, 0) + weight
        if size > _LARGEST_SMALL_OBJECT:
            tally.large_bytes += weight * size
        else:
            tally.small_bytes += weight * (size + 15 & ~15)
