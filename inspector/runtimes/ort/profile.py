"""Node spans, from ONNX Runtime's own profile."""

import json
import os
import time
from pathlib import Path

from inspector.engine import journal

_SUFFIX = "_kernel_time"
_BATCH = 2000
# A profile takes about 560 bytes of the observed process's heap for each node of each run.
MOST_NODE_EVENTS = 12_000


def runs_to_profile(first_run_allocations: int) -> int:
    """A first run makes about one allocation a node. Later runs take their sites from like ones."""
    return max(3, min(100, MOST_NODE_EVENTS // max(1, first_run_allocations)))


def clock_offset() -> int:
    """What to take from CLOCK_REALTIME to get the recording's time."""
    samples = [(journal.now(), time.time_ns(), journal.now()) for _ in range(5)]
    before, real, after = min(samples, key=lambda sample: sample[2] - sample[0])
    return real - (before + after) // 2


def record_spans(path: Path, started_at: int, owner_id: int) -> None:
    """`started_at` is the profile's time zero on the recording's clock."""
    spans, process = [], os.getpid()
    with path.open("rb") as file:
        for line in file:  # one event a line: this keeps memory low, and survives a torn file
            try:
                event = json.loads(line.rstrip(b",\r\n"))
            except ValueError:
                continue
            # A forked child writes to the same file.
            if (
                event["cat"] == "Node"
                and event["pid"] == process
                and event["name"].endswith(_SUFFIX)
            ):
                # Both figures are rounded down to microseconds.
                start = max(0, started_at + event["ts"] * 1000)
                end = start + (event["dur"] + 2) * 1000
                thread, node = (
                    journal.thread_number(event["tid"]),
                    event["name"].removesuffix(_SUFFIX),
                )
                spans.append((start, end, thread, node, event["args"].get("op_name", "")))
    for first in range(0, len(spans), _BATCH):
        journal.note(owner_id=owner_id, spans=spans[first : first + _BATCH])
