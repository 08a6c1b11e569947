"""A small trace whose every figure can be worked out by hand. It lasts 20 ms."""

from inspector.trace.builder import TraceBuilder
from inspector.trace.columns import Events
from inspector.trace.info import Info
from inspector.trace.state import OwnerInfo
from inspector.trace.trace import Trace
from inspector.trace.vocabulary import DIRECT, Borrower, Evidence, Kind, Outcome, Status

MIB, MS = 1 << 20, 1_000_000


def known_trace(name: str = "pool") -> Trace:
    """On the host, one segment of 16 MiB holds at most 4 + 8 + 1 MiB. A device holds 2 MiB."""
    builder = TraceBuilder(Info("known", Evidence.SCRIPTED, Outcome.FINISHED))
    builder.owners += [OwnerInfo(1, name, pool="best-fit"), OwnerInfo(2, "card", space="device:0")]
    text, rows = builder.add_string, []

    def add(ms: int, kind: Kind, owner: int, ref: int = 0, size: int = 0, detail: int = 0) -> None:
        rows.append((ms * MS, kind, owner, 1, ref, size, detail))

    def allocate(ms: int, number: int, size: int, offset: int, site: str) -> None:
        add(ms, Kind.ALLOCATE, 1, number, size * MIB)
        add(ms, Kind.SITE, 1, text(site))
        add(ms, Kind.PLACE, 1, 1, offset * MIB)

    session, load, run = text("session"), text("load"), text("run 1")
    add(0, Kind.OWNER, 1, text(name))
    add(0, Kind.OWNER, 2, text("card"))
    add(1, Kind.LEASE_BEGIN, 1, session, 0, Borrower.SESSION)
    add(2, Kind.PHASE_BEGIN, 0, load)
    add(3, Kind.RESERVE, 1, 1, 16 * MIB)
    allocate(4, 0, 4, 0, "weights")
    add(5, Kind.PHASE_END, 0, load)
    add(6, Kind.PHASE_BEGIN, 0, run, 0, 1)
    allocate(7, 1, 8, 4, "scratch")
    allocate(9, 2, 1, 12, "output")
    add(11, Kind.FREE, 1, 1, 8 * MIB)
    add(12, Kind.ALLOCATE, 2, 3, 2 * MIB, DIRECT)
    add(13, Kind.REFUSE, 1, text("too much"), 64 * MIB, Status.OVER_BUDGET)
    add(14, Kind.FREE, 2, 3, 2 * MIB, DIRECT)
    add(15, Kind.PHASE_END, 0, run)
    add(16, Kind.DISPOSE, 1)
    add(18, Kind.FREE, 1, 2, MIB)
    add(18, Kind.FREE, 1, 0, 4 * MIB)
    add(19, Kind.LEASE_END, 1, session)
    add(19, Kind.UNRESERVE, 1, 1, 16 * MIB)
    add(20, Kind.RELEASE, 1)
    builder.append(Events.from_rows(rows))
    return builder.build()
