"""The memory graph, the lease bars and the owner state, on a trace whose figures are known."""

import re

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication

from inspector.trace.info import OwnerSnapshot
from inspector.ui.common import theme
from support.known_trace import MIB, MS, known_trace
from support.window import grouped_rows

Key, Held = Qt.Key, Qt.KeyboardModifier


@pytest.fixture
def pane(user):
    user.show(known_trace())
    return user.window.work.memory


def about(*times):
    return pytest.approx(tuple(time * MS for time in times), abs=MS / 10)


def legend(pane):
    return [entry.text for entry in pane.graph.legend.entries[1:3]]


def layer_names(pane):
    return [entry.name for entry in pane.graph.legend.entries[4:]]


def state_groups(user):
    return grouped_rows(user.window.selection.owner_state.table)


def state(user):
    return {name: value for group in state_groups(user).values() for name, value in group}


def colour_at(user, time, size):
    graph = user.window.work.memory.graph
    return user.colour_at(graph, graph.x_of(time * MS), graph.y_of(size * MIB))


def turn_wheel(graph, point, steps):
    held = Qt.MouseButton.NoButton, Held.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    places = QPointF(point), QPointF(graph.mapToGlobal(point))
    event = QWheelEvent(*places, QPoint(), QPoint(0, 120 * steps), *held)
    QApplication.sendEvent(graph.viewport(), event)


def test_a_click_reads_that_moment_and_peak_goes_back(user, pane):
    user.click_time(5.5 * MS)
    assert legend(pane) == ["Live 4.00 MiB", "Reserved 16.0 MiB"]
    user.click(pane.peak)
    assert legend(pane) == ["Live 13.0 MiB", "Reserved 16.0 MiB"]
    assert user.document.cursor_time == 9 * MS
    assert "peak 13.0 MiB live · 16.0 MiB reserved" in user.window.status.summary.text()


def test_curves_are_filled_to_their_size_and_the_legend_hides_them(user, pane):
    live, reserved = (
        theme.mix(theme.current().live, 0.42),
        theme.mix(theme.current().reserved, 0.22),
    )
    assert colour_at(user, 5.5, 3) == live and colour_at(user, 5.5, 5) == reserved
    user.click(pane.graph, pane.graph.legend.box_of("Live").center().toPoint())
    assert colour_at(user, 5.5, 3) == reserved


def test_the_wheel_zooms_around_the_pointer_a_drag_pans_and_fit_shows_all(user, pane):
    graph, document = pane.graph, user.document
    point = user.point_at(graph, 10 * MS)
    turn_wheel(graph, point, 4)
    start, end = document.view
    assert end - start < 10 * MS and (graph.time_of(point.x()),) == about(10)
    user.drag(graph, 12 * MS, 10 * MS)
    assert document.view == about(start / MS + 2, end / MS + 2)
    assert user.window.work.leases.x_of(10 * MS) == graph.x_of(10 * MS)
    user.click(pane.fit)
    assert document.view == document.extent


def test_shift_drag_selects_a_double_click_zooms_to_it_and_escape_clears(user, pane):
    user.drag(pane.graph, 6.5 * MS, 10 * MS, Held.ShiftModifier)
    assert user.document.time_range == about(6.5, 10)
    assert user.view("Sizes").total.text() == "2 allocations, 9.00 MiB"
    user.double_click(pane.graph, user.point_at(pane.graph, 8 * MS))
    assert user.document.view == about(6.5, 10)
    user.key(pane.graph, Key.Key_Escape)
    assert user.window.work.sizes.total.text() == "3 allocations, 13.0 MiB"


def test_the_keyboard_moves_selects_and_zooms(user, pane):
    graph, document = pane.graph, user.document
    user.key(graph, Key.Key_Left, Held.ControlModifier)
    assert legend(pane)[0] == "Live 12.0 MiB"
    user.key(graph, Key.Key_Home)
    for _ in range(5):
        user.key(graph, Key.Key_Right, Held.ShiftModifier)
    assert document.time_range == about(0, 1)
    user.key(graph, Key.Key_Plus)
    assert (document.view[1] - document.view[0],) == about(10)
    user.key(graph, Key.Key_End)
    assert document.position == user.trace.event_count and document.view[1] >= 20 * MS


def test_the_pointer_gets_a_crosshair_in_every_track_and_the_values_under_it(user, pane):
    graph, leases = pane.graph, user.window.work.leases
    user.move(graph, user.point_at(graph, 8 * MS))
    when, *values = graph.readout.plain_text.split("\n")
    assert graph.readout.isVisible() and re.fullmatch(r"(7\.9|8\.0)\d ms, in run 1", when)
    assert values == ["Live\t12.0 MiB", "Reserved\t16.0 MiB"]
    assert all(line.isVisible() for line in (*graph.crosshair, leases.crosshair[0]))
    assert leases.crosshair[0].value() == pytest.approx(8, abs=0.1)
    user.move(graph, QPoint(2, 2))
    assert not graph.readout.isVisible() and not leases.crosshair[0].isVisible()


