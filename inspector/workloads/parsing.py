"""Makes a workload from values as people type them, in flags, TOML files or the window."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from inspector import runtimes
from inspector.errors import InputError, choose
from inspector.runtimes.modes import combine
from inspector.runtimes.protocol import POOLS, Runtime, Shape
from inspector.system.files import open_input
from inspector.trace.opening import holds_trace
from inspector.units import parse_count, parse_shape, parse_size
from inspector.workloads.workload import Workload

T = TypeVar("T")
Values = dict[str, Any]
TABLES = ("dims", "shapes", "settings")
_NAMED_BY_MODEL = ("dims", "shapes")
_OTHER_SPELLINGS = {"dim": "dims", "shape": "shapes", "mode": "modes", "set": "settings"}


@contextlib.contextmanager
def naming_in_errors(subject: object) -> Iterator[None]:
    """Prefixes any InputError raised in the block with the name of a key or file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def _with_canonical_keys(table: Mapping[str, Any], canonical: Callable[[str], str]) -> Values:
    values: Values = {}
    for key, value in table.items():
        if canonical(key) in values:
            raise InputError(f"{canonical(key)!r} is given twice, the second time as {key!r}.")
        values[canonical(key)] = value
    return values


def _setting_name(given: str) -> str:
    name = given.lower().replace("-", "_")
    settings = (each for runtime in runtimes.RUNTIMES.values() for each in runtime.own_settings)
    return next((setting.name for setting in settings if setting.other_name == name), name)


def _flattened(table: Mapping[str, Any]) -> Values:
    """TOML reads the name `input.1`, without quotes, as a table inside a table."""
    values: Values = {}
    for name, value in table.items():
        if isinstance(value, dict) and value:
            values |= {f"{name}.{rest}": each for rest, each in _flattened(value).items()}
        else:
            values[name] = value
    return values


def normalise(table: Mapping[str, Any], folder: Path) -> Values:
    """Gives each key its standard spelling and makes paths absolute, as `overlay` expects."""
    values = _with_canonical_keys(
        table,
        lambda key: (
            _OTHER_SPELLINGS.get(key.lower()) or choose("key", key, Workload.__struct_fields__)
        ),
    )
    for key in TABLES:
        if not isinstance(values.get(key, {}), dict):
            raise InputError(f"{key} must be a table of NAME = VALUE.")
    values |= {key: _flattened(values[key]) for key in _NAMED_BY_MODEL if key in values}
    if "settings" in values:
        values["settings"] = _with_canonical_keys(values["settings"], _setting_name)
    named = {model for runtime in runtimes.RUNTIMES.values() for model in runtime.models}
    for key in ("model", "inputs"):
        text = values.get(key, "")
        if not isinstance(text, str) or "\0" in text:
            raise InputError(f"{key} must be a path in quotes, not {text!r}.")
        path = folder / os.path.expanduser(text.strip())  # noqa: PTH111 (Path's raises for ~nobody)
        if key == "model" and text.strip().lower() in named and not path.is_file():
            values[key] = text.strip().lower()
        elif text:
            values[key] = os.path.normpath(path.absolute())
    return values


def overlay(base: Values, top: Values) -> Values:
    """The values of `base`, with those of `top` in place of them wherever both have one."""
    merged = base | top
    if "runtime" in top and "runtime" in base:
        wanted, own = runtimes.find(top["runtime"]), runtimes.find(base["runtime"])
        if wanted is not own:  # drop the settings that the new runtime does not have
            if not (merged.get("model") or own.models or own.suffixes):
                raise InputError(f"A {own.name} workload has no model for {wanted.title} to run.")
            kept = {k: v for k, v in base.get("settings", {}).items() if k in wanted.settings}
            base = base | {"settings": kept}
    if top.get("shapes") or top.get("inputs"):
        base = base | {"dims": {}}
    for key in _NAMED_BY_MODEL:
        replaced = {name.lower() for name in top.get(key, {}) if name not in base.get(key, {})}
        base = base | {
            key: {k: v for k, v in base.get(key, {}).items() if k.lower() not in replaced}
        }
    return merged | {key: base.get(key, {}) | top.get(key, {}) for key in TABLES}


def model_suffix(path: Path) -> str:
    """The kind of a model file: by its name, or else by its first bytes. Empty if unknown."""
    with open_input(path) as file:
        head = file.read(16)
    suffix = path.suffix.lower()
    if head[4:8] == b"ORTM":
        return ".ort"
    if any(suffix in runtime.suffixes for runtime in runtimes.RUNTIMES.values()):
        return suffix
    if holds_trace(path):
        return ".allocs"
    if head.startswith(b"ftrt"):
        return ".engine"
    # An ONNX file opens with field 1, its small IR version.
    return ".onnx" if len(head) > 2 and head[0] == 8 and head[1] < 64 else ""


def _runtime_of(values: Values) -> Runtime:
    model = values.get("model", "")
    candidates = list(runtimes.RUNTIMES.values())
    if "runtime" in values:
        candidates = [runtimes.find(values["runtime"])]
    elif not model:
        raise InputError("A workload needs a model or a runtime.")
    if not model:
        return candidates[0]
    suffix = model_suffix(Path(model)) if Path(model).is_absolute() else ""
    for runtime in candidates:
        if model in runtime.models or suffix in runtime.suffixes:
            return runtime
    takes = [kind for runtime in candidates for kind in (*runtime.suffixes, *runtime.models)]
    who = candidates[0].title if "runtime" in values else "Allocscope"
    raise InputError(
        f"{who} cannot run {model}. It takes: {', '.join(dict.fromkeys(takes)) or 'no model'}."
    )


