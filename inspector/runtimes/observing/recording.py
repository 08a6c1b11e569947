"""The options and state of the recording that the hooks serve."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Recording:
    """The state of one recording of a program."""

    takes_stacks: bool = False
    folder: Path | None = None  # for files that only the recording needs
    supervised: Path | None = None  # under `allocscope run`, the recording, which ends at exit
    before_stop: list[Callable[[], None]] = field(default_factory=list)
    run_numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))


current = Recording()
