"""What each process of a program is, and its headline figures."""

from typing import Any

from inspector.analysis import allocations
from inspector.analysis.accounts import at_peak
from inspector.analysis.censuses import censuses
from inspector.analysis.memory_report import peak_and_end_json
from inspector.analysis.samples import peak_usage
from inspector.analysis.totals import main_space, totals
from inspector.trace.info import Process
from inspector.trace.trace import Trace
from inspector.trace.trace_set import TraceSet
from inspector.trace.vocabulary import Evidence, Kind


def label(trace: Trace) -> str:
    return trace.info.process.label if trace.info.process else trace.info.title


def peak_rss(whole: TraceSet, trace: Trace) -> int | None:
    """The highest that the process saw itself or that was measured from outside."""
    from_outside = int(whole.memory_of(trace)["rss"].max(initial=0))
    in_census = census.rss_bytes if (census := at_peak(trace)) else 0
    return max(peak_usage(trace, "host") or 0, in_census, from_outside) or None


def _peak_pss(whole: TraceSet, trace: Trace) -> int | None:
    from_outside = whole.memory_of(trace)["pss"].max(initial=0)
    return int(censuses(trace).pss.max(initial=from_outside)) or None


def peak_total_pss(whole: TraceSet) -> int | None:
    """A process's own census may have seen more than any measurement of all of them."""
    total = whole.peak_pss_bytes
    return total and max(total, *(_peak_pss(whole, trace) or 0 for trace in whole.traces))


def process_json(whole: TraceSet, trace: Trace) -> dict[str, Any]:
    """Live bytes are of the process's space with the highest peak."""
    process, space = trace.info.process or Process(0), main_space(trace)
    figures = totals(trace, space)
    return {
        "pid": trace.pid,
        "parent_pid": process.parent_pid if trace.info.process else None,
        "command": list(process.command),
        "is_forked": process.is_forked,
        "outcome": trace.info.outcome.value,
        "cause": trace.cause or None,
        "exit_status": process.exit_status,
        "space": space,
        "allocation_count": figures.allocation_count,
        "peak_live_bytes": figures.peak_live_bytes,
        "final_live_bytes": figures.final_live_bytes,
        "inherited_bytes": allocations.inherited_bytes(trace, space),
        "peak_rss_bytes": peak_rss(whole, trace),
        "peak_pss_bytes": _peak_pss(whole, trace),
        "heap": trace.info.heap and trace.info.heap.value,
        **peak_and_end_json(trace),
    }


def is_python(trace: Trace) -> bool:
    """Whether the recorded process runs Python."""
    info, begins = trace.info, trace.indices(Kind.PHASE_BEGIN)
    # Only the hooks in Python give a phase its source line.
    followers = trace.events.kind[begins[begins + 1 < trace.event_count] + 1]
    return (
        bool((followers == Kind.SITE).any())
        or info.evidence == Evidence.IMPORTED
        or not (info.process and info.process.command)
        or info.process.name.startswith("python")
        or any(not frame.module for frame in trace.site_table.frames)
    )
