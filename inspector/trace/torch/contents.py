"""Validates a PyTorch snapshot, and gives the layouts of all PyTorch versions one form."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, convert

from inspector.units import MOST_BYTES

T = TypeVar("T")
MOST_DEVICES = 1000
Size = Annotated[int, Meta(ge=0, le=MOST_BYTES)]
DeviceNumber = Annotated[int, Meta(ge=0, lt=MOST_DEVICES)]
Microseconds = Annotated[int, Meta(ge=-(2**62), le=2**62)]


class EntryLimit:
    """Limits how many entries are read from a file, in proportion to its size.

    A pickle can refer to one list any number of times, so a small file can stand for billions of
    entries. Without such repeats, each entry takes at least two of its bytes.
    """

    def __init__(self, file_bytes: int) -> None:
        self._entries = file_bytes // 2

    def entries(self, value: object, kind: type[T], what: str) -> list[T]:
        """Converts a list's entries to `kind`, and counts them against the limit."""
        if not isinstance(value, list):
            raise ValueError(f"its {what} are not a list")
        self._entries -= len(value)
        if self._entries < 0:
            raise ValueError("it repeats its own parts to hold more entries than its size allows")
        try:
            return convert(value, list[kind])  # type: ignore[valid-type]
        except ValueError as error:
            raise ValueError(f"in its {what}, {error}") from None


class Event(Struct, gc=False):
    action: str
    addr: int | None = None
    size: Size | None = None
    stream: int = 0
    time_us: Microseconds | None = None
    device_free: int | None = None
    frames: Any = None


class Annotation(Struct, gc=False):
    name: str = ""
    stage: str = ""
    device: int = 0
    time_us: Microseconds | None = None


class _History(Struct):
    real_size: Size | None = None
    frames: Any = None


class _Block(Struct):
    size: Size
    state: Literal["active_allocated", "active_pending_free", "active_awaiting_free", "inactive"]
    requested_size: Size | None = None
    address: int | None = None
    frames: Any = None
    history: Any = None  # PyTorch 2.0 keeps the frames here


class Segment(Struct):
    address: int
    total_size: Size
    blocks: Any
    device: DeviceNumber = 0
    stream: int = 0
    is_expandable: bool = False


@dataclass(frozen=True, slots=True)
class Block:
    size: int  # as requested
    stream: int
    frames: object = None


@dataclass
class Device:
    """One device's events, and its state after the last of them."""

    events: list[Event] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    blocks: dict[int, Block] = field(default_factory=dict)  # the live ones, by address
    # The addresses of live blocks that were freed, but that another stream still uses.
    pending_frees: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Contents:
    devices: dict[int, Device]
    annotations: list[Annotation]
    has_host_memory: bool
    frees_on_request: bool  # its history has no free_completed, so free_requested ends a block


FREES = ("free_completed", "free")
RESERVES = ("segment_alloc", "segment_map")
UNRESERVES = ("segment_free", "segment_unmap")
_NEED_ADDRESS = frozenset(("alloc", *FREES, *RESERVES, *UNRESERVES))


def _add_segment(device: Device, segment: Segment, limit: EntryLimit) -> None:
    device.segments.append(segment)
    address = segment.address
    for block in limit.entries(segment.blocks, _Block, "blocks"):
        if block.address not in (None, address) or address in device.blocks:
            raise ValueError("its blocks overlap or leave gaps")
        if block.state != "inactive":
            history = [*limit.entries(block.history or [], _History, "blocks"), _History()][0]
            sizes = (block.requested_size, history.real_size, block.size)
            size = next(size for size in sizes if size is not None)
            if size > block.size:
                raise ValueError("a block is smaller than its request")
            device.blocks[address] = Block(size, segment.stream, block.frames or history.frames)
            if block.state != "active_allocated":
                device.pending_frees.add(address)
        address += block.size
    if address != segment.address + segment.total_size:
        raise ValueError("a segment's blocks do not add up to its size")


def _free_on_request(device: Device) -> bool:
    """Turns requests to free into frees, in a history that has no frees. True if there were any.

    PyTorch writes such a history when `skip_actions` names free_completed. A block that is still
    waiting for another stream at the end stays live, as it is in the final state.
    """
    if any(event.action in FREES for event in device.events):
        return False
    pending, has_changed = set(device.pending_frees), False
    for event in reversed(device.events):
        if event.addr is None or event.action not in ("alloc", "free_requested"):
            continue
        if event.addr in pending:
            pending.remove(event.addr)  # earlier events at this address are of other blocks
        elif event.action == "free_requested":
            event.action, has_changed = "free_completed", True
    return has_changed


def contents_of(value: object, limit: EntryLimit) -> Contents:
    if isinstance(value, list):  # from torch.cuda.memory_snapshot()
        value = {"segments": value}
    if not isinstance(value, dict) or "segments" not in value:
        raise ValueError("it has no segments")
    devices: dict[int, Device] = defaultdict(Device)
    for segment in limit.entries(value["segments"], Segment, "segments"):
        _add_segment(devices[segment.device], segment, limit)
    traces = limit.entries(value.get("device_traces", []), object, "traces")
    if len(traces) > MOST_DEVICES:
        raise ValueError(f"it is beyond the limit of {MOST_DEVICES:,} devices")
    frees_on_request = False
    for number, entries in enumerate(traces):
        if events := limit.entries(entries, Event, "events"):
            devices[number].events = events
            frees_on_request |= _free_on_request(devices[number])
            if any(e.action in _NEED_ADDRESS and None in (e.addr, e.size) for e in events):
                raise ValueError("an event lacks its address or size")
    return Contents(
        dict(sorted(devices.items())),
        limit.entries(value.get("external_annotations", []), Annotation, "annotations"),
        bool(value.get("host_segments")),
        frees_on_request,
    )
