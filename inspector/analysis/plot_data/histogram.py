"""How many allocations there are of each size."""

from dataclasses import dataclass

import numpy as np

from inspector.analysis import allocations
from inspector.trace.columns import Ints
from inspector.trace.trace import Trace


@dataclass(frozen=True)
class Bucket:
    least: int  # the bucket holds sizes from `least` to 2 * `least` - 1
    count: int
    bytes: int


def histogram(trace: Trace, ids: Ints) -> list[Bucket]:
    if not len(ids):
        return []
    sizes = allocations.sizes(trace, ids)
    powers = np.frexp(np.maximum(sizes, 1))[1] - 1
    counts, totals = np.bincount(powers), np.bincount(powers, sizes)
    used = range(int(powers.min()), len(counts))
    return [Bucket(1 << power, int(counts[power]), int(totals[power])) for power in used]
