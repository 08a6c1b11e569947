"""The form for a workload, checked as the user types."""

import contextlib
from concurrent.futures import Future
from pathlib import Path

import msgspec
from PySide6.QtCore import QTimer
from PySide6.QtGui import QGuiApplication, QShowEvent
from PySide6.QtWidgets import QToolButton, QWidget

from inspector.errors import InputError
from inspector.runtimes import RUNTIMES
from inspector.runtimes.feeds import check_shapes, symbols
from inspector.runtimes.modes import GROUPS
from inspector.runtimes.protocol import POOLS, ModelInput, Runtime
from inspector.workloads import writing
from inspector.workloads.launching import read_inputs
from inspector.workloads.parsing import Values, normalise, parse
from inspector.workloads.sources import resolve
from inspector.workloads.workload import Workload

from ...common import dialogs
from ...common.widgets import button, column, holding, label, restyle, row, scrolling, tip
from ...state.workspace import Workspace
from . import fields
from .fields import Choice, Field, Form, ModeChoice, entry

_DEFAULT = "default"
_STEPS_HINT = "A list, such as 32,64,128, steps through the runs."


class SetupPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._is_filling = False
        self._inputs: dict[tuple[str, str], list[ModelInput] | str] = {}  # or why they are unknown
        self._subject = ("", "")  # the runtime and model whose inputs the form shows
        self._pause = QTimer(self, singleShot=True, interval=300)
        self._pause.timeout.connect(self._read_model)
        self.runtime_box = Choice([runtime.title for runtime in RUNTIMES.values()], self._switch)
        self.fields: dict[str, Field] = {}
        self.shape_fields: dict[tuple[str, str], Field] = {}
        self.setting_fields: dict[str, Field] = {}
        self.modes: dict[str, ModeChoice] = {}
        top = Form()
        top.add("Runtime", self.runtime_box)
        self._body = holding(column())
        self._page = column(top, self._body, None, margin=8, spacing=4)
        self.problem = label(role="error", wraps=True)
        self.problem.setAccessibleName("Problem")
        self.load_button = button("Load…", self._choose_file, "Load a workload file.")
        self.save_button = button("Save…", self._save, "Save as a TOML workload file.")
        self.copy_button = button("Copy command", self._copy, "Copy as a command line.")
        buttons = row(self.load_button, self.save_button, self.copy_button, spacing=4)
        self.setLayout(
            column((scrolling(self._page), 1), column(self.problem, buttons, margin=8, spacing=4))
        )
        self.load(resolve("transformer"))

    @property
    def runtime(self) -> Runtime:
        return list(RUNTIMES.values())[self.runtime_box.currentIndex()]

    def _browse(self, key: str, kinds: str) -> QToolButton:
        def choose() -> None:
            if path := dialogs.choose_to_open(self, f"Choose the {key}", kinds):
                fields.write(self.fields[key], str(path))

        browse = QToolButton()
        browse.setText("…")
        browse.setAccessibleName(f"Choose the {key}")
        browse.clicked.connect(choose)
        return browse

    def _add(self, form: Form, key: str, title: str, field: Field, hint: str) -> None:
        self.fields[key] = field
        form.add(title, field, hint)

    def _allocator_form(self) -> Form:
        form, runtime, changed = Form(), self.runtime, self._on_edit
        if runtime.api_lines:
            lines = Choice([_DEFAULT, *map(str, runtime.api_lines)], changed)
            self._add(form, "line", "API line", lines, "The version of the allocator interface.")
        backends = Choice([_DEFAULT, *runtime.backends], changed)
        self._add(
            form,
            "backend",
            "Backend",
            backends,
            "Where bytes come from. The first choice is the default.",
        )
        if runtime.takes_pool:
            pools = Choice(["none", *POOLS], changed)
            self._add(form, "pool", "Pool", pools, "A cache over the backend.")
        return form

    def _model_form(self) -> Form:
        form, runtime = Form(), self.runtime
        if runtime.models or runtime.suffixes:
            box = self.fields["model"] = Choice(runtime.models, self._on_edit)
            box.setEditable(bool(runtime.suffixes))
            kinds = " ".join(f"*{suffix}" for suffix in runtime.suffixes)
            form.add_wide(
                "Model", box, self._browse("model", f"Models ({kinds})") if kinds else None
            )
        return form

    def _runs_form(self) -> Form:
        form, changed = Form(), self._on_edit
        if self.runtime.has_inputs:
            arrays = self.fields["inputs"] = entry("generated", changed)
            form.add(
                "Input arrays", arrays, "An .npz file.", self._browse("inputs", "Arrays (*.npz)")
            )
        self._add(form, "runs", "Runs", entry("3", changed), "How many times the model runs.")
        self._add(form, "threads", "Threads", entry("automatic", changed), "")
        return form

    def _policy_form(self) -> Form:
        form = Form()
        for key, title, empty, hint in (
            ("budget", "Budget", "none", "The most live bytes, such as 256MiB."),
            ("largest_request", "Largest request", "any", "Refuse any request above this size."),
            ("fail_at", "Fail request", "none", "Refuse the Nth request."),
        ):
            self._add(form, key, title, entry(empty, self._on_edit), hint)
        return form

    def _build(self) -> None:
        runtime, changed = self.runtime, self._on_edit
        self.fields, self.shape_fields = {}, {}
        allocator, model = self._allocator_form(), self._model_form()
        self.inputs_text = label(role="muted", wraps=True, scale=0.9)
        self._shapes, self._runs = Form(), self._runs_form()
        policy, settings = self._policy_form(), Form()
        self.setting_fields = {
            n: fields.for_setting(s, changed) for n, s in runtime.settings.items()
        }
        for name, setting in runtime.settings.items():
            settings.add(setting.label, self.setting_fields[name], setting.help)
        self.modes = {group: ModeChoice(runtime, group, changed) for group in GROUPS}
        own = [choice for group, choice in self.modes.items() if group in runtime.modes]
        layout = column(allocator, model, self.inputs_text, self._shapes, self._runs, spacing=4)
        for title, parts in (
            ("Session modes", own),
            ("Policy", [policy]),
            ("Settings", [settings]),
            ("Modes with no counterpart", [c for c in self.modes.values() if c not in own]),
        ):
            if parts:
                layout.addSpacing(8)
                layout.addLayout(column(label(title, "heading"), *parts, spacing=5))
        old, self._body = self._body, holding(layout)
        self._page.replaceWidget(old, self._body)
        old.hide()
        old.deleteLater()

    def _fill(self, values: Values) -> None:
        self._is_filling = True
        self.runtime_box.setCurrentText(RUNTIMES[values["runtime"]].title)
        self._build()
        for key, field in self.fields.items():
            fields.write(field, writing.as_text(values.get(key, "")))
        for name, field in self.setting_fields.items():
            setting = self.runtime.settings[name]
            default = "" if setting.kind in ("count", "size") else setting.default
            fields.write(field, writing.as_text(values.get("settings", {}).get(name, default)))
        for choice in self.modes.values():
            choice.choose(values.get("modes", ()))
        self._subject = self._current_subject()
        self._show_shapes(values)
        self._is_filling = False
        self._on_edit()

    def load(self, workload: Workload) -> None:
        self._fill(writing.formatted(workload))

    def load_stored(self, stored: Values | None) -> None:
        """A file's workload, if this version can still run its kind."""
        with contextlib.suppress(ValueError, KeyError):
            self.load(msgspec.convert(stored, Workload))

    def _switch(self) -> None:
        """Keeps what the new runtime can take, so that one model can be tried on two."""
        if self._is_filling:
            return
        values, runtime = self.values(), self.runtime
        kept = {
            k: values[k] for k in values.keys() & {"runs", "threads", "budget", "modes", "settings"}
        }
        model = values.get("model", "")
        if model in runtime.models or Path(model).suffix.lower() in runtime.suffixes:
            kept |= {
                key: values[key] for key in values.keys() & {"model", "inputs", "dims", "shapes"}
            }
        self._fill(kept | {"runtime": runtime.name})

    def values(self) -> Values:
        texts = {key: fields.read(field) for key, field in self.fields.items()}
        values: Values = {key: text for key, text in texts.items() if text}
        for key in ("line", "backend"):
            if isinstance(box := self.fields.get(key), Choice) and box.currentIndex() == 0:
                del values[key]
        if values.get("model") in self.runtime.scripts:
            values.pop("inputs", None)
        values |= {"runtime": self.runtime.name, "dims": {}, "shapes": {}, "settings": {}}
        values["modes"] = [name for choice in self.modes.values() for name in choice.chosen]
        for (table, name), field in self.shape_fields.items():
            if text := fields.read(field):
                values[table][name] = text
        for name, field in self.setting_fields.items():
            setting = self.runtime.settings.get(name)
            if setting and fields.read(field) not in ("", writing.as_text(setting.default)):
                values["settings"][name] = fields.read(field)
        return values

    def workload(self) -> Workload:
        """Raises InputError."""
        workload = parse(normalise(self.values(), Path.cwd()))
        if isinstance(inputs := self._inputs.get(self._subject), list):
            check_shapes(workload.input_shapes, inputs)
        return workload

    def _current_subject(self) -> tuple[str, str]:
        return self.runtime.name, fields.read(
            self.fields["model"]
        ) if "model" in self.fields else ""

    def _on_edit(self) -> None:
        if self._is_filling:
            return
        if self._subject != self._current_subject():
            self._subject = self._current_subject()
            self._show_shapes({})
        self._fit_to_model()
        if self._subject not in self._inputs:
            self._pause.start()
        try:
            self.workload()
            self.runtime.require()
            problem = ""
        except InputError as error:
            problem = str(error)
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
        for control in (self.save_button, self.copy_button):
            control.setEnabled(not problem)
        named = (
            self.fields | self.setting_fields | {n: f for (_, n), f in self.shape_fields.items()}
        )
        for name, field in named.items():
            restyle(field, "invalid", problem.startswith(f"{name}:"))

    def _fit_to_model(self) -> None:
        """Says what the defaults come to, and hides what a script does not take."""
        runtime, model = self.runtime, self._subject[1]
        defaults = {
            "line": runtime.line_default_text(model),
            "backend": runtime.backend_default_text,
        }
        for key, text in defaults.items():
            if isinstance(box := self.fields.get(key), Choice):
                box.blockSignals(True)
                box.setItemText(0, text)
                box.blockSignals(False)
        if "model" in self.fields:
            self.fields["model"].setToolTip(tip(f"{model}\nA file, or a built-in model."))
        if "inputs" in self.fields:
            self._runs.setRowVisible(0, model not in runtime.scripts)

    def _show_shapes(self, values: Values) -> None:
        known = self._inputs.get(self._subject, "")
        inputs = known if isinstance(known, list) else []
        alike: dict[str, list[str]] = {}
        for each in inputs:
            alike.setdefault(f"{each.dtype} {each.shape_text}", []).append(each.name)
        lines = [f"{', '.join(names)}: {kind}" for kind, names in alike.items()]
        if self._subject[1] in self.runtime.scripts:
            known = "A script acts the runtime's part."
        self.inputs_text.setText(known if isinstance(known, str) else "\n".join(lines))
        self.inputs_text.setVisible(bool(self.inputs_text.text()))
        keys = [("dims", name) for name in symbols(inputs)]
        keys += [("shapes", entry.name) for entry in inputs if "" in entry.shape]
        keys += [(table, name) for table in ("dims", "shapes") for name in values.get(table, {})]
        was_filling, self._is_filling = self._is_filling, True
        if list(dict.fromkeys(keys)) != list(self.shape_fields):
            self._shapes.clear()
            self.shape_fields = {}
            for table, name in dict.fromkeys(keys):
                field = entry("1" if table == "dims" else "1x3x224x224", self._on_edit)
                fields.write(field, writing.as_text(values.get(table, {}).get(name, "")))
                self._shapes.add(name, field, _STEPS_HINT)
                self.shape_fields[table, name] = field
        self._is_filling = was_filling

    def _read_model(self) -> None:
        """In a worker, because only a runtime can read its models."""
        runtime, subject = self.runtime, self._subject
        if not self.isVisible() or not runtime.has_inputs or subject[1] in ("", *runtime.scripts):
            return
        try:
            workload = parse(normalise({"runtime": runtime.name, "model": subject[1]}, Path.cwd()))
        except InputError:
            return  # it is on show already
        background = self._workspace.document.background

        def show(future: Future[list[ModelInput]]) -> None:
            error = future.exception()
            self._inputs[subject] = future.result() if error is None else str(error)
            if subject == self._subject:
                self._show_shapes(self.values())
                self._on_edit()
            if error is not None:
                del self._inputs[subject]  # the file may be mended

        background.submit(
            id(self), lambda: read_inputs(workload, lambda: background.is_closed), show
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._on_edit()

    def _choose_file(self) -> None:
        if path := dialogs.choose_to_open(self, "Load a workload", "Workload files (*.toml)"):
            with self._workspace.reporting():
                self.load(resolve(str(path)))

    def _save(self) -> None:
        with self._workspace.reporting():
            workload, kinds = self.workload(), {".toml": "Workload file"}
            if path := dialogs.choose_to_save(
                self, "Save the workload", Path(workload.title).stem, kinds
            ):
                writing.save_toml(workload, path)

    def _copy(self) -> None:
        with self._workspace.reporting():
            QGuiApplication.clipboard().setText(writing.command_line(self.workload()))
