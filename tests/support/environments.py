"""Environments from conda-forge, for long checks. They are kept in build/environments."""

import shutil
import subprocess
from pathlib import Path

import pytest

_FOLDER = Path(__file__).parents[2] / "build" / "environments"


def conda(*packages, from_pip=()):
    prefix = _FOLDER / "+".join((*packages, *from_pip)).replace("=", "-")
    if not (prefix / ".complete").exists():
        if not shutil.which("micromamba"):
            pytest.skip("micromamba is not installed")
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", prefix, *packages], check=True)
        if from_pip:
            pip = [prefix / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile"]
            subprocess.run([*pip, *from_pip], check=True)
        (prefix / ".complete").touch()
    return prefix


def python_with(version, *requirements):
    return conda(f"python={version}", "pip", from_pip=requirements) / "bin/python"
