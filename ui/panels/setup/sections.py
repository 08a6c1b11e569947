"""The fields that one runtime's workloads have, laid out from what the runtime declares."""

from PySide6.QtWidgets import QLayout, QWidget

from inspector.runtimes.protocol import POOLS, Runtime

from ...common.widgets import column, label, row
from . import fields
from .fields import Changed, Choice, Field, Form
from .modes import DEFAULT_MARK, ModeRows
from .shapes import ShapeFields

_POLICY = (
    ("budget", "Budget", "none", "Refuse a request that would take live bytes above this."),
    ("largest_request", "Largest request", "any", "Refuse any request above this size."),
    ("fail_at", "Refuse the Nth", "none", "Refuse the Nth request, to see how the runtime copes."),
)


class Sections(QWidget):
    """The API line and the session modes come first, so that a small screen shows them all."""

    def __init__(self, runtime: Runtime, changed: Changed) -> None:
        super().__init__()
        self._runtime, self._changed = runtime, changed
        self.fields: dict[str, Field] = {}  # by the workload's key
        self.settings = {n: fields.for_setting(s, changed) for n, s in runtime.settings.items()}
        self.modes, self.shapes = ModeRows(runtime, changed), ShapeFields(changed)
        self.inputs_form = self._inputs_form()
        layout = column(self._model_form())
        sections: list[tuple[str, list[QWidget | QLayout]]] = [
            ("Session modes", [*self.modes.own]),
            ("Inputs" if runtime.has_inputs else "Work", [self.shapes, self.inputs_form]),
            ("Allocator", [self._allocator_form()]),
            ("Settings", [self._settings_form()]),
            (f"Modes that {runtime.title} does not have", [*self.modes.missing]),
        ]
        for title, parts in sections:
            if parts:
                heading = row((label(title, "heading", wraps=True), 1))
                if parts == self.modes.own:
                    heading.addWidget(label(f"{DEFAULT_MARK} default", "muted", scale=0.9))
                layout.addSpacing(7)
                layout.addLayout(column(heading, *parts, spacing=3))
        self.setLayout(layout)

    def _add(self, form: Form, key: str, title: str, field: Field, hint: str) -> None:
        self.fields[key] = field
        form.add(title, field, hint)

    def _model_form(self) -> Form:
        form, runtime = Form(), self._runtime
        if runtime.models or runtime.suffixes:
            box = self.fields["model"] = Choice(runtime.models, self._changed)
            box.setEditable(bool(runtime.suffixes))
            kinds = " ".join(f"*{suffix}" for suffix in runtime.suffixes)
            browse = fields.browse_button(box, "model", f"Models ({kinds})") if kinds else None
            form.add_inline("Model", box, browse)
        if runtime.api_lines:
            lines = Choice(["default", *map(str, runtime.api_lines)], self._changed)
            lines.setToolTip(
                f"{runtime.title}'s major version, which sets its allocator interface."
            )
            self.fields["line"] = lines
            form.add_inline("API line", lines)
        return form

    def _inputs_form(self) -> Form:
        form, changed = Form(), self._changed
        if self._runtime.has_inputs:
            arrays = self.fields["inputs"] = fields.entry("generated", changed)
            browse = fields.browse_button(arrays, "input arrays", "Arrays (*.npz)")
            form.add("Input arrays", arrays, "An .npz file with an array for each input.", browse)
        runs, threads = fields.entry("3", changed), fields.entry("automatic", changed)
        self._add(form, "runs", "Inference runs", runs, "How many times the model is called.")
        self._add(form, "threads", "Threads", threads, "How many threads the runtime works on.")
        return form

    def _allocator_form(self) -> Form:
        form, runtime, changed = Form(), self._runtime, self._changed
        backends = Choice(["default", *runtime.backends], changed)
        self._add(form, "backend", "Backend", backends, "Where the allocator gets its memory.")
        if runtime.takes_pool:
            pools = Choice(["none", *POOLS], changed)
            self._add(form, "pool", "Pool", pools, "A cache that keeps freed blocks for reuse.")
        for key, title, when_empty, hint in _POLICY:
            self._add(form, key, title, fields.entry(when_empty, changed), hint)
        return form

    def _settings_form(self) -> Form:
        form = Form()
        for name, setting in self._runtime.settings.items():
            form.add(setting.label, self.settings[name], setting.help)
        return form
