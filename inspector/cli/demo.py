"""`allocscope demo`."""

from pathlib import Path
from typing import Annotated

import typer

from inspector.errors import InputError
from inspector.text import plain


def demo(
    name: Annotated[str | None, typer.Argument(help="A walkthrough's name, or its file.")] = None,
    screenshot: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Play it to its end, and render the window.")
    ] = None,
) -> int:
    """List the guided walkthroughs, or start one."""
    from inspector.cli.window import prepare
    from inspector.learn import walkthroughs

    if name is None:
        if screenshot is not None:
            raise InputError(f"Name a walkthrough to render: {', '.join(walkthroughs.files())}.")
        for each in walkthroughs.files():
            print(f"{each:<14} {plain(walkthroughs.load(each).walkthrough.title)}")
        return 0
    walkthroughs.load(name).require()
    prepare(screenshot)
    from inspector.ui.shell.application import demonstrate

    return int(demonstrate(name, screenshot))