def test_the_readout_follows_a_graph_that_moves_under_the_pointer(user, pane):
    graph = pane.graph
    user.document.set_view(0, 4 * MS)
    user.move(graph, user.point_at(graph, 2 * MS))
    user.document.pan(6 * MS)
    assert graph.readout.plain_text.endswith("Live\t12.0 MiB\nReserved\t16.0 MiB")
    assert graph.crosshair[0].value() == pytest.approx(8, abs=0.1)


def test_a_range_that_ends_as_it_began_does_not_read_as_empty(user, pane):
    user.document.select_range((8 * MS, 8.1 * MS))
    label = pane.graph.describe_range(user.trace, *user.document.time_range)
    assert label.endswith("· live unchanged")


def test_the_y_axis_fits_what_is_in_view_and_times_gain_digits(user, pane):
    graph = pane.graph
    user.key(graph, Key.Key_2)  # hides the reserved curve
    assert 13 * MIB < graph.view_box.viewRange()[1][1] < 16 * MIB
    turn_wheel(graph, user.point_at(graph, 5.5 * MS), 30)
    low, high = graph.view_box.viewRange()[1]
    assert 3.9 * MIB < low < 4 * MIB < high < 4.1 * MIB
    graph.grab()
    for axis in graph.axes.values():
        assert len(set(axis.labels.values())) == len(axis.labels) > 1


@pytest.mark.parametrize("by_button", [False, True])
def test_a_box_zooms_both_axes_until_all_is_shown_again(user, pane, by_button):
    graph = pane.graph
    if by_button:
        user.click(pane.box_zoom)
    corners = (user.point_at(graph, t * MS, graph.y_of(s * MIB)) for t, s in ((6, 14), (12, 6)))
    user.drag_points(graph, *corners, Held.NoModifier if by_button else Held.ControlModifier)
    assert user.document.view == about(6, 12)
    assert graph.view_box.viewRange()[1] == pytest.approx([6 * MIB, 14 * MIB], abs=MIB / 4)
    user.key(graph, Key.Key_0)
    assert user.document.view == user.document.extent and graph.view_box.viewRange()[1][0] == 0


def test_the_cursor_and_the_range_are_dragged(user, pane):
    graph, document = pane.graph, user.document
    user.drag(graph, 9 * MS, 2.5 * MS)
    assert (document.cursor_time,) == about(2.5) and legend(pane)[0] == "Live 0 B"
    user.drag(graph, 5 * MS, 8 * MS, Held.ShiftModifier)
    user.drag(graph, 8 * MS, 10 * MS)
    assert document.time_range == about(5, 10)
    label = graph.describe_range(user.trace, *document.time_range)
    assert re.fullmatch(r"(4\.9|5\.0)\d ms · live \+9\.00 MiB", label)
    user.drag(graph, 7 * MS, 12.5 * MS)
    assert document.time_range == about(10.5, 15.5) and document.view == document.extent


def test_a_named_snapshot_is_marked_and_reached_by_a_click_or_a_key(user, pane):
    graph = pane.graph
    user.workspace.annotate(snapshots=(OwnerSnapshot("loaded", 5 * MS, 9),))
    (marker,) = (marker for marker in graph.markers if marker.text == "loaded")
    assert marker.point.x() == graph.x_of(5 * MS)
    user.click(graph, marker.box.center().toPoint())
    assert user.document.cursor_time == 5 * MS
    user.key(graph, Key.Key_Home)
    user.key(graph, Key.Key_Down)
    assert user.document.cursor_time == 5 * MS


def test_host_and_device_are_never_one_curve(user, pane):
    user.click_time(12.5 * MS)
    user.key(user.window.work.leases, Key.Key_Down)
    assert legend(pane)[0] == "Live 5.00 MiB"
    user.choose(pane.space, "device:0")
    user.settle()
    assert legend(pane) == ["Live 2.00 MiB", "Reserved 2.00 MiB"]
    assert user.window.selection.owner_state.owner.currentText() == "card"
    assert "peak 2.00 MiB live" in user.window.status.summary.text()


