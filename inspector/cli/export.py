"""`allocscope export`."""

from typing import Annotated

import typer

from inspector.cli.compare import MOMENT
from inspector.cli.output import progress_bar
from inspector.cli.record import Output
from inspector.cli.report import File, read


def export(
    file: File,
    output: Output,
    since: Annotated[str | None, typer.Option("--from", metavar="MOMENT", help=MOMENT)] = None,
    until: Annotated[
        str | None, typer.Option("--to", metavar="MOMENT", help="As for --from.")
    ] = None,
    strip_paths: Annotated[
        bool, typer.Option("--strip-paths", help="Leave folders out of file names.")
    ] = False,
) -> None:
    """Write .allocs, .csv, .parquet, .json, .trace.json, .png or .html, by the file's suffix."""
    from inspector import export as formats
    from inspector.analysis.compare import moment
    from inspector.cli.supervising import check_output

    is_picture = formats.format_of(output) == formats.PICTURE
    check_output(output, file)
    trace = read(file)
    positions = moment(trace, since or "start"), moment(trace, until or "end")
    trace = formats.prepared(trace, positions if since or until else None, strip_paths)
    if is_picture:
        from inspector.cli.window import prepare

        prepare(output)
        from inspector.ui.shell.exporting import draw_graphs_alone

        draw_graphs_alone(trace, output)
        return
    with progress_bar(f"Writing {output.name}") as show:
        formats.write(trace, output, show)
