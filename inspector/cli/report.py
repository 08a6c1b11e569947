"""`allocscope report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from inspector.cli.flags import AsJson
from inspector.cli.output import print_json, print_table, progress_bar, say
from inspector.units import format_bytes, plural

if TYPE_CHECKING:
    from inspector.trace.trace import Trace

File = Annotated[Path, typer.Argument(metavar="FILE", help="A snapshot file.")]
_MOST_ROWS = 12


def read(file: Path) -> "Trace":
    from inspector.trace.opening import open_trace

    with progress_bar(f"Opening {file.name}") as show:
        return open_trace(file, show)


def report(file: File, as_json: AsJson = False) -> None:
    """Summarise a snapshot file."""
    from inspector.analysis.report import report as report_of

    (print_json if as_json else print_report)(report_of(read(file)))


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


def print_report(data: dict[str, Any]) -> None:
    versions = ", ".join(f"{name} {version}" for name, version in data["versions"].items())
    say(f"{data['title']} · {data['evidence']} · {data['outcome']}", "bold")
    say(" · ".join(filter(None, (plural(data["event_count"], "event"), versions))), "dim")
    if data["cause"]:
        say(data["cause"], "yellow")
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
    if sites := data["peak_by_site"]:
        rows = [[s["site"], format_bytes(s["bytes"]), f"{s['count']:,}"] for s in sites[:10]]
        if rest := sites[10:]:
            size, count = (sum(site[key] for site in rest) for key in ("bytes", "count"))
            rows.append([f"… {len(rest):,} more", format_bytes(size), f"{count:,}"])
        print_table(f"Alive at the peak ({data['space']})", ["site", ">bytes", ">blocks"], rows)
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