def _per_run(value: object, parse: Callable[[object], T]) -> tuple[T, ...]:
    """A list, or text with commas, whose items the runs take in turn."""
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    if not parts:
        raise InputError("the list is empty.")
    return tuple(parse(part) for part in parts)


def _shapes(value: object) -> tuple[Shape, ...]:
    if isinstance(value, str) and (listed := re.fullmatch(r"\s*[\[(]([0-9\s,]+)[\])]\s*", value)):
        return (
            parse_shape(listed[1].strip().removesuffix(",").split(",")),
        )  # a printed tuple or list
    if isinstance(value, list | tuple) and value and all(isinstance(n, int) for n in value):
        return (parse_shape(value),)
    shapes = _per_run(value, parse_shape)
    if isinstance(value, str) and len(shapes) > 1 and all(len(shape) == 1 for shape in shapes):
        raise InputError(
            f"{value!r} is ambiguous. One shape is written {value.replace(',', 'x')}; "
            "for lengths that step through the runs, name the dimension instead."
        )
    return shapes


def _limit(value: object) -> int:
    if size := parse_size(value):
        return size
    raise InputError("0 would refuse every request. Leave it out for no limit.")


def _modes(value: object, runtime: Runtime) -> tuple[str, ...]:
    modes = combine(value if isinstance(value, list | tuple) else str(value).split(","))
    for mode in modes:
        if mode.group not in runtime.modes:
            raise InputError(f"{mode.name} is refused. {runtime.why_not(mode.group)}")
    return tuple(mode.name for mode in modes)


def _backend(value: object, runtime: Runtime) -> str:
    name, colon, device = str(value).partition(":")
    name = choose(f"backend for {runtime.title}", name, runtime.backends)
    if colon and name not in ("cuda", "cupy"):
        raise InputError(f"only cuda and cupy take a device number, not {name}.")
    return f"{name}:{parse_count(device, 0, 999)}" if colon else name


def _line(value: object, runtime: Runtime) -> int:
    if not runtime.api_lines:
        raise InputError(
            f"{runtime.title} has no API lines. Leave it out, or choose the runtime tensorrt."
        )
    return int(choose(f"API line of {runtime.title}", value, map(str, runtime.api_lines)))


def parse(values: Values) -> Workload:
    """Makes a workload from normalised values, with every check that needs no loaded model."""
    runtime = _runtime_of(values)
    parsers: dict[str, Callable[[Any], Any]] = {
        "runs": parse_count,
        "threads": lambda value: parse_count(value, 1, 1024),
        "backend": lambda value: _backend(value, runtime),
        "pool": lambda value: choose("pool", value, ("none", *POOLS)).replace("none", ""),
        "line": lambda value: _line(value, runtime),
        "modes": lambda value: _modes(value, runtime),
        "budget": _limit,
        "largest_request": _limit,
        "fail_at": lambda value: parse_count(value, 1, 2**62),
    }
    fields: Values = {key: {} for key in TABLES}
    for key, parser in parsers.items():
        if values.get(key) not in (None, ""):
            with naming_in_errors(key):
                fields[key] = parser(values[key])
    for key, parser in (("dims", lambda value: _per_run(value, parse_count)), ("shapes", _shapes)):
        for name, value in values.get(key, {}).items():
            with naming_in_errors(name):
                fields[key][name] = parser(value)
    for name, value in values.get("settings", {}).items():
        if name in parsers and name not in runtime.settings:
            raise InputError(f"{name} is not a setting. In a file, put it above the first [table].")
        setting = runtime.settings[choose(f"{runtime.title} setting", name, runtime.settings)]
        fields["settings"][setting.name] = setting.parse(value)
    if values.get("inputs"):
        open_input(Path(values["inputs"])).close()
    if not runtime.has_inputs and (values.get("inputs") or fields["dims"] or fields["shapes"]):
        raise InputError(f"{runtime.title} workloads have no inputs, dimensions or shapes.")
    if fields.get("pool") and not runtime.takes_pool:
        raise InputError(f"{runtime.title} has a pool of its own, and takes no other.")
    if fields.get("pool") and (fields.get("backend") or runtime.backends[0]) == "arena":
        raise InputError("The arena is a pool already. For another pool, choose the backend host.")
    if "Session_Memory_Cache" in fields.get("modes", ()) and fields["settings"].get("shrinkage"):
        raise InputError("Session_Memory_Cache keeps what `shrinkage` gives back. Choose one.")
    longest = max(map(len, (*fields["dims"].values(), *fields["shapes"].values())), default=0)
    fields.setdefault("runs", max(3, longest))
    model = values.get("model") or next(iter(runtime.models), "")
    if runtime.suffixes and not model:
        raise InputError(f"model: {runtime.title} needs a file: {', '.join(runtime.suffixes)}.")
    return Workload(runtime.name, model, inputs=values.get("inputs", ""), **fields)
