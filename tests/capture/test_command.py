"""What the words after `allocscope run` mean."""

import sys

import pytest

from inspector.capture.command import other_environment_warning, parse_command
from inspector.errors import InputError


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scripts = {"a.py": "", "tool.py": "#!/usr/bin/python3\n", "start.sh": "#!/bin/sh\n"}
    for name, text in (scripts | {"plain.sh": "#!/bin/sh\n"}).items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755 if name in ("tool.py", "start.sh") else 0o644)


@pytest.mark.parametrize(
    ("words", "title", "arguments"),
    [
        ("a.py -x", "a.py", f"{sys.executable} a.py -x"),
        ("-- a.py", "a.py", f"{sys.executable} a.py"),
        ("./tool.py", "tool.py", f"{sys.executable} ./tool.py"),
        ("-- ./tool.py", "tool.py", "./tool.py"),
        ("-- -m json.tool", "json.tool", f"{sys.executable} -m json.tool"),
        ("start.sh", "start.sh", "./start.sh"),
        ("uname -a", "uname", "uname -a"),
        (f"-- {sys.executable} -u a.py", "a.py", f"{sys.executable} -u a.py"),
        (f"-- {sys.executable} -m uvicorn", "uvicorn", f"{sys.executable} -m uvicorn"),
        ("-- sh -c secret", "sh", "sh -c secret"),
    ],
)
def test_a_script_gets_allocscopes_python_and_a_command_runs_as_it_is(words, title, arguments):
    command = parse_command(words.split())
    assert (command.title, " ".join(command.arguments)) == (title, arguments)


@pytest.mark.parametrize(
    ("words", "cause"),
    [("--", "Name a program"), ("-- no-such", "no such file"), ("./plain.sh", "not executable")],
)
def test_what_cannot_be_run_is_refused_with_the_cause(words, cause):
    with pytest.raises(InputError, match=cause):
        parse_command(words.split())


def test_a_script_is_warned_of_another_active_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path))
    assert "allocscope run -- python a.py" in other_environment_warning(parse_command(["a.py"]))
    assert not other_environment_warning(parse_command(["--", "uname"]))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert not other_environment_warning(parse_command(["a.py"]))
