"""`allocscope report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from inspector.cli.flags import AsJson
from inspector.cli.output import print_json, print_table, progress_bar, say
from inspector.errors import choose
from inspector.units import format_bytes, plural

if TYPE_CHECKING:
    from inspector.trace.trace import Trace

File = Annotated[Path, typer.Argument(metavar="FILE", help="A snapshot file.")]
_MOST_ROWS = 12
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


def _elided(rows: list[list[Any]]) -> list[list[Any]]:
    if len(rows) <= _MOST_ROWS + 1:
        return rows
    return [*rows[: _MOST_ROWS - 3], [f"… {len(rows) - _MOST_ROWS:,} more"], *rows[-3:]]


def _sizes(row: dict[str, Any], *keys: str) -> list[str]:
    return [format_bytes(row[f"{key}_bytes"]) for key in keys]


def _owner_status(owner: dict[str, Any]) -> str:
    if owner["is_released"]:
        return "released"
    leases = plural(owner["lease_count"], "lease")
    return f"disposed, waits for {leases}" if owner["dispose_requested"] else f"open, {leases}"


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


def _share_rows(
    shares: list[dict[str, Any]], key: str, most: int, margin: str = ""
) -> list[list[str]]:
    rows = []
    for share in shares[:most]:
        rows.append([margin + share[key], format_bytes(share["bytes"]), f"{share['count']:,}"])
        if tensors := share.get("tensors"):
            rows.append(["  in place of these, at the peak of that shape's first run:"])
            rows += _share_rows(tensors, "site", 5, "    ")
    if rest := shares[most:]:
        size, count = (sum(share[name] for share in rest) for name in ("bytes", "count"))
        rows.append([f"{margin}… {len(rest):,} more", format_bytes(size), f"{count:,}"])
    return rows


def print_report(data: dict[str, Any], by: str = "site", moment: str = "the peak") -> None:
    versions = ", ".join(f"{name} {version}" for name, version in data["versions"].items())
    say(f"{data['title']} · {data['evidence']} · {data['outcome']}", "bold")
    say(" · ".join(filter(None, (plural(data["event_count"], "event"), versions))), "dim")
    if data["cause"]:
        say(data["cause"], "yellow")
    if dropped := data["dropped_event_count"]:
        say(f"The {dropped:,} earlier events were dropped. The totals still count them.", "yellow")
    _print_findings(data["findings"])
    keys: tuple[str, ...] = ("peak_live", "final_live", "peak_reserved", "final_reserved")
    print_table(
        "Totals",
        ["space", ">allocations", *(">" + key.replace("_", " ") for key in keys)],
        (
            [name, f"{t['allocation_count']:,}", *_sizes(t, *keys)]
            for name, t in data["spaces"].items()
        ),
    )
    if data["peak_rss_bytes"]:
        say(f"The process's RSS peaked at {format_bytes(data['peak_rss_bytes'])}.", indent=2)
    if rows := _share_rows(data[f"peak_by_{by}"], by, 10):
        headers = [by.replace("_", " "), ">bytes", ">blocks"]
        print_table(f"Alive at {moment} ({data['space']})", headers, rows)
    keys = ("start_live", "peak_live", "end_live", "end_reserved")
    if rows := [
        [p["name"], f"{p['allocation_count']:,}", *_sizes(p, *keys), p["shapes"]]
        for p in data["phases"]
    ]:
        headers = [">allocations", ">live at start", ">peak", ">at end", ">reserved", "shapes"]
        print_table("Phases", ["phase", *headers], _elided(rows))
    keys = ("peak_live_allocation", "live_allocation")
    if rows := [
        [o["name"], o["backend"], *_sizes(o, *keys), _owner_status(o)] for o in data["owners"]
    ]:
        print_table("Owners", ["owner", "backend", ">peak", ">live", "state"], _elided(rows))
    for remark in data["remarks"]:
        say()
        say(remark, "dim")
