"""The options and state of the recording that the hooks serve."""

from collections.abc import Callable
from typing import Any


class Recording:
    def __init__(self, takes_stacks: bool = False, supervised: bool = False) -> None:
        self.takes_stacks = takes_stacks
        self.supervised = supervised  # under `allocscope run`, where it lasts until exit
        self.before_stop: list[Callable[[], None]] = []
        # For the search for holders, by class: the name that an object's lease has, and addresses
        # in the blocks that it keeps. Neither may run the program's code.
        self.model_of: dict[type, Callable[[Any], str]] = {}
        self.addresses_of: dict[type, Callable[[Any], list[int]]] = {}


current = Recording()
