"""Session modes: MNN's 18, which also steer the other runtimes where they have an equivalent."""

from collections.abc import Iterable
from enum import EnumType, IntEnum
from typing import Any

from inspector.errors import InputError, unknown

GROUPS = (
    "Callbacks",
    "Input",
    "Output",
    "Resize",
    "Back end",
    "Memory",
    "Codegen",
    "Resize steps",
    "Forward",
)
STEPS = "Resize steps"  # the one group whose two modes follow each other
_MEANINGS = (
    "Each op is reported, so allocations get their sites.",
    "No op is reported, which is faster.",
    "The session allocates its inputs.",
    "The user supplies the inputs' memory.",
    "Outputs lie in the session's memory.",
    "Outputs have memory of their own, which outlives a resize.",
    "Memory is planned when the session is created.",
    "Memory is planned when shapes are first set.",
    "The user chooses the back end.",
    "The runtime chooses the back end.",
    "Memory that the new shapes do not need is given back.",
    "Memory is kept for later shapes.",
    "No kernels are generated.",
    "Kernels are generated for the model.",
    "MNN traces which ops change with the input shapes.",
    "After a Check pass, the ops that never change are planned only once.",
    "A Module's forward allocates, and a second call computes.",
    "A Module's forward allocates and computes in one call.",
)


class _LookupByAnyName(EnumType):
    def __getitem__(cls, name: str) -> Any:
        try:
            return cls(name)
        except InputError:
            raise KeyError(name) from None


class SessionMode(IntEnum, metaclass=_LookupByAnyName):
    """Look one up by value or by name: `SessionMode(1)`, `SessionMode("release")`."""

    Session_Debug = 0
    Session_Release = 1
    Session_Input_Inside = 2
    Session_Input_User = 3
    Session_Output_Inside = 4
    Session_Output_User = 5
    Session_Resize_Direct = 6
    Session_Resize_Defer = 7
    Session_Backend_Fix = 8
    Session_Backend_Auto = 9
    Session_Memory_Collect = 10
    Session_Memory_Cache = 11
    Session_Codegen_Disable = 12
    Session_Codegen_Enable = 13
    Session_Resize_Check = 14
    Session_Resize_Fix = 15
    Module_Forward_Separate = 16
    Module_Forward_Combine = 17

    @classmethod
    def _missing_(cls, value: object) -> "SessionMode":
        text = str(value).strip().lower().replace("-", "_")
        for mode in cls:
            if text in (mode.name.lower(), mode.name.lower().partition("_")[2], str(mode.value)):
                return mode
        raise unknown("session mode", value, cls.__members__)

    @classmethod
    def from_value(cls, value: int) -> "SessionMode":
        return cls(value)

    @classmethod
    def from_name(cls, name: str) -> "SessionMode":
        return cls(name)  # type: ignore[arg-type]

    @property
    def group(self) -> str:
        return GROUPS[self // 2]

    @property
    def is_default(self) -> bool:
        """Whether MNN behaves so when no mode of the group is set."""
        return self.value in (0, 2, 4, 6, 8, 10, 12, 17)

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


def short_name(mode: SessionMode) -> str:
    """What tells it from the other mode of its pair, such as `Collect`."""
    return mode.name.rpartition("_")[2]


def pair(group: str) -> tuple[SessionMode, SessionMode]:
    first = 2 * GROUPS.index(group)
    return SessionMode(first), SessionMode(first + 1)


def combine(given: Iterable[object]) -> tuple[SessionMode, ...]:
    """The modes that names or values stand for, in order. Refuses both of a pair."""
    modes = {SessionMode.from_name(str(each)) for each in given}
    if SessionMode.Session_Resize_Fix in modes:
        modes.add(SessionMode.Session_Resize_Check)
    for group in GROUPS:
        first, second = pair(group)
        if group != STEPS and {first, second} <= modes:
            raise InputError(f"{first.name} and {second.name} exclude each other. Choose one.")
    return tuple(sorted(modes))
