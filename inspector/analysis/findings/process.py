"""Why RSS or the device shows more than the owners do."""

from collections.abc import Iterator

import numpy as np

from inspector.analysis.findings.finding import MIB, Finding, Severity, when
from inspector.analysis.samples import usage, usage_name
from inspector.analysis.untracked import FREED_HEAP, growth_by_phase, parts, untracked_at
from inspector.trace.trace import Trace
from inspector.units import format_bytes

_LEAST_REPORTED_BYTES = 16 * MIB


def _list_largest(sizes: dict[str, int], template: str) -> str:
    largest = sorted(sizes.items(), key=lambda entry: -entry[1])[:4]
    return "; ".join(template.format(name, format_bytes(n)) for name, n in largest if n >= MIB)


def untracked(trace: Trace) -> Iterator[Finding]:
    for space in trace.curves:
        positions = usage(trace, space).positions
        if not len(positions):
            continue
        positions = np.append(positions[:: len(positions) // 4096 + 1], positions[-1])
        sizes = untracked_at(trace, space, positions)
        at_end = parts(trace, space, int(positions[-1]))
        kept = at_end.get(FREED_HEAP, 0)
        is_malloc = kept >= max(2 * _LEAST_REPORTED_BYTES, (sizes[-1] - sizes[0]) // 3)
        if not is_malloc and sizes.max() - sizes[0] < _LEAST_REPORTED_BYTES:
            continue
        at = -1 if is_malloc else int(sizes.argmax())
        position, size = int(positions[at]), int(sizes[at])
        message = (
            f"{usage_name(space)} is {format_bytes(size)} above the owners' reserved bytes "
            f"{'at the end' if is_malloc else when(trace, position)}: "
            f"{_list_largest(parts(trace, space, position), '{1} {0}')}."
        )
        if by_phase := _list_largest(growth_by_phase(trace, space), "{1} in {0}"):
            message += f" It grew by {by_phase}."
        step = (
            "This memory is outside the runtime's allocator. Look at the model's weights, "
            "the inputs, libraries and the program's own data."
        )
        if is_malloc:
            message = (
                f"{format_bytes(kept)} are freed, but malloc keeps the pages: no leak. {message}"
            )
            step = "Call malloc_trim(0) after large frees, or set MALLOC_TRIM_THRESHOLD_."
        severity = Severity.WARNING if is_malloc else Severity.INFO
        yield Finding("untracked", severity, message, step, size, position, space)
