"""Drives a real window at 1920×1080, and prints its timings as JSON."""

import json
import math
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop, QSettings, QTimer

from inspector.analysis.plot_data.envelope import column_edges, envelope
from inspector.trace.vocabulary import Kind
from inspector.ui.shell.application import application, settle
from inspector.ui.shell.main_window import MainWindow
from inspector.workloads.sources import resolve

FRAMES = 200


def views(start, end):
    """Zooms from the whole trace to a ten-thousandth of it and back, panning all the while."""
    for frame in range(FRAMES):
        width = (end - start) * 10 ** (-4 * math.sin(math.pi * frame / FRAMES) ** 2)
        left = start + (end - start - width) * (0.5 + 0.5 * math.sin(frame / 7))
        yield left, left + width


def p95(frame, extent):
    times = []
    for view in views(*extent):
        started = time.perf_counter()
        frame(*view)
        times.append(time.perf_counter() - started)
    return 1000 * float(np.percentile(times, 95))


def peer(trace, levels):
    import pyqtgraph

    plot = pyqtgraph.PlotWidget()
    curve = plot.plot(trace.events.time.astype(float), levels.astype(float))
    curve.setDownsampling(auto=True, method="peak")
    curve.setClipToView(True)
    plot.resize(1400, 500)
    plot.show()

    def frame(start, end):
        plot.setXRange(start, end, padding=0)
        application().processEvents()

    return p95(frame, (trace.start_time, trace.end_time))


def pan(window, path, alone=""):
    window.files.open(path)
    settle(lambda: window.workspace.is_idle)
    document, graph, trace = window.document, window.work.memory.graph, window.document.trace

    def graph_frame(start, end):
        document.set_view(start, end)
        graph.repaint()

    def window_frame(start, end):
        document.set_view(start, end)
        application().processEvents()
        window.repaint()

    figures = {"graph": p95(graph_frame, document.extent)}
    window.work.open_view("Lifetimes")  # the one tab that follows the time axis
    settle(lambda: window.workspace.is_idle)
    figures["window"] = p95(window_frame, document.extent)
    settle(lambda: window.workspace.is_idle)
    figures["rss"] = (
        int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    )
    if not alone:
        kinds = trace.events.kind
        levels = np.cumsum(
            trace.events.size * ((kinds == Kind.ALLOCATE) * 1 - (kinds == Kind.FREE))
        )
        figures["lost"] = 0
        for view in list(views(*document.extent))[::10]:
            edges = column_edges(trace, *view, 1400)
            filled = np.flatnonzero(np.diff(edges))
            exact = np.maximum.reduceat(levels[: edges[-1]], edges[filled])
            figures["lost"] += int((envelope(trace, "host", edges).live[1][filled] < exact).sum())
        window.hide()
        figures["peer"] = peer(trace, levels)
    return figures


def live(window):
    settings = {
        "allocations": 7000,
        "interval_ms": 9,
        "sizes": "uniform",
        "largest": 4160,
        "live": 1024,
    }
    entry = window.run(resolve("synthetic", {"runs": 900, "threads": 1, "settings": settings}))
    behind, gaps, last, loop = [], [], [time.perf_counter()], QEventLoop()

    def beat():
        now, trace = time.perf_counter(), entry.trace
        if entry.follower is None:
            loop.quit()
        elif trace is not None and len(trace.born):
            gaps.append(now - last[0])
            if not len(trace.indices(Kind.RELEASE)):
                behind.append((time.time_ns() - trace.info.started_at_ns - trace.end_time) / 1e6)
        last[0] = time.perf_counter()

    timer = QTimer(interval=2)
    timer.timeout.connect(beat)
    timer.start()
    loop.exec()
    rate = entry.trace.event_count / (entry.trace.end_time / 1e9)
    return {"rate": rate, "behind": max(behind), "blocked": 1000 * max(gaps)}


if __name__ == "__main__":
    application()
    with tempfile.TemporaryDirectory() as folder:
        main = MainWindow(QSettings(f"{folder}/settings", QSettings.Format.IniFormat))
        main.resize(1920, 1080)
        main.show()
        main.show_page(is_work=True)
        settle(lambda: main.workspace.is_idle)
        try:
            print(json.dumps({"pan": pan, "live": live}[sys.argv[1]](main, *sys.argv[2:])))
        finally:
            main.workspace.close()
