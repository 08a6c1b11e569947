"""The report on a trace, as JSON values."""

from dataclasses import asdict, fields
from typing import Any

from inspector.analysis import allocations
from inspector.analysis.phases import PhaseTotals, phase_totals
from inspector.analysis.samples import peak_usage
from inspector.analysis.totals import main_space, peak_position, totals
from inspector.trace.state import state_json
from inspector.trace.trace import Trace


def _phase_json(row: PhaseTotals) -> dict[str, Any]:
    figures = {field.name: getattr(row, field.name) for field in fields(row)[1:]}
    return {"name": row.phase.name, **figures, "shapes": row.phase.shapes, "line": row.phase.line}


def report(trace: Trace) -> dict[str, Any]:
    info, space = trace.info, main_space(trace)
    at_peak = allocations.alive(trace, peak_position(trace, space), space)
    return {
        "title": info.title,
        "evidence": info.evidence.value,
        "complete": info.complete,
        "outcome": info.outcome.value,
        "cause": info.cause or None,
        "space": space,
        "spaces": {name: asdict(totals(trace, name)) for name in trace.curves},
        **asdict(totals(trace, space)),
        "peak_rss_bytes": peak_usage(trace, "host"),
        "event_count": trace.event_count,
        "phases": [_phase_json(row) for row in phase_totals(trace, space)],
        "owners": [state_json(state) for state in trace.owner_states()],
        "peak_by_site": [
            {
                "site": "unknown",
                "bytes": int(allocations.sizes(trace, at_peak).sum()),
                "count": len(at_peak),
            }
        ],
        "findings": [],
        "remarks": list(info.remarks),
        "workload": info.workload,
        "versions": info.versions,
    }
