"""Whether a trace passes a project's checks."""

from inspector.analysis.findings import Severity, findings
from inspector.analysis.totals import main_space, totals
from inspector.errors import InputError
from inspector.trace.trace import Trace
from inspector.units import format_bytes


def failures(
    trace: Trace, max_peak: int | None, baseline: Trace | None, tolerance: float
) -> list[str]:
    """Each reason to fail, as a sentence. `tolerance` is a fraction."""
    found = [f"{f.kind}: {f.message}" for f in findings(trace) if f.severity == Severity.ERROR]
    if not trace.complete:
        found.append(f"The trace is incomplete, so it proves nothing. {trace.cause}")
    space = main_space(trace)
    peak = totals(trace, space).peak_live_bytes
    if max_peak is not None and peak > max_peak:
        found.append(
            f"The peak of {format_bytes(peak)} live on {space} is "
            f"{format_bytes(peak - max_peak)} over the limit of {format_bytes(max_peak)}."
        )
    if baseline is None:
        return found
    if space not in baseline.curves:
        raise InputError(f"The baseline has no {space}, only {', '.join(baseline.curves)}.")
    for space in sorted(trace.curves.keys() & baseline.curves.keys()):
        for name in ("peak_live_bytes", "peak_reserved_bytes"):
            now, before = (getattr(totals(each, space), name) for each in (trace, baseline))
            if now > before * (1 + tolerance):
                found.append(
                    f"{name.replace('_', ' ').capitalize()} on {space} grew from "
                    f"{format_bytes(before)} to {format_bytes(now)}, beyond {tolerance * 100:g}%."
                )
    return found
