"""The options and state of the recording that the hooks serve."""

import itertools
import os
from collections.abc import Callable


class Recording:
    def __init__(
        self,
        takes_stacks: bool = False,
        folder: str | os.PathLike[str] | None = None,
        supervised: bool = False,
    ) -> None:
        self.takes_stacks = takes_stacks
        self.folder = folder  # for files that only the recording needs
        self.supervised = supervised  # under `allocscope run`, where it lasts until exit
        self.before_stop: list[Callable[[], None]] = []
        self.run_numbers = itertools.count(1)


current = Recording()


def _count_runs_anew() -> None:
    """A forked child has a recording of its own, whose first run is run 1."""
    current.run_numbers = itertools.count(1)


os.register_at_fork(after_in_child=_count_runs_anew)
