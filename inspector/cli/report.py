"""`allocscope report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from inspector.analysis import report_tables
from inspector.analysis.tables import Table
from inspector.cli.flags import AsJson
from inspector.cli.output import print_json, print_table, progress_bar, say
from inspector.errors import choose
from inspector.units import format_bytes, plural

if TYPE_CHECKING:
    from inspector.trace.trace import Trace

File = Annotated[Path, typer.Argument(metavar="FILE", help="A snapshot file.")]
_MOST_ROWS = 12
_MOST_SITES = 10
_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold cyan"}


def read(file: Path) -> "Trace":
    from inspector.trace.opening import open_trace

    with progress_bar(f"Opening {file.name}") as show:
        return open_trace(file, show)


def report(
    file: File,
    as_json: AsJson = False,
    at: Annotated[
        str | None, typer.Option(metavar="MOMENT", help="List what is alive then, not at the peak.")
    ] = None,
    by: Annotated[str, typer.Option(metavar="site|op-type|owner|phase")] = "site",
) -> None:
    """Summarise a snapshot file."""
    from inspector.analysis.compare import moment
    from inspector.analysis.report import report as report_of

    grouping, trace = choose("grouping", by, ("site", "op_type", "owner", "phase")), read(file)
    data = report_of(trace, None if at is None else moment(trace, at))
    print_json(data) if as_json else print_report(data, grouping, at or "the peak")


def _print_findings(findings: list[dict[str, Any]]) -> None:
    say()
    say("Findings", "bold")
    if not findings:
        say("None: no leak, refusal, misuse or large idle cache.", indent=2)
    for finding in findings:
        heading = f"{finding['severity']}: {finding['kind']}, {format_bytes(finding['bytes'])}"
        say(heading, _STYLES[finding["severity"]], indent=2)
        say(finding["message"], indent=4)
        say(f"Next: {finding['next_step']}", "dim", indent=4)


def _print_unless_empty(table: Table) -> None:
    if table.rows:
        print_table(table.title, table.columns, table.rows)


def print_report(data: dict[str, Any], by: str = "site", moment: str = "the peak") -> None:
    versions = ", ".join(f"{name} {version}" for name, version in data["versions"].items())
    say(f"{data['title']} · {data['evidence']} · {data['outcome']}", "bold")
    say(" · ".join(filter(None, (plural(data["event_count"], "event"), versions))), "dim")
    if data["cause"]:
        say(data["cause"], "yellow")
    if dropped := data["dropped_event_count"]:
        say(f"The {dropped:,} earlier events were dropped. The totals still count them.", "yellow")
    _print_findings(data["findings"])
    _print_unless_empty(report_tables.totals_table(data))
    if data["peak_rss_bytes"]:
        say(f"The process's RSS peaked at {format_bytes(data['peak_rss_bytes'])}.", indent=2)
    _print_unless_empty(report_tables.alive_table(data, _MOST_SITES, by, moment))
    for table in (report_tables.phases_table(data), report_tables.owners_table(data)):
        _print_unless_empty(report_tables.shortened(table, _MOST_ROWS))
    for remark in data["remarks"]:
        say()
        say(remark, "dim")
