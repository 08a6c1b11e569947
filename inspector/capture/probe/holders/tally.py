"""What one holder keeps alive."""

from typing import Any

_MOST_IDS = 4096


class Step:
    """An object, and the way to it from a variable."""

    __slots__ = ("depth", "label", "parent", "value")

    def __init__(self, value: object, label: str | None, parent: "Step | None") -> None:
        """The first step of a way is a file's name. A label of None is looked up when needed."""
        self.value, self.label, self.parent = value, label, parent
        self.depth: int = parent.depth + 1 if parent else 0


class Tally:
    def __init__(
        self, step: Step, outer: "Tally | None" = None, length: int = 0, bound: int | None = None
    ) -> None:
        self.step, self.outer, self.length, self.bound = step, outer, length, bound
        self.allocations: list[int] = []
        self.sites: dict[int, float] = {}
        self.models: dict[str, float] = {}
        self.allocation_bytes = self.large_bytes = self.small_bytes = 0.0

    @property
    def bytes(self) -> float:
        objects = max(sum(self.sites.values()), self.large_bytes + self.small_bytes)
        return self.allocation_bytes + objects

    def absorb(self, inner: "Tally") -> None:
        self.allocations += inner.allocations
        self.allocation_bytes += inner.allocation_bytes
        self.large_bytes += inner.large_bytes
        self.small_bytes += inner.small_bytes
        for site, size in inner.sites.items():
            self.sites[site] = self.sites.get(site, 0) + size
        for model, count in inner.models.items():
            self.models[model] = self.models.get(model, 0) + count

    def fields(self) -> dict[str, Any]:
        """Those of `inspector.trace.info.Holder`, apart from its names."""
        return {
            "length": self.length,
            "bound": self.bound,
            "allocations": self.allocations[:: len(self.allocations) // _MOST_IDS + 1],
            "allocation_bytes": round(self.allocation_bytes),
            "memory_sites": [(site, round(size)) for site, size in self.sites.items()],
            "models": {model: round(count) for model, count in self.models.items()},
            "large_object_bytes": round(self.large_bytes),
            "small_object_bytes": round(self.small_bytes),
        }
