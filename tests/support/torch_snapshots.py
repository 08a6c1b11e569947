"""PyTorch memory snapshots: the real samples, and made-up ones from a toy caching allocator."""

import itertools
import pickle
import random
from pathlib import Path
from typing import Any

import pytest

SAMPLES = Path(__file__).parents[3] / "shared" / "samples" / "torch"
PAGE = 2 << 20
BASE = 0x7F12_3400_0000
EPOCH_US = 1_700_000_000_000_000


def sample(name: str) -> Path:
    if not (SAMPLES / name).exists():
        pytest.skip("the PyTorch samples are absent")
    return SAMPLES / name


def frames(*names: str) -> list[dict[str, Any]]:
    """Innermost first, as PyTorch has them."""
    return [{"filename": f"/srv/app/{name}.py", "line": 7, "name": name} for name in names]


class Allocator:
    """One device. `levels` has its live and reserved bytes after each of `events`."""

    def __init__(self, device: int = 0, expandable: bool = False) -> None:
        self.device, self.expandable = device, expandable
        self.events: list[dict[str, Any]] = []
        self.levels: list[tuple[int, int]] = []
        self.annotations: list[dict[str, Any]] = []
        self.live: dict[int, tuple[int, list[dict[str, Any]]]] = {}
        self.held: dict[int, int] = {}  # segments, or single pages
        self._now = EPOCH_US + device

    def log(self, action: str, **fields: Any) -> None:
        self._now += 10
        self.events.append({"action": action, "stream": 0, "time_us": self._now, **fields})
        self.levels.append((sum(size for size, _ in self.live.values()), sum(self.held.values())))

    def annotate(self, name: str, stage: str) -> None:
        self._now += 10
        entry = {"name": name, "stage": stage, "device": self.device, "time_us": self._now}
        self.annotations.append(entry)

    def _fit(self, start: int, end: int, size: int) -> int | None:
        for address in sorted(a for a in self.live if start <= a < end):
            if address - start >= size:
                break
            start = address + self.live[address][0]
        return start if start + size <= end else None

    def allocate(self, size: int, site: str = "forward") -> int:
        base = BASE + (self.device << 40)
        spans = {base: 1 << 39} if self.expandable else self.held
        address = next(filter(None, (self._fit(a, a + n, size) for a, n in spans.items())), None)
        if address is None:
            address = max((a + n for a, n in self.held.items()), default=base)
            self.held[address] = -(-size // PAGE) * PAGE
            self.log("segment_alloc", addr=address, size=self.held[address])
        for page in range(address // PAGE * PAGE, address + size, PAGE) if self.expandable else ():
            if page not in self.held:
                self.held[page] = PAGE
                self.log("segment_map", addr=page, size=PAGE)
        self.live[address] = size, frames(site, "main")
        self.log("alloc", addr=address, size=size, frames=self.live[address][1])
        return address

    def free(self, address: int) -> None:
        size = self.live[address][0]
        self.log("free_requested", addr=address, size=size)
        del self.live[address]
        self.log("free_completed", addr=address, size=size, frames=frames("dropper"))

    def empty_cache(self) -> None:
        for start, size in list(self.held.items()):
            if not any(a < start + size and start < a + n for a, (n, _) in self.live.items()):
                del self.held[start]
                self.log(
                    "segment_unmap" if self.expandable else "segment_free", addr=start, size=size
                )

    def churn(self, seed: int, steps: int) -> "Allocator":
        rng = random.Random(seed)
        for choice in (rng.random() for _ in range(steps)):
            if choice < 0.5 or not self.live:
                self.allocate(rng.choice((512, rng.randint(1, 3 * PAGE))), rng.choice("abc"))
            elif choice < 0.9:
                self.free(rng.choice(list(self.live)))
            else:
                self.empty_cache()
        return self

    def segments(self) -> list[dict[str, Any]]:
        spans: list[list[int]] = []
        for start, size in sorted(self.held.items()):
            if self.expandable and spans and spans[-1][1] == start:
                spans[-1][1] += size
            else:
                spans.append([start, start + size])
        return [self._segment(start, end) for start, end in spans]

    def _segment(self, start: int, end: int) -> dict[str, Any]:
        live = {a: entry for a, entry in self.live.items() if start <= a < end}
        edges = sorted({start, end, *live, *(a + size for a, (size, _) in live.items())})
        blocks = [
            {
                "address": a,
                "size": b - a,
                "requested_size": b - a,
                "state": "active_allocated" if a in live else "inactive",
                "frames": live[a][1] if a in live else [],
            }
            for a, b in itertools.pairwise(edges)
        ]
        place = {"device": self.device, "address": start, "total_size": end - start, "stream": 0}
        return {
            **place,
            "segment_pool_id": (0, 0),
            "is_expandable": self.expandable,
            "blocks": blocks,
        }


def snapshot(*allocators: Allocator, skip: int = 0) -> dict[str, Any]:
    """`skip` events have fallen out of each ring buffer."""
    traces = {each.device: each.events[skip:] for each in allocators}
    return {
        "segments": [segment for each in allocators for segment in each.segments()],
        "device_traces": [traces.get(device, []) for device in range(max(traces) + 1)],
        "external_annotations": [entry for each in allocators for entry in each.annotations],
    }


def dump(value: object, folder: Path, protocol: int = 4) -> Path:
    (folder / "snapshot.pickle").write_bytes(pickle.dumps(value, protocol))
    return folder / "snapshot.pickle"
