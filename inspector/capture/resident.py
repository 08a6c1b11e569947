"""Measures the RSS and PSS of a program's processes from outside."""

import contextlib
import time
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from inspector.system import proc
from inspector.trace import folder
from inspector.trace.columns import MEMORY, UNLISTED, Table

_LEAST_PAUSE_NS = 250_000_000
# The kernel visits every page for one measurement, and the process cannot map memory meanwhile.
# So a measurement is followed by a pause of many times its cost, which is shorter near a new peak.
_PAUSE_PER_COST, _PAUSE_PER_COST_WHILE_GROWING = 200, 20
_GROWTH = 1.02
_MOST_ROWS = 1 << 15


def thinned(rows: Table) -> Table:
    """Of the measurements in each stretch of time, the one with the highest total is kept."""
    times, moments = np.unique(rows["time"], return_inverse=True)
    totals = np.bincount(moments, rows["pss"])
    width = (times[-1] - times[0]) // max(1, len(times) // 2) + 1
    stretches = (times - times[0]) // width
    order = np.lexsort((-totals, stretches))
    chosen = order[np.unique(stretches[order], return_index=True)[1]]
    kept: Table = rows[np.isin(moments, [*chosen, len(times) - 1])]
    return kept


class ResidentSampler:
    def __init__(self, path: Path, origin_ns: int) -> None:
        self._path, self._origin_ns = path, origin_ns
        self.rows: Table = np.empty(0, MEMORY)
        self._measured_ns = self._cost_ns = self._highest_rss = 0
        self._measured_pids: Collection[int] = ()

    def measure_if_due(self, rss_by_pid: Mapping[int, int]) -> None:
        now, total = time.monotonic_ns(), sum(rss_by_pid.values())
        is_new = any(pid not in self._measured_pids for pid in rss_by_pid)
        if is_new or total > self._highest_rss * _GROWTH:
            pause = self._cost_ns * _PAUSE_PER_COST_WHILE_GROWING
        else:
            pause = max(_LEAST_PAUSE_NS, self._cost_ns * _PAUSE_PER_COST)
        if not rss_by_pid or now < self._measured_ns + pause:
            return
        cpu_before = time.thread_time_ns()
        found = ((pid, proc.rss_and_pss(pid)) for pid in rss_by_pid)
        rows = [(now - self._origin_ns, pid, *sizes) for pid, sizes in found if sizes]
        self._measured_ns, self._cost_ns = now, time.thread_time_ns() - cpu_before
        self._highest_rss, self._measured_pids = max(self._highest_rss, total), set(rss_by_pid)
        self._add(np.array(rows, MEMORY))

    def forget(self, pid: int) -> None:
        """Its measurements stay in the total, but a later process may reuse its pid."""
        self.rows["pid"][self.rows["pid"] == pid] = UNLISTED

    def _add(self, rows: Table) -> None:
        self.rows = np.concatenate([self.rows, rows])
        with contextlib.suppress(OSError):  # the copy on the disk serves only recovery
            if len(self.rows) <= _MOST_ROWS:
                folder.append_memory(self._path, rows)
            else:
                self.rows = thinned(self.rows)
                folder.write_memory(self._path, self.rows)
