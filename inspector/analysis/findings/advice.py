"""Next steps in the user's own terms. Their words are in resources/advice.toml."""

import functools
import tomllib
from typing import Any

from inspector.installation import RESOURCES
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Evidence, Kind


@functools.cache
def _remedies() -> dict[str, Any]:
    return tomllib.loads((RESOURCES / "advice.toml").read_text(encoding="utf-8"))


def _audience(trace: Trace) -> str:
    info = trace.info
    if info.workload is not None:
        return "window"
    # Only the hooks in Python give a phase its source line.
    begins = trace.indices(Kind.PHASE_BEGIN)
    has_lines = bool(
        (trace.events.kind[begins[begins + 1 < trace.event_count] + 1] == Kind.SITE).any()
    )
    is_python = (
        has_lines
        or info.evidence == Evidence.IMPORTED
        or not (info.process and info.process.command)
        or info.process.name.startswith("python")
        or any(not frame.module for frame in trace.site_table.frames)
    )
    return "python" if is_python else "c"


def advice(trace: Trace, remedy: str, owner: int = 0, **values: str) -> str:
    """The remedy for an owner's runtime, or "" if it has no such remedy."""
    info = trace.owners[owner - 1] if owner else None
    tables = _remedies()
    texts = tables.get(info.runtime if info else "", {}).get(remedy) or tables["any"].get(
        remedy, {}
    )
    device = info.space.partition(":")[2] if info else ""
    text: str = texts.get(_audience(trace), texts.get("all", ""))
    return text.format(arena=f"gpu:{device}" if device else "cpu:0", **values)
