"""The ranges of torch.profiler.record_function, as phases."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from inspector.trace.torch.contents import Annotation
from inspector.trace.torch.stacks import one_line

# Names that mark one step of a program's main loop, the most reliable first. Only these count as
# runs. Other annotations, such as layers, repeat inside a step, where growth is no leak.
_STEP_NAMES = (
    re.compile(r"ProfilerStep#\d+"),
    re.compile(
        r"(?i)\W*((train|training|eval)\W?_?)?(step|iter|iteration|batch|run|request)[\W\d_]*"
    ),
    re.compile(r"Optimizer\.step#.*"),
)


@dataclass(eq=False)
class Range:
    name: str
    device: int
    start_us: int | None  # None if it is older than the annotations that were kept
    end_us: int | None = None
    is_run: bool = False


def ranges_of(annotations: list[Annotation]) -> list[Range]:
    """Pairs each START with its END. The ranges are sorted by their starts."""
    found: list[Range] = []
    begun: dict[tuple[int, str], list[Range]] = defaultdict(list)
    for entry in annotations:
        name = one_line(entry.name) or "annotation"
        stack = begun[entry.device, name]
        if entry.time_us is None:
            continue
        if entry.stage == "START":
            stack.append(Range(name, entry.device, entry.time_us))
            found.append(stack[-1])
        elif entry.stage == "END" and stack:
            stack.pop().end_us = entry.time_us
        elif entry.stage == "END":
            found.append(Range(name, entry.device, None, entry.time_us))
    _mark_runs(found)
    older = [each for each in reversed(found) if each.start_us is None]
    return older + [each for each in found if each.start_us is not None]


def _mark_runs(ranges: list[Range]) -> None:
    def kind(each: Range) -> str:
        return re.sub(r"\d+", "", each.name)

    for pattern in _STEP_NAMES:
        if steps := [each for each in ranges if pattern.fullmatch(each.name)]:
            commonest = Counter(map(kind, steps)).most_common(1)[0][0]
            for each in steps:
                each.is_run = kind(each) == commonest
            return
