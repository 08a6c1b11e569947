"""The report as one HTML page, with no script and nothing to fetch."""

import string
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from inspector.analysis.leases import lives
from inspector.analysis.phases import phases
from inspector.analysis.plot_data.envelope import column_edges, envelope
from inspector.analysis.report import report
from inspector.analysis.samples import usage_name
from inspector.export import Progress
from inspector.installation import RESOURCES
from inspector.system.files import write_text
from inspector.trace.trace import Trace
from inspector.units import format_bytes, format_time

_LEFT, _WIDTH, _TOP, _HEIGHT, _ROW = 70, 900, 22, 230, 20
_MOST_ROWS = 100


def _tag(name: str, text: object, kind: str = "") -> str:
    return f'<{name} class="{kind}">{escape(str(text))}</{name}>'


def _table(title: str, headers: list[str], rows: Iterable[Iterable[object]]) -> str:
    """A header that starts with ">" heads figures."""
    kinds, listed = ["n" if header.startswith(">") else "" for header in headers], list(rows)
    head = "".join(_tag("th", h.lstrip(">"), kind) for h, kind in zip(headers, kinds, strict=True))
    body = "".join(
        f"<tr>{''.join(_tag('td', cell, kind) for cell, kind in zip(row, kinds, strict=True))}</tr>"
        for row in listed[:_MOST_ROWS]
    )
    more = _tag("p", f"{len(listed) - _MOST_ROWS:,} more are left out.", "muted") * (
        len(listed) > _MOST_ROWS
    )
    return f"{_tag('h2', title)}<table><tr>{head}</tr>{body}</table>{more}" if listed else ""


def _x(trace: Trace, position: int) -> float:
    return _LEFT + _WIDTH * (trace.time_at(position) - trace.start_time) / max(
        trace.end_time - trace.start_time, 1
    )


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _bar(
    left: float, right: float, y: float, kind: str, name: str, always_named: bool = False
) -> str:
    box = f'x="{left:.1f}" y="{y}" width="{max(right - left - 1, 1):.1f}" height="{_ROW - 3}"'
    fits = 7 * len(name) < right - left
    at = left + 4 if fits or left < _WIDTH / 2 else left - 4
    text = _text(at, y + 13, name, "start" if at > left else "end") if fits or always_named else ""
    return f'<rect class="{kind}" {box}><title>{escape(name)}</title></rect>{text}'


def _svg(label: str, height: int, parts: Iterable[str]) -> str:
    box = f"0 0 {_LEFT + _WIDTH + 4} {height}"
    return f'<svg role="img" aria-label="{escape(label)}" viewBox="{box}">{"".join(parts)}</svg>'


def _graph(trace: Trace, space: str) -> str:
    curves = envelope(trace, space, column_edges(trace, trace.start_time, trace.end_time, _WIDTH))
    bands = {"usage": curves.usage, "reserved": curves.reserved, "live": curves.live}
    highs = {name: band[1] for name, band in bands.items() if band is not None}
    top, bottom = max(1024, *(int(high.max()) for high in highs.values())) * 1.05, _TOP + _HEIGHT
    parts = []
    for name, high in highs.items():
        y = np.round(bottom - high / top * _HEIGHT, 1)
        steps = "".join(f"H{_LEFT + at}V{y[at]}" for at in np.flatnonzero(np.diff(y, prepend=-1)))
        parts.append(
            f'<path class="{name}" d="M{_LEFT} {bottom}{steps}H{_LEFT + _WIDTH}V{bottom}Z"/>'
        )
    for size in range(0, int(top), 1 << int(top / 5).bit_length()):
        level = bottom - size / top * _HEIGHT
        parts.append(f'<path class="grid" d="M{_LEFT} {level:.0f}h{_WIDTH}"/>')
        parts.append(_text(_LEFT - 6, level + 4, format_bytes(size), "end"))
    spans = [
        (_x(trace, p.begin + 1), _x(trace, p.end), p.name) for p in phases(trace) if not p.depth
    ]
    parts += [
        _bar(left, right, 0, "phase", name) for left, right, name in spans if right - left > 2
    ]
    parts.append(_text(_LEFT, bottom + 16, format_time(trace.start_time)))
    parts.append(_text(_LEFT + _WIDTH, bottom + 16, format_time(trace.end_time), "end"))
    names = {"live": "live", "reserved": "reserved", "usage": usage_name(space)}
    legend = " ".join(_tag("span", names[name], f"key {name}") for name in reversed(highs))
    title = f"Memory on {space}"
    return f"{_tag('h2', title)}<p>{legend}</p>{_svg(title, bottom + 22, parts)}"


