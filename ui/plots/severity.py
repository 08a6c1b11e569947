"""How a finding is coloured and headed, in the graph and in the list alike."""

from PySide6.QtGui import QColor

from inspector.analysis.findings import Finding, Severity
from inspector.units import format_bytes

from ..common import theme


def colour_of(severity: Severity) -> QColor:
    colours = theme.current()
    return {Severity.ERROR: colours.error, Severity.WARNING: colours.warning}.get(
        severity, colours.accent
    )


def heading(finding: Finding) -> str:
    size = f" · {format_bytes(finding.bytes)}" if finding.bytes else ""
    return f"{finding.severity.title()} · {finding.kind}{size}"