def test_stacking_puts_the_largest_site_lowest_and_names_the_layers(user, pane):
    user.choose(pane.stacking, "By site")
    user.settle()
    assert layer_names(pane) == ["scratch", "weights", "output", "the rest"]
    for number, size in enumerate((7, 11)):
        assert colour_at(user, 10, size) == theme.mix(theme.current().layer(number), 0.7)
    user.choose(pane.stacking, "By owner")
    user.settle()
    assert layer_names(pane) == ["pool", "the rest"]


def test_a_finding_in_the_list_or_the_graph_leads_to_the_refusal(user, pane):
    kinds = [finding.kind for finding in user.document.findings]
    user.click_row(user.view("Findings").list, kinds.index("allocation-failure"))
    assert (user.document.cursor_time, user.document.owner) == (13 * MS, 1)
    user.click(user.window.selection.details.back)
    user.settle()
    assert next(iter(state_groups(user))) == "Problems"
    assert state_groups(user)["Problems"] == [["Refused by policy", "• 1"]]
    user.click(pane.peak)
    marks = {marker.text: marker.point for marker in pane.graph.markers}
    user.click(pane.graph, marks["refused request"].toPoint())
    assert user.document.cursor_time == 13 * MS
    cross = QPointF(pane.graph.x_of(13 * MS), pane.graph.area.bottom() - 9)
    assert "Refused: too much" in pane.graph.describe(cross, user.trace)


def test_a_click_on_an_owner_says_what_keeps_it(user, pane):
    bars = user.window.work.leases
    user.click(bars, user.point_at(bars, 17 * MS, bars.row_box(0).center().y()))
    user.settle()
    assert user.document.owner == 1
    assert (
        "disposed, and its release waits for the session"
        in user.window.selection.owner_state.keeps.text()
    )
    assert "from 1.00 ms to 19.00 ms" in bars.describe(bars.row_box(1).center(), user.trace)


def test_only_fields_that_changed_between_two_cursors_are_marked(user):
    user.show(known_trace())
    user.click(user.window.work.memory.follow)
    user.settle()
    assert state(user)["Released"] == "yes"
    user.click_time(10 * MS)
    assert not [value for value in state(user).values() if "•" in value]
    user.click_time(11.5 * MS)
    marked = {name: value for name, value in state(user).items() if "•" in value}
    assert marked == {"Live": "• 5.00 MiB", "Live allocations": "• 2", "Frees": "• 1"}


def test_snapshots_are_named_revisited_compared_and_deleted(user, pane):
    snapshots, table = user.window.snapshots, user.window.snapshots.table
    user.window.docks.reveal("Snapshots")
    for time in (8, 11.5):
        user.click_time(time * MS)
        user.press("snapshot")
    user.settle()
    user.click_row(table, 0)
    assert legend(pane)[0] == "Live 12.0 MiB"
    user.key(table, Key.Key_F2)
    user.type(editor := table.viewport().focusWidget(), "busy")
    user.key(editor, Key.Key_Return)
    assert [row[::2] for row in table.rows()] == [["busy", "12.0 MiB"], ["Snapshot 2", "5.00 MiB"]]
    user.click_row(table, 1, Held.ControlModifier)
    user.click(snapshots.compare)
    user.settle()
    compare = user.window.work.compare
    assert compare.summary.text() == "From “busy” to “Snapshot 2”: live −7.00 MiB (−58%)."
    assert compare.table.headerItem().text(1) == "“busy”"
    assert compare.table.rows()[1:] == [
        ["New: 1 block", "–", "1.00 MiB", "+1.00 MiB"],
        ["Freed: 1 block", "8.00 MiB", "–", "−8.00 MiB"],
        ["Kept: 1 block", "4.00 MiB", "4.00 MiB", ""],
    ]
    user.click(snapshots.delete)
    assert not user.workspace.current.snapshots and snapshots.hint.isVisible()


def test_a_live_run_is_followed_held_and_snapshotted_on_a_timer(user):
    path = user.folder / "endless.toml"
    path.write_text('runtime="synthetic"\nruns=100000\nsettings={interval_ms=10, allocations=20}')
    user.window.files.open(str(path))
    user.until(lambda: user.trace and len(user.trace.born) > 40)
    pane, document, entry = user.window.work.memory, user.document, user.workspace.current
    assert pane.follow.isChecked()
    user.click(pane.follow)
    held = document.view
    user.until(lambda: user.trace.end_time > held[1])
    assert document.view == held
    user.click(pane.follow)
    end = user.trace.end_time
    user.until(lambda: user.trace.end_time > end)
    assert document.view[1] >= user.trace.end_time
    user.choose(user.window.snapshots.period, "Every ¼ s")
    user.until(lambda: len({snapshot.event_count for snapshot in entry.snapshots}) > 1)
    user.press("stop")
    user.wait()
    assert len(user.window.snapshots.table.rows()) == len(entry.snapshots)
