"""The node spans of a workload's first runs, from ONNX Runtime's own profile.

They show when each node computed. Allocations name their nodes without them, so a user's program is
never profiled: the profile costs about 560 bytes of heap for each node of each run.
"""

import json
import time
from pathlib import Path
from typing import Any

from inspector.engine import journal
from inspector.engine.owner import Owner

_SUFFIX = "_kernel_time"
_BATCH = 2000
_MOST_SPANS = 3000


class Profile:
    """Of a session that was created with profiling on."""

    def __init__(self, session: Any, owner: Owner) -> None:
        self._session, self._owner = session, owner
        self._time_zero = session.get_profiling_start_time_ns() - _clock_offset()
        self._count_before = owner.allocation_count
        self._runs_left: int | None = None

    def count_run(self) -> None:
        if self._runs_left is None:  # a first run makes about one allocation a node
            nodes = max(1, self._owner.allocation_count - self._count_before)
            self._runs_left = max(3, min(100, _MOST_SPANS // nodes))
        self._runs_left -= 1
        if self._runs_left == 0:
            self.finish()

    def finish(self) -> None:
        if self._session is None:
            return
        path, self._session = Path(self._session.end_profiling()), None
        spans = _read_spans(path, self._time_zero)
        path.unlink()
        for first in range(0, len(spans), _BATCH):
            journal.note(owner_id=self._owner.id, spans=spans[first : first + _BATCH])


def _clock_offset() -> int:
    """What to take from CLOCK_REALTIME to get the recording's time."""
    samples = [(journal.now(), time.time_ns(), journal.now()) for _ in range(5)]
    before, real, after = min(samples, key=lambda sample: sample[2] - sample[0])
    return real - (before + after) // 2


def _read_spans(path: Path, time_zero: int) -> list[tuple[int, int, int, str, str]]:
    spans = []
    with path.open("rb") as file:
        for line in file:  # one event a line: this keeps memory low, and survives a torn file
            try:
                event = json.loads(line.rstrip(b",\r\n"))
            except ValueError:
                continue
            if event["cat"] == "Node" and event["name"].endswith(_SUFFIX):
                # Both figures are rounded down to microseconds.
                start = max(0, time_zero + event["ts"] * 1000)
                end = start + (event["dur"] + 2) * 1000
                thread = journal.thread_number(event["tid"])
                node, op_type = (
                    event["name"].removesuffix(_SUFFIX),
                    event["args"].get("op_name", ""),
                )
                spans.append((start, end, thread, node, op_type))
    return spans
