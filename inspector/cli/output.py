"""Writing to the terminal. Names from models and users stay text: no markup, no escapes."""

import contextlib
import json
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def complain(message: str) -> None:
    print(f"allocscope: {plain(message)}", file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else 120
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "", style: str = "", indent: int = 0) -> None:
    out, margin = console(), " " * indent
    lines = textwrap.wrap(plain(text), out.width, initial_indent=margin, subsequent_indent=margin)
    out.print("\n".join(lines), style=style or None)


def print_table(title: str, headers: list[str], rows: Iterable[Iterable[object]]) -> None:
    """A header that starts with ">" heads figures."""
    from rich.table import Table

    table = Table(
        box=None,
        header_style="dim",
        padding=(0, 0, 0, 2),
        show_header=any(h.strip(">") for h in headers),
    )
    for header in headers:
        if header.startswith(">"):
            table.add_column(header[1:], justify="right", no_wrap=True)
        else:
            table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    say()
    say(title, "bold")
    console().print(table)


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[..., None]]:
    """Gives `show(fraction, text)`. The bar is drawn only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(plain(title), total=None)

        def show(fraction: float | None, text: str = "") -> None:
            total = None if fraction is None else 1
            bar.update(task, completed=fraction, total=total, description=plain(f"{title} {text}"))

        yield show
