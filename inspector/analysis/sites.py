"""What made each allocation: a graph node, a Python stack, or failing those its phase."""

import threading
from dataclasses import dataclass

import numpy as np

from inspector.analysis import allocations
from inspector.analysis.phases import Phase, phases, phases_of
from inspector.trace.columns import Ints
from inspector.trace.trace import Trace, per_trace
from inspector.trace.vocabulary import Kind, Outcome

PATTERN = "memory pattern block"
_INHERITED = "inherited from the parent process"
_NONE, _IS_PATTERN = -1, -2  # in place of a span's row


@dataclass(frozen=True, slots=True)
class Site:
    path: tuple[str, ...]  # from the outside in: stack frames, then the parts of a node's name
    name: str
    op_type: str = ""
    node: str = ""


def _join_spans(trace: Trace, indices: Ints) -> Ints:
    """The row of the span around each event: on its own thread, or else on any of its owner's."""
    rows = np.full(len(indices), _NONE, np.int64)
    if not len(trace.spans):
        return rows
    events = trace.events
    keys = events.owner[indices].astype(np.int64) << 16 | events.thread[indices]
    for key in np.unique(keys).tolist():
        for thread in (key & 0xFFFF, None):
            asking = np.flatnonzero((keys == key) & (rows == _NONE))
            ordered, starts, ends = _spans_of(trace, key >> 16, thread)
            if len(ordered):
                times = events.time[indices[asking]]
                latest = np.searchsorted(starts, times, "right") - 1
                is_inside = (latest >= 0) & (times <= ends[latest])
                rows[asking[is_inside]] = ordered[latest[is_inside]]
    return rows


@per_trace
def _spans_of(trace: Trace, owner: int, thread: int | None) -> tuple[Ints, Ints, Ints]:
    spans = trace.spans
    rows = np.flatnonzero((spans["owner"] == owner) & (thread is None or spans["thread"] == thread))
    rows = rows[np.argsort(spans["start"][rows], kind="stable")]
    return rows, spans["start"][rows], spans["end"][rows]


def _own(trace: Trace, run: Phase, indices: Ints) -> Ints:
    events = trace.events
    is_own = (events.owner[indices] == run.owner) & (events.thread[indices] == run.thread)
    return np.compress(is_own, indices)


def run_allocations(trace: Trace, run: Phase) -> Ints:
    """The event indices of what a run allocated on its own thread and owner."""
    first, last = (allocations.born_before(trace, edge) for edge in (run.begin, run.end))
    return _own(trace, run, trace.born[first:last])


def _run_refusals(trace: Trace, run: Phase) -> Ints:
    indices = trace.indices(Kind.REFUSE, run.end)
    return _own(trace, run, indices[indices >= run.begin]) if len(indices) else indices


class _Runs:
    """ONNX Runtime's runs. It is profiled only at first, but like runs allocate in one order."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.first_of_shape: dict[tuple[int, str], Phase] = {}
        self._models: dict[tuple[object, ...], Ints] = {}  # by owner, count and perhaps shapes
        self._by_pattern: dict[tuple[int, bool], Ints] = {}  # by owner, and whether it has one
        for run in filter(self.covers, phases(trace)):
            if len(_run_refusals(trace, run)):
                continue
            self.first_of_shape.setdefault((run.owner, run.shapes), run)
            if self._is_profiled(run) and len(rows := self.requests(run)[1]):
                self._models.setdefault((run.owner, len(rows), run.shapes), rows)
                self._models.setdefault((run.owner, len(rows)), rows)
                self._by_pattern.setdefault((run.owner, _IS_PATTERN in rows), rows)

    def covers(self, phase: Phase) -> bool:
        is_owned = phase.is_run and phase.owner > 0
        return is_owned and self._trace.owners[phase.owner - 1].runtime == "onnxruntime"

    def _is_profiled(self, run: Phase) -> bool:
        starts = _spans_of(self._trace, run.owner, None)[1]
        return len(starts) > 0 and int(starts[-1]) >= self._trace.time_at(run.begin + 1)

    def requests(self, run: Phase) -> tuple[Ints, Ints]:
        """The event indices of a run's allocations and refusals, and their span rows."""
        indices, refused = run_allocations(self._trace, run), _run_refusals(self._trace, run)
        indices = np.union1d(indices, refused) if len(refused) else indices
        first = self.first_of_shape.get((run.owner, run.shapes), run)
        is_repeat = first.begin < run.begin
        if self._is_profiled(run):
            rows = _join_spans(self._trace, indices)
            has_pattern = len(rows) > 0 and rows[0] == _NONE  # it comes before the first node
        elif len(refused):
            return indices, self._cut_short(run, len(indices), is_repeat, refused[0] == indices[0])
        else:
            key = (run.owner, len(indices))
            model = self._models.get((*key, run.shapes), self._models.get(key))
            if model is not None and (is_repeat or _IS_PATTERN not in model):
                return indices, model
            rows = np.full(len(indices), _NONE, np.int64)
            has_pattern = 0 < len(indices) < len(run_allocations(self._trace, first))
        if has_pattern and is_repeat:
            rows[0] = _IS_PATTERN
        return indices, rows

    def _cut_short(self, run: Phase, count: int, is_repeat: bool, at_once: bool) -> Ints:
        """A refused run has made the start of a whole run's requests."""
        model = self._by_pattern.get((run.owner, False), np.zeros(0, np.int64))
        if is_repeat and (run.owner, True) in self._by_pattern:
            # Refused its pattern block, it goes on tensor by tensor.
            model = np.append(_IS_PATTERN, model) if at_once else self._by_pattern[run.owner, True]
        return np.append(model, np.full(count, _NONE))[:count]


