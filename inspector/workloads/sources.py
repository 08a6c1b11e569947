"""Where workloads come from: built-in names, TOML files and model files."""

import contextlib
import functools
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from inspector.errors import InputError, unknown
from inspector.installation import RESOURCES
from inspector.runtimes import RUNTIMES
from inspector.system.files import open_input
from inspector.workloads.parsing import (
    Values,
    model_suffix,
    naming_in_errors,
    normalise,
    overlay,
    parse,
)
from inspector.workloads.workload import Workload

_MOST_TOML_BYTES = 1 << 20


@dataclass(frozen=True)
class BuiltIn:
    name: str
    title: str
    summary: str
    values: Values


@functools.cache
def built_ins() -> dict[str, BuiltIn]:
    tables = tomllib.loads((RESOURCES / "workloads.toml").read_text(encoding="utf-8"))
    return {
        name: BuiltIn(name, table.pop("title"), table.pop("summary"), table)
        for name, table in tables.items()
    }


def read_table(path: Path) -> Values:
    with open_input(path) as file:
        data = file.read(_MOST_TOML_BYTES + 1)
    if not data.strip():
        raise InputError(f"{path} is empty.")
    if len(data) > _MOST_TOML_BYTES:
        raise InputError(f"{path} is over 1 MiB, which is too large for a TOML file.")
    try:
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        text = data.decode(encoding)
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{path} is neither a model nor TOML text in UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None


def _hint(text: str, error: Exception) -> str:
    """Quotes the line that did not parse, with advice if it seems to lack quotes."""
    place = re.search(r"\(at line (\d+),", str(error))
    line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()[:100]
    is_bare = re.search(r"=\s*[\w~/.]", line) and not re.search("[\"']", line)
    quotes = ' Text, sizes and shapes go in quotes, as in "256MiB".' if is_bare else ""
    return f" The line is {line!r}.{quotes}" if line else ""


def values_of(source: str) -> Values:
    path = Path(source).expanduser() if source.startswith("~/") else Path(source)
    if not path.is_file() and source.lower() in built_ins():
        return built_ins()[source.lower()].values
    runtime, colon, model = source.partition(":")
    if colon and not path.exists() and runtime.lower() in RUNTIMES:
        return normalise({"runtime": runtime, "model": model}, Path.cwd())
    if not path.exists() and not path.suffix and "/" not in source:
        raise unknown("file or built-in workload", source, built_ins())
    if model_suffix(path):
        return normalise({"model": str(path.absolute())}, Path.cwd())
    table = read_table(path)
    with naming_in_errors(path):
        return normalise(table, path.parent)


def resolve(source: str, flags: Values | None = None) -> Workload:
    """The workload that `source` names, with `flags` overriding its values."""
    values, top = values_of(source), normalise(flags or {}, Path.cwd())
    is_from_file = not top and Path(source).is_file() and not model_suffix(Path(source))
    with naming_in_errors(source) if is_from_file else contextlib.nullcontext():
        return parse(overlay(values, top))
