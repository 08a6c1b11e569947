"""A runtime's settings, declared once for flags, TOML files and the set-up form."""

from dataclasses import dataclass
from typing import Literal

from inspector.errors import InputError, choose
from inspector.units import exact_size, parse_count, parse_size

Value = bool | int | str
_SWITCH = {"true": True, "on": True, "yes": True, "1": True}
_SWITCH |= {"false": False, "off": False, "no": False, "0": False}


@dataclass(frozen=True)
class Setting:
    name: str
    label: str
    help: str
    kind: Literal["switch", "count", "size", "choice"]
    default: Value
    choices: tuple[str, ...] = ()  # a choice may also be given by its index
    least: int = 0
    most: int = 2**31 - 1
    other_name: str | None = None  # what the runtime itself calls it, which is accepted too

    def parse(self, given: object) -> Value:
        try:
            if self.kind == "switch":
                return _SWITCH[choose("value", given, _SWITCH)]
            if self.kind == "count":
                return parse_count(given, self.least, self.most)
            if self.kind == "size":
                return parse_size(given)
            by_index = {str(index): choice for index, choice in enumerate(self.choices)}
            return by_index.get(str(given)) or choose("value", given, self.choices)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def format(self, value: Value) -> str:
        return exact_size(int(value)) if self.kind == "size" else str(value).lower()


# glibc raises both thresholds as large blocks are freed, unless a program has set one.
_THRESHOLDS = {"trim": 128 << 10, "trim_large": 4 << 20}
MALLOC_ENVIRONMENTS = {
    name: {"MALLOC_TRIM_THRESHOLD_": str(size), "MALLOC_MMAP_THRESHOLD_": str(size)}
    for name, size in _THRESHOLDS.items()
}
MALLOC_CODE = {
    name: (
        "import ctypes",
        f'ctypes.CDLL("libc.so.6").mallopt(-1, {size})  # M_TRIM_THRESHOLD',
        f'ctypes.CDLL("libc.so.6").mallopt(-3, {size})  # M_MMAP_THRESHOLD',
    )
    for name, size in _THRESHOLDS.items()
}

# The settings that every runtime has.
COMMON = (
    Setting(
        "interval_ms",
        "Pause between runs (ms)",
        "Idle time after each run, as in a service.",
        "count",
        0,
    ),
    Setting("seed", "Seed", "The same seed generates the same inputs and sizes.", "count", 0),
    Setting(
        "keep_going", "Keep going", "Go on to the next run after one has failed.", "switch", False
    ),
    Setting(
        "malloc",
        "malloc",
        "Have glibc give freed blocks back from 128 KiB on (trim), or from 4 MiB on (trim_large).",
        "choice",
        "default",
        ("default", *_THRESHOLDS),
    ),
)
