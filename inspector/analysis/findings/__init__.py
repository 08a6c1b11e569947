"""Findings: what is wrong in a trace, or worth knowing about it.

A rule is a function from a trace to its findings. To add one, write it in this package and list
it in `_RULES`.
"""

from inspector.analysis.findings import leaks, lifecycle, pools, process
from inspector.analysis.findings.finding import Finding, Severity
from inspector.trace.trace import Trace, per_trace

__all__ = ["Finding", "Severity", "findings"]

_MOST_OF_A_KIND = 5
_RULES = (
    lifecycle.refusals,
    leaks.growing,
    leaks.leftovers,
    leaks.survivors,
    pools.idle_bytes,
    pools.growth,
    process.untracked,
    lifecycle.deferred_disposes,
)


@per_trace
def findings(trace: Trace) -> list[Finding]:
    """Sorted by severity and then by size, with only the largest few of each kind."""
    found = [finding for rule in _RULES for finding in rule(trace)]
    found.sort(key=lambda finding: (list(Severity).index(finding.severity), -finding.bytes))
    by_kind: dict[str, list[Finding]] = {}
    for finding in found:
        by_kind.setdefault(finding.kind, []).append(finding)
    return [f for f in found if f in by_kind[f.kind][:_MOST_OF_A_KIND]]
