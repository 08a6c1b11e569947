"""Resident memory over time as a stack of layers: a process's accounts, or all processes' PSS."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inspector.analysis.processes import label
from inspector.analysis.samples import usage
from inspector.trace.columns import Ints
from inspector.trace.curve import END, LIVE, RESERVED
from inspector.trace.trace import Trace, per_trace
from inspector.trace.trace_set import TraceSet

_MOST_PROCESSES = 8


@dataclass(frozen=True, eq=False)
class Stack:
    title: str
    measure: str  # what the layers add up to
    names: list[str]  # from the bottom up
    times: Ints  # of the measurements, each of which holds until the next
    levels: Ints  # by layer, then by measurement
    processes: tuple[int, ...] = ()  # for layers that are processes, their index among the traces
    end: float = np.inf  # when the process ended

    @cached_property
    def peaks(self) -> Ints:
        peaks: Ints = self.levels.max(axis=1, initial=0)
        return peaks

    @cached_property
    def totals(self) -> Ints:
        totals: Ints = self.levels.sum(axis=0)
        return totals

    def at(self, time: float) -> Ints:
        """The size of each layer. Before the first measurement and after the end, all are 0."""
        latest = int(np.searchsorted(self.times, int(time), "right")) - 1
        is_known = latest >= 0 and time <= self.end
        return self.levels[:, latest] if is_known else np.zeros(len(self.names), np.int64)

    def in_columns(self, start: float, end: float, count: int) -> Ints:
        """For each column of time, the measurement with the highest total, so no spike is lost."""
        edges = np.linspace(start, end, count + 1)
        latest = np.searchsorted(self.times, edges.astype(np.int64), "right") - 1
        is_known = (latest[1:] >= 0) & (edges[:-1] <= self.end)
        latest = np.maximum(latest, 0)
        first, size = int(latest[0]), int(latest[-1] - latest[0]) + 1
        # A key sorts by total, in KiB so that it cannot overflow, and ends in the index.
        keys = (self.totals[first : first + size] >> 10) * size + np.arange(size)
        highest = np.maximum(
            np.maximum.reduceat(keys, latest[:-1] - first), keys[latest[1:] - first]
        )
        levels: Ints = self.levels[:, first + highest % size] * is_known
        return levels


@per_trace
def _accounts(trace: Trace, space: str) -> tuple[Ints, dict[str, Ints]]:
    """The times of the samples, and the bytes of each account at them."""
    positions, used = usage(trace, space)
    reserved = np.minimum(trace.curves[space].measure(positions, positions)[:, RESERVED, END], used)
    live = np.minimum(trace.curves[space].measure(positions, positions)[:, LIVE, END], reserved)
    sizes = {"runtime-live": live, "runtime-cached": reserved - live, "unknown": used - reserved}
    return trace.events.time[positions - 1], sizes


def is_measured(traces: TraceSet, trace: Trace, space: str) -> bool:
    """Whether there is a stack to draw."""
    return len(usage(trace, space).values) > 0 or (space == "host" and len(traces.memory) > 0)


def account_stack(traces: TraceSet, trace: Trace, space: str) -> Stack:
    """What one process uses of a space. It has no times if that was never measured."""
    times, sizes = _accounts(trace, space)
    outside = traces.memory_of(trace)
    if space == "host" and not len(times):
        times, sizes = outside["time"], {"unknown": outside["rss"]}
    end = max([trace.end_time, *outside["time"][-1:].tolist()])
    title, measure = ("Process RSS", "RSS") if space == "host" else ("Device used", "used")
    levels = np.array(list(sizes.values()), np.int64)
    stack = Stack(
        title, measure, list(sizes), times, levels, end=end if len(traces.traces) > 1 else np.inf
    )
    _ = stack.peaks, stack.totals  # while this is still off the UI thread
    return stack


def process_stack(traces: TraceSet) -> Stack:
    """The largest processes, in the order in which they started, and then the sum of the rest."""
    times, total = traces.total_pss
    measured = [traces.memory_of(trace) for trace in traces.traces]
    peaks = np.array([rows["pss"].max(initial=0) for rows in measured])
    shown = sorted(np.argsort(-peaks, kind="stable")[:_MOST_PROCESSES].tolist())
    shown = [number for number in shown if peaks[number]]
    levels = np.zeros((len(shown), len(times)), np.int64)
    for level, number in zip(levels, shown, strict=True):
        level[np.searchsorted(times, measured[number]["time"])] = measured[number]["pss"]
    names = [label(traces.traces[number]) for number in shown]
    if (rest := total - levels.sum(axis=0)).any():
        names, levels = [*names, "other processes"], np.vstack((levels, rest))
    return Stack("Total PSS", "PSS", names, times, levels, tuple(shown))
