"""The set-up panel, and the dialogs that start or judge a run."""

import shlex

import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QApplication, QMessageBox

from inspector.ui.shell.forms import CheckDialog, ScriptDialog
from inspector.workloads import writing
from inspector.workloads.sources import built_ins, resolve
from support.cli import allocscope
from support.known_trace import known_trace


@pytest.fixture
def setup(user):
    user.window.setup.load(resolve("tensorrt-serve"))
    user.window.set_up()
    user.settle()
    return user.window.setup


def test_a_bad_value_is_named_as_it_is_typed(user, setup):
    for field, name, bad, good in (
        (setup.fields["budget"], "budget", "lots", "64MiB"),
        (setup.fields["runs"], "runs", "-1", "2"),
        (setup.setting_fields["engines"], "engines", "65", "3"),
    ):
        user.type(field, bad)
        assert setup.problem.isVisible() and setup.problem.text().startswith(name)
        assert field.property("invalid") and not setup.save_button.isEnabled()
        user.type(field, good)
        assert not setup.problem.isVisible() and not field.property("invalid")
    workload = setup.workload()
    assert (workload.budget, workload.runs, workload.settings["engines"]) == (64 << 20, 2, 3)


def test_run_refuses_a_bad_form(user, setup):
    user.type(setup.fields["budget"], "lots")
    user.press("run")
    assert "budget" in user.errors.pop() and not user.workspace.entries


def test_modes_exclude_each_other_and_a_missing_one_is_greyed_with_its_reason(user, setup):
    callbacks = setup.modes["Callbacks"]
    assert not any(button.isEnabled() for button in callbacks.buttons.values())
    assert "which layer is asking" in callbacks.explanation.text()
    collect, cache = setup.modes["Memory"].buttons.values()
    user.click(collect)
    user.click(cache)
    assert setup.workload().modes == ("Session_Memory_Cache",)
    user.click(cache)
    assert setup.workload().modes == ()


def test_defaults_say_what_they_are_and_a_script_takes_no_arrays(user, setup):
    line, backend, arrays = (setup.fields[key] for key in ("line", "backend", "inputs"))
    assert (line.currentText(), backend.currentText()) == ("default: 10", "cuda, else host")
    assert not arrays.isVisible()
    user.press("run")
    user.wait()
    assert int(user.trace.owners[0].line) == 10
    user.choose(setup.fields["model"], "convnet")
    user.settle()
    assert arrays.isVisible() and line.currentText() == "as installed"
    user.choose(setup.runtime_box, "Synthetic")
    assert setup.fields["backend"].currentText() == "default: host"


def test_a_models_symbols_are_read_and_survive_a_change_of_runtime(user, setup):
    pytest.importorskip("onnxruntime")
    user.choose(setup.runtime_box, "ONNX Runtime")
    user.choose(setup.fields["model"], "convnet")
    user.until(lambda: ("dims", "height") in setup.shape_fields)
    assert "float32 batch × 3 × height × width" in setup.inputs_text.text()
    user.type(setup.shape_fields["dims", "height"], "32,64")
    user.choose(setup.runtime_box, "MNN")
    assert (setup.values()["model"], setup.values()["dims"]) == ("convnet", {"height": "32,64"})


def test_the_form_its_file_and_its_command_are_one_workload(user, setup):
    user.choose(setup.fields["line"], "11")
    user.choose(setup.fields["backend"], "virtual")
    user.type(setup.fields["budget"], "100000001")
    user.type(setup.fields["runs"], "2")
    user.type(setup.setting_fields["weights"], "1.5MiB")
    user.click(next(iter(setup.modes["Memory"].buttons.values())))
    wanted = setup.workload()
    assert (wanted.line, wanted.backend, wanted.budget) == (11, "virtual", 100_000_001)
    user.will_pick(user.folder / "mine")
    user.click(setup.save_button)
    user.click(setup.copy_button)
    user.choose(setup.runtime_box, "Synthetic")
    user.will_pick(user.folder / "mine.toml")
    user.click(setup.load_button)
    assert setup.workload() == wanted
    allocscope(*shlex.split(QApplication.clipboard().text())[1:], cwd=user.folder)
    setup.load(resolve("synthetic"))
    user.open(source=user.folder / "run.allocs")
    assert setup.workload() == wanted


def test_every_built_in_comes_back_from_the_form_and_from_toml(user):
    for name in built_ins():
        workload = resolve(name)
        user.window.setup.load(workload)
        assert user.window.setup.workload() == workload
        writing.save_toml(workload, user.folder / "saved.toml")
        assert resolve(str(user.folder / "saved.toml")) == workload


def test_a_script_runs_with_its_arguments_and_prints_to_the_log(user):
    script = user.folder / "my script.py"
    script.write_text("import sys, numpy\nkept = numpy.ones(5 << 20, 'u1')\nprint(sys.argv[1:])")
    user.window.commands.actions["script"].trigger()
    dialog = user.window.findChild(ScriptDialog)
    user.click(dialog.go)
    assert dialog.isVisible() and "Choose a script" in dialog.problem.text()
    user.type(dialog.script, str(script))
    user.type(dialog.arguments, "'a b' c")
    user.click(dialog.numpy, dialog.numpy.rect().topLeft() + QPoint(6, 8))
    user.click(dialog.go)
    user.wait()
    assert "['a b', 'c']" in user.view("Log").log.toPlainText()
    assert user.view("What is alive").tree.rows()[0][1] == "5.00 MiB"


def test_check_fails_a_peak_above_the_limit(user):
    user.show(known_trace())
    user.window.commands.actions["check"].trigger()
    dialog = user.window.findChild(CheckDialog)
    user.type(dialog.max_peak, "much")
    user.click(dialog.go)
    assert dialog.isVisible() and "much" in dialog.problem.text()
    user.type(dialog.max_peak, "12MiB")
    user.click(dialog.go)
    user.wait()
    verdict = user.window.findChild(QMessageBox)
    assert verdict.text().startswith("Failed.") and "13.0 MiB" in verdict.text()
    verdict.accept()
