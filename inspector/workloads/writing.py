"""A workload as people would type it: as values, a TOML file or a command line."""

import shlex
from pathlib import Path

import msgspec
import tomli_w

from inspector import runtimes
from inspector.system.files import write_text
from inspector.units import exact_size, format_shape
from inspector.workloads.parsing import TABLES, Values
from inspector.workloads.workload import Workload

_FLAGS = {"dims": "--dim", "shapes": "--shape", "settings": "--set"}


def formatted(workload: Workload) -> Values:
    """Values that `parse` makes the same workload of."""
    values: Values = msgspec.to_builtins(workload) | {"runs": workload.runs}
    settings = runtimes.find(workload.runtime).settings
    for key in values.keys() & {"budget", "largest_request"}:
        values[key] = exact_size(values[key])
    values["dims"] = {name: list(sizes) for name, sizes in workload.dims.items()}
    values["shapes"] = {name: list(map(format_shape, s)) for name, s in workload.shapes.items()}
    values["settings"] = {
        name: settings[name].format(value) if settings[name].kind == "size" else value
        for name, value in workload.settings.items()
    }
    return {key: value for key, value in values.items() if value != {}}


def as_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def save_toml(workload: Workload, path: Path) -> None:
    """Files beside it or below it are named relative to it, so the folder can move."""
    values, folder = formatted(workload), path.absolute().parent
    for key in ("model", "inputs"):
        if Path(values.get(key, "")).is_relative_to(folder):
            values[key] = f"./{Path(values[key]).relative_to(folder)}"
    write_text(path, tomli_w.dumps(values))


def arguments(workload: Workload) -> list[str]:
    """The source and flags that give exactly this workload."""
    values = formatted(workload)
    source = values.pop("model", "")
    if not Path(source).is_absolute():
        # A built-in's own values would shine through, so name only its model.
        source = f"{workload.runtime}:{source}"
        del values["runtime"]
    words = [source]
    for key, value in values.items():
        if key in TABLES:
            words += [w for name, v in value.items() for w in (_FLAGS[key], f"{name}={as_text(v)}")]
        elif key == "modes":
            words += [word for mode in value for word in ("--mode", mode)]
        else:
            words += [f"--{key.replace('_', '-')}", as_text(value)]
    return words


def command_line(workload: Workload, output: str = "run.allocs") -> str:
    return shlex.join(["allocscope", "record", *arguments(workload), "-o", output])
