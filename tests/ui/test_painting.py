"""The shortcuts that make the plots quick must not change a pixel."""

import numpy as np
import pyqtgraph as pg
import pytest
from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from inspector.trace.info import OwnerSnapshot
from inspector.ui.plots.filling import fill_band
from support.censuses import MS, server_trace

Key, Held = Qt.Key, Qt.KeyboardModifier


@pytest.mark.parametrize("run", [1, 20], ids=["ragged", "level"])
@pytest.mark.parametrize("has_floor", [False, True])
@pytest.mark.parametrize("scale", [1, 2])
def test_a_band_covers_each_column_from_its_top_to_its_bottom(qapp, run, has_floor, scale):
    top, bottom = np.random.default_rng(0).integers(0, 150, (2, 200 // run)).repeat(run, axis=1)
    bottom = np.array(130) if has_floor else bottom
    image = QImage(200, 150 * scale, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(scale)
    image.fill(QColor("black"))
    with QPainter(image) as painter:
        fill_band(painter, np.arange(201) / scale, top, bottom, QColor("white"))
    rows = np.arange(150).repeat(scale)[:, None]
    assert np.array_equal(
        pg.functions.ndarray_from_qimage(image)[..., 1] > 0, (rows >= top) & (rows < bottom)
    )


class Screen(QObject):
    """What a plot shows if only the parts that it asks Qt to paint are painted."""

    def __init__(self, plot):
        super().__init__(plot)
        self.plot, self.asked = plot, []
        self.image = self.fresh()
        plot.viewport().installEventFilter(self)

    def eventFilter(self, watched, event):
        if event.type() == QEvent.Type.Paint:
            self.asked.append(event.rect())
        return False

    def fresh(self):
        return self.plot.viewport().grab().toImage()

    def is_up_to_date(self):
        asked, fresh = list(self.asked), self.fresh()
        with QPainter(self.image) as painter:
            for box in asked:
                painter.drawImage(box, fresh, box)
        self.asked.clear()
        return self.image == fresh


def test_every_change_to_a_plot_reaches_the_screen(user):
    user.show(server_trace())
    work, document = user.window.work, user.document
    graph, bands = work.memory.graph, user.view("Lifetimes").plot
    screens = [Screen(plot) for plot in (graph, work.process, work.leases, bands)]
    actions = {
        "hover": lambda: user.move(graph, user.point_at(graph, 100 * MS)),
        "click": lambda: user.click_time(200 * MS),
        "range": lambda: user.drag(graph, 50 * MS, 150 * MS, Held.ShiftModifier),
        "zoom": lambda: user.key(graph, Key.Key_Z),
        "clear": lambda: user.key(graph, Key.Key_Escape),
        "hide": lambda: user.key(graph, Key.Key_1),
        "allocation": lambda: document.select_allocation(0),
        "snapshot": lambda: user.workspace.annotate(snapshots=(OwnerSnapshot("a", 90 * MS, 0),)),
    }
    for name, act in actions.items():
        act()
        user.settle()
        assert [s.plot.accessibleName() for s in screens if not s.is_up_to_date()] == [], name
