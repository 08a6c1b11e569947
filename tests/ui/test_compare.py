"""Two runs, and two moments of one."""

from PySide6.QtCore import Qt

from inspector.trace.vocabulary import Kind
from support.censuses import MIB, MS, CensusWriter
from support.known_trace import known_trace
from support.window import grouped_rows


def runs(sizes, ms_each, has_warm_up=False):
    """Each run holds one block of this many MiB while it lasts."""
    made = CensusWriter()
    owner = made.owner()
    named = [("warm-up", 1)] * has_warm_up + [(f"run {n}", s) for n, s in enumerate(sizes, 1)]
    for name, size in named:
        with made.phase(name, is_run=True):
            block = made.allocate(owner, size * MIB, "scratch")
            made.time += ms_each * MS
            made.free(block)
        made.time += MS
    return made.trace()


def test_runs_line_up_by_phase_however_long_each_took(user):
    user.show(runs([2, 8, 4], ms_each=5), "quick")
    user.show(runs([2, 6, 4], ms_each=900, has_warm_up=True), "slow")
    panel = user.view("Compare")
    assert panel.summary.text().startswith("From A to B: peak live −2.00 MiB (−25%)")
    overlay = panel.overlay
    assert overlay.area.width() > 600 and overlay.area.height() > 150
    overlay.grab()
    assert list(overlay.axes["bottom"].labels.values()) == ["warm-up", "run 1", "run 2", "run 3"]

    def colour(slot, size):
        return user.colour_at(overlay, overlay.x_of(slot + 0.5), overlay.y_of(size * MIB))

    first, second, both = (entry.colour for entry in overlay.legend.entries[:3])
    places = (0, 0.5), (2, 7.5), (2, 5.5), (3, 3.5)
    assert [colour(*place) for place in places] == [second, first, both, both]
    for key in (Qt.Key.Key_End, Qt.Key.Key_Left):
        user.key(overlay, key)
    assert overlay.readout.plain_text.startswith("run 2\nPeak live, A → B\t8.00 MiB → 6.00 MiB")
    assert grouped_rows(panel.table)["Peak live, by phase"] == [
        ["run 2", "8.00 MiB", "6.00 MiB", "−2.00 MiB"],
        ["warm-up", "–", "1.00 MiB", "+1.00 MiB"],
    ]


def test_like_runs_and_like_moments_are_said_to_have_no_difference(user):
    user.show(known_trace(), "first")
    user.show(known_trace(), "second")
    panel = user.view("Compare")
    assert panel.summary.text() == "From A to B: no difference."
    user.choose(panel.baseline, "Two moments: the selected range")
    user.settle()
    user.drag(user.window.work.memory.graph, 4.5 * MS, 6.5 * MS, Qt.KeyboardModifier.ShiftModifier)
    assert panel.summary.text().endswith(" ms: no difference.")


def test_runs_with_one_peak_differ_if_only_one_keeps_its_cache_between_runs(user):
    for keeps in (True, False):
        made = CensusWriter()
        owner = made.owner()
        for name in ("run 1", "release"):
            made.time += MS
            with made.phase(name):
                if name == "run 1":
                    made.add(Kind.RESERVE, owner, size=8 * MIB)
                if (name == "release") == keeps:
                    made.add(Kind.UNRESERVE, owner, size=8 * MIB)
        user.show(made.trace())
    summary = user.view("Compare").summary.text()
    assert summary == "From A to B: reserved (after run 1) −8.00 MiB (−100%)."
