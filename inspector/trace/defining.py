"""Adds the modules, frames and memory sites that a recording defines to a site table."""

from inspector.trace.info import Note
from inspector.trace.origins import native_origin, python_origin
from inspector.trace.site_table import Frame, Module, SiteTable


def _frame(modules: tuple[Module, ...], module: int, place: int, file: str, name: str) -> Frame:
    if not module:
        return Frame(file=file, line=place, function=name, origin=python_origin(file))
    return Frame(module, place, function=name, origin=native_origin(modules[module - 1].path, name))


def extended(table: SiteTable, note: Note) -> SiteTable:
    """Raises ValueError or IndexError if the note names something that is not defined."""
    modules = table.modules + note.modules
    longer = SiteTable(
        modules,
        table.frames + tuple(_frame(modules, *frame) for frame in note.frames),
        table.sites + note.memory_sites,
        table.models,
        tuple(dict.fromkeys(table.model_bytes + note.model_bytes)),
    )
    longer.check(len(table.frames), len(table.sites))
    return longer