def _leases(trace: Trace) -> str:
    bars = []
    for life in lives(trace):
        bars.append(("owner", trace.owners[life.owner - 1].name, life.created, life.released))
        bars += [("lease", lease.label, lease.begin, lease.end) for lease in life.leases]
    parts = [
        _text(_LEFT - 6, row * _ROW + 13, kind, "end")
        + _bar(_x(trace, begin), _x(trace, end or trace.event_count), row * _ROW, kind, name, True)
        for row, (kind, name, begin, end) in enumerate(bars[:40])
    ]
    return _tag("h2", "Leases") + _svg("Leases", len(parts) * _ROW, parts) if parts else ""


def _sizes(row: dict[str, Any], *keys: str) -> list[str]:
    return [format_bytes(row[f"{key}_bytes"]) for key in keys]


def _site_rows(shares: list[dict[str, Any]], margin: str = "") -> Iterator[list[object]]:
    for share in shares:
        yield [margin + share["site"], format_bytes(share["bytes"]), f"{share['count']:,}"]
        yield from _site_rows(share.get("tensors", [])[:8], "↳ in place of ")


def _body(trace: Trace) -> Iterator[str]:
    data = report(trace)
    versions = ", ".join(f"{name} {version}" for name, version in data["versions"].items())
    yield f"<h1>{escape(data['title'])} {_tag('span', data['evidence'], 'evidence')}</h1>"
    yield _tag(
        "p", " · ".join(filter(None, (data["outcome"], versions, trace.info.machine))), "muted"
    )
    yield from (_tag("p", text, "note") for text in (data["cause"], trace.info.notes) if text)
    yield _tag("h2", "Findings") + _tag("p", "None.") * (not data["findings"])
    for finding in data["findings"]:
        heading = _tag(
            "strong",
            f"{finding['severity']} · {finding['kind']} · {format_bytes(finding['bytes'])}",
        )
        texts = _tag("p", finding["message"]) + _tag("p", f"Next: {finding['next_step']}", "muted")
        yield f'<div class="finding {finding["severity"]}">{heading}{texts}</div>'
    yield from (_graph(trace, space) for space in trace.curves if trace.event_count)
    yield _leases(trace)
    keys: tuple[str, ...] = ("peak_live", "final_live", "peak_reserved", "final_reserved")
    totals = (
        [name, f"{t['allocation_count']:,}", *_sizes(t, *keys)]
        for name, t in data["spaces"].items()
    )
    yield _table(
        "Totals", ["space", ">allocations", *(f">{k.replace('_', ' ')}" for k in keys)], totals
    )
    yield _table(
        "Alive at the peak", ["site", ">bytes", ">blocks"], _site_rows(data["peak_by_site"])
    )
    keys = ("peak_live", "end_live", "end_reserved")
    rows = (
        [p["name"], f"{p['allocation_count']:,}", *_sizes(p, *keys), p["shapes"]]
        for p in data["phases"]
    )
    yield _table(
        "Phases", ["phase", ">allocations", ">peak", ">live at end", ">reserved", "shapes"], rows
    )
    yield _table("Workload", ["key", "value"], (data["workload"] or {}).items())
    yield from (_tag("p", remark, "muted") for remark in data["remarks"])


def write(trace: Trace, path: Path, progress: Progress) -> None:
    page = string.Template((RESOURCES / "report.html").read_text(encoding="utf-8"))
    write_text(path, page.substitute(title=escape(trace.info.title), body="\n".join(_body(trace))))
