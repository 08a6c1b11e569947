"""The titles and stacks of memory sites."""

from typing import NamedTuple

from inspector.trace.site_table import Frame, MemorySite, Origin, SiteTable
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import Account

NO_STACK = "no stack was recorded"


class Title(NamedTuple):
    """Sites with equal values are shown as one."""

    account: Account
    text: str
    file: str = ""  # the whole path, which tells files of the same name apart
    line: int = 0


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def _frame_text(table: SiteTable, frame: Frame, file: str) -> str:
    if file or not frame.module:
        return f"{file}:{frame.line} in {frame.function}"
    place = f"{file_name(table.modules[frame.module - 1].path)}+{frame.address:#x}"
    return f"{place} in {frame.function}" if frame.function else place


def stack(table: SiteTable, site: MemorySite) -> tuple[str, ...]:
    """Outermost first, and without plumbing unless there is nothing else."""
    frames = [table.frames[number - 1] for number in reversed(site.frames)]
    shown = [frame for frame in frames if frame.origin != Origin.PLUMBING] or frames
    return tuple(_frame_text(table, frame, frame.file) for frame in shown)


def _rank(frame: Frame) -> tuple[bool, bool, Origin]:
    return frame.origin == Origin.PLUMBING, frame.module != 0, frame.origin


def own_frame(table: SiteTable, site: MemorySite) -> Frame | None:
    """The innermost frame of the best kind: Python before native, the program before libraries."""
    return min((table.frames[number - 1] for number in site.frames), key=_rank, default=None)


def title(trace: Trace, site: MemorySite) -> Title:
    table = trace.site_table
    if site.account in (Account.RUNTIME_LIVE, Account.RUNTIME_CACHED):
        names = (owner.name for owner in trace.owners if owner.owner_id == site.owner_id)
        return Title(site.account, next(names, "an owner"))
    if site.account == Account.FILES:
        return Title(site.account, file_name(site.label), site.label)
    frame = own_frame(table, site)
    if frame is None:
        return Title(site.account, site.label or NO_STACK)
    if frame.function and not frame.file:  # all the calls in a function are one site
        module = file_name(table.modules[frame.module - 1].path) if frame.module else "Python"
        return Title(site.account, f"{frame.function} in {module}")
    text = _frame_text(table, frame, file_name(frame.file))
    return Title(site.account, text, frame.file, frame.line)