class Attribution:
    """Numbers sites as it meets them. `sites` only grows."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._runs = _Runs(trace)
        self._numbers: dict[Site, int] = {}
        self._lock = threading.Lock()
        self.sites: list[Site] = []

    def first_like(self, run: Phase) -> Phase | None:
        return self._runs.first_of_shape.get((run.owner, run.shapes))

    def of_events(self, indices: Ints) -> Ints:
        """The site's number for each allocation or refusal."""
        trace, events = self._trace, self._trace.events
        if not len(indices):
            return np.zeros(0, np.int32)
        marks = allocations.follower(trace, indices, Kind.SITE)
        texts = np.where(marks >= 0, events.ref[marks], 0)
        rows, numbers = _join_spans(trace, indices), phases_of(trace, indices)
        self._infer(indices, numbers, rows)
        is_named = (texts != 0) | (rows != _NONE)
        # What is left is told apart by its owner and its kind of phase.
        kinds = np.where(is_named, 0, _phase_kinds(trace)[1][numbers])
        if trace.inherited_count:
            is_inherited = (events.kind[indices] == Kind.CARRIED) & (
                events.ref[indices] < trace.inherited_count
            )
            kinds = np.where(
                is_inherited & ~is_named, _phase_kinds(trace)[0].index(_INHERITED), kinds
            )
        owners = np.where(is_named, 0, events.owner[indices])
        keys: Ints = np.zeros(len(indices), np.int64)
        for column in (texts, rows + 2, kinds, owners):
            keys = _ranks(keys * (int(column.max()) + 1) + column)
        examples = np.empty(int(keys.max()) + 1, np.int64)
        examples[keys] = np.arange(len(keys))
        table = np.column_stack([column[examples] for column in (texts, rows, kinds, owners)])
        return np.array([self._number(self._site(*row)) for row in table.tolist()], np.int32)[keys]

    def _infer(self, indices: Ints, numbers: Ints, rows: Ints) -> None:
        if not self._runs.first_of_shape:
            return
        missing = np.flatnonzero((rows == _NONE) & (numbers >= 0))
        missing = missing[np.argsort(numbers[missing], kind="stable")]
        for group in np.split(missing, np.flatnonzero(np.diff(numbers[missing])) + 1):
            run = phases(self._trace)[numbers[group[0]]] if len(group) else None
            if run is None or not self._runs.covers(run):
                continue
            own, own_rows = self._runs.requests(run)
            if len(own):
                at = np.minimum(np.searchsorted(own, indices[group]), len(own) - 1)
                rows[group] = np.where(own[at] == indices[group], own_rows[at], _NONE)

    def _site(self, text: int, row: int, kind: int, owner: int) -> Site:
        trace = self._trace
        frames = tuple(trace.strings[text].split("\n")) if text else ()
        node = op_type = ""
        if row == _IS_PATTERN:
            node = op_type = PATTERN
        elif row != _NONE:
            node, op_type = (trace.strings[trace.spans[key][row]] for key in ("node", "op_type"))
        elif not frames:
            frames = (_unattributed(trace, _phase_kinds(trace)[0][kind], owner),)
        if node and len(frames) == 1 and ":" not in frames[0]:
            frames = ()  # a label, such as "session", says less than the node
        name = " › ".join(filter(None, (*frames[-3:], node)))
        return Site((*frames, *filter(None, node.split("/"))) or (name,), name, op_type, node)

    def _number(self, site: Site) -> int:
        with self._lock:
            if site not in self._numbers:
                self._numbers[site] = len(self.sites)
                self.sites.append(site)
            return self._numbers[site]


def _ranks(values: Ints) -> Ints:
    """Numbers the distinct values from 0, without a sort where they are few."""
    if values.max() > 4 * len(values) + 1024:
        return np.unique(values, return_inverse=True)[1]
    return (np.cumsum(np.bincount(values) > 0) - 1)[values]


@per_trace
def _phase_kinds(trace: Trace) -> tuple[list[str], Ints]:
    """Names without their numbers, and which each phase has. The last entry is for no phase."""
    kinds = {"": 0, _INHERITED: 1}
    numbers = [kinds.setdefault(phase.kind, len(kinds)) for phase in phases(trace)]
    return list(kinds), np.array([*numbers, 0], np.int64)


def _unattributed(trace: Trace, kind: str, owner: int) -> str:
    info = trace.owners[owner - 1]
    if kind == _INHERITED:
        return f"{info.name}, {_INHERITED}"
    if info.runtime == "numpy":
        return "NumPy arrays"
    if info.runtime == "onnxruntime" and kind == "create":
        return f"weights of {info.name}"
    if info.runtime == "onnxruntime" and kind == "run":
        is_pending = trace.info.outcome == Outcome.RUNNING
        return f"{info.name} (node {'pending' if is_pending else 'not recorded'})"
    return f"{info.name}, in {kind}" if kind else info.name


@per_trace
def attribution(trace: Trace) -> Attribution:
    return Attribution(trace)


def site_of(trace: Trace, index: int) -> Site:
    found = attribution(trace)
    number = int(found.of_events(np.array([index]))[0])
    return found.sites[number]


@per_trace
def all_sites(trace: Trace) -> Ints:
    """The site's number for every allocation."""
    found, step = attribution(trace), 1 << 20
    starts = range(0, max(len(trace.born), 1), step)
    return np.concatenate([found.of_events(trace.born[at : at + step]) for at in starts])
