"""Live bytes over time, split among the largest owners or sites."""

from dataclasses import dataclass

import numpy as np

from inspector.analysis import allocations
from inspector.analysis.sites import all_sites, attribution
from inspector.analysis.totals import peak_position
from inspector.trace.columns import Ints
from inspector.trace.trace import Trace, per_trace

_MOST_LAYERS = 7


@dataclass(frozen=True)
class Layer:
    name: str
    positions: Ints  # where its level changes
    levels: Ints  # 0, and then the level after each change

    def at(self, positions: Ints) -> Ints:
        return self.levels[np.searchsorted(self.positions, positions, "right")]


@per_trace
def layers(trace: Trace, space: str, by: str) -> list[Layer]:
    """One layer for each "owner" or "site". Only the largest at the peak are kept, in order."""
    ids = np.arange(len(trace.born))[allocations.of_space(trace, space)]
    if not len(ids):
        return []
    if by == "owner":
        numbers, names = allocations.owners(trace, ids), ["", *(o.name for o in trace.owners)]
    else:
        numbers, names = all_sites(trace)[ids], [site.name for site in attribution(trace).sites]
    sizes, peak = allocations.sizes(trace, ids), peak_position(trace, space)
    born, died = trace.born[ids], trace.died[ids]
    at_peak = np.bincount(numbers, sizes * ((born < peak) & (died >= peak)))
    in_all = np.bincount(numbers, sizes)
    found = []
    for number in np.lexsort((-in_all, -at_peak))[:_MOST_LAYERS].tolist():
        own = np.flatnonzero(numbers == number)
        freed = own[died[own] < trace.event_count]
        indices = np.concatenate((born[own], died[freed])).astype(np.int64)
        order = np.argsort(indices, kind="stable")
        levels = np.cumsum(np.concatenate((sizes[own], -sizes[freed]))[order])
        if len(own):
            found.append(Layer(names[number], indices[order] + 1, np.append(0, levels)))
    return found
