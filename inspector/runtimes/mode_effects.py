"""How a runtime declares what each pair of session modes does, and when it does nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from inspector.runtimes.modes import SessionMode


@dataclass(frozen=True)
class ModeContext:
    """The parts of a workload that decide what its session modes do."""

    modes: Collection[SessionMode] = ()  # those that the user chose
    model: str = ""
    backend: str = ""
    pool: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)  # with the defaults filled in
    # The shapes that the model declares for its inputs. Empty until the model has been read.
    input_shapes: Sequence[Sequence[int | str]] = ()


@dataclass(frozen=True)
class Inactive:
    """Choosing between a pair's modes changes nothing in this workload."""

    reason: str  # a sentence
    forced: SessionMode | None = None  # how the runtime then behaves, if like one of the two


@dataclass(frozen=True)
class ModePair:
    default: SessionMode | None  # what applies when neither is chosen; None if it is a third way
    effects: Mapping[SessionMode | None, str]  # a sentence for each way
    third_way: str = ""  # its name, where `default` is None
    inactive: Callable[[ModeContext], Inactive | None] = lambda _: None

    def chosen(self, group: str, context: ModeContext) -> SessionMode | None:
        # Session_Resize_Fix comes together with Session_Resize_Check, and stands for both.
        return max((mode for mode in context.modes if mode.group == group), default=self.default)


@dataclass(frozen=True)
class ModeState:
    """What one pair comes to in one workload."""

    effective: SessionMode | None
    reason: str = ""  # why the choice changes nothing, if it does not


def state_of_pair(group: str, pair: ModePair, context: ModeContext) -> ModeState:
    chosen = pair.chosen(group, context)
    if inactive := pair.inactive(context):
        return ModeState(chosen if inactive.forced is None else inactive.forced, inactive.reason)
    return ModeState(chosen)


def remarks_on_inactive(pairs: Mapping[str, ModePair], context: ModeContext) -> list[str]:
    """A sentence for each chosen mode that changes nothing."""
    return [
        f"{mode.name} has no effect. {inactive.reason}"
        for mode in context.modes
        if (inactive := pairs[mode.group].inactive(context))
    ]
