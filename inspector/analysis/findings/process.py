"""Freed memory that stays in the process."""

from collections.abc import Iterator

from inspector.analysis.accounts import at_end
from inspector.analysis.findings.advice import advice
from inspector.analysis.findings.finding import MIB, Finding, Severity
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Account
from inspector.units import format_bytes

_LEAST_REPORTED_BYTES = 64 * MIB


def freed_heap(trace: Trace) -> Iterator[Finding]:
    memory = at_end(trace)
    kept = memory.accounts[Account.HEAP_FREED] if memory else 0
    if memory and kept >= max(_LEAST_REPORTED_BYTES, memory.rss_bytes // 4):
        summary = f"malloc keeps {format_bytes(kept)} of freed pages"
        message = (
            f"At the end, {summary}, out of an RSS of {format_bytes(memory.rss_bytes)}. "
            "The program no longer uses them, and later allocations can."
        )
        step = advice(trace, "trim-malloc")
        place = kept, memory.position, "host"
        # A workload ends by releasing all that it had, so there this is to be expected.
        severity = Severity.WARNING if trace.info.workload is None else Severity.INFO
        yield Finding("untracked", severity, message, step, *place, summary=summary)
