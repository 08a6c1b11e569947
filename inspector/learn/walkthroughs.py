"""Walkthroughs: guided steps that execute real work and quote the figures that it gives.

A file names its workloads and programs in `runs`. Each is executed once, and steps
refer to that execution by its name.
"""

import operator
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from inspector import runtimes
from inspector.analysis.report import report
from inspector.errors import InputError, unknown
from inspector.installation import RESOURCES
from inspector.runtimes.bench_page import Action
from inspector.trace.state import state_json
from inspector.trace.trace_set import TraceSet
from inspector.units import format_bytes
from inspector.workloads.parsing import naming_in_errors, normalise, overlay, parse
from inspector.workloads.program import Program
from inspector.workloads.sources import built_ins, read_table
from inspector.workloads.workload import Workload

BENCH = "bench"  # the name by which steps refer to the bench's trace
Figures = dict[str, Any]
View = Literal[
    "Memory",
    "Process",
    "Leases",
    "Owner state",
    "Selection",
    "Bench",
    "Findings",
    "What is alive",
    "At the peak",  # its title in the first release
    "Lifetimes",
    "Address map",
    "Sizes",
    "Allocations",
    "Events",
    "Phases",
    "Compare",
    "Log",
]
_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "~": lambda a, b: abs(a - b) <= 0.25 * max(abs(a), abs(b)),
    "has": operator.contains,
}
_CLAIM = re.compile(rf"(.+?) ({'|'.join(_RELATIONS)}) (.+)")


class Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    text: str
    view: View = "Memory"
    show: str = ""  # the execution to show; by default the same as in the step before
    against: str = ""  # the execution that the Compare view compares it with
    bench: tuple[Action, ...] = ()
    cursor: str = "peak"  # a moment, or a finding's kind
    claims: tuple[str, ...] = ()  # comparisons of figures that must hold for `text` to be true


class _Script(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of `runs` that is a Python program."""

    script: str  # relative to the walkthrough's file
    arguments: tuple[str, ...] = ()
    heap: str = "sampled"
    runtime: str = ""  # the runtime that must be installed


class Walkthrough(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    summary: str
    step: Annotated[tuple[Step, ...], msgspec.Meta(min_length=1)]
    runs: dict[str, dict[str, Any]] = {}

    def shown(self, number: int) -> str:
        """The name of the execution that step `number` shows."""
        names = (BENCH if step.bench else step.show for step in reversed(self.step[: number + 1]))
        return next(filter(None, names), "")

    def bench_actions(self, number: int) -> list[Action]:
        return [action for step in self.step[: number + 1] for action in step.bench]


class Plan(msgspec.Struct, frozen=True):
    """A walkthrough together with its parsed workloads and programs."""

    walkthrough: Walkthrough
    sources: dict[str, Workload | Program]

    def runs_needed(self, number: int) -> list[str]:
        """The workloads that a step shows or quotes. The one that it shows comes last."""
        step, shown = self.walkthrough.step[number], self.walkthrough.shown(number)
        words = re.findall(
            r"([\w-]+)\.", " ".join([*re.findall(r"\{[^{}]+", step.text), *step.claims])
        )
        names = [name for name in (step.against, *words) if name != shown]
        return [name for name in dict.fromkeys([*names, shown]) if name in self.sources]

    def require(self) -> None:
        """Raises InputError, with the extra to install, if a runtime that it needs is missing."""
        with naming_in_errors(f"The walkthrough {self.walkthrough.title!r} cannot run"):
            for name, source in self.sources.items():
                needed = self.walkthrough.runs[name].get("runtime")
                if needed := source.runtime if isinstance(source, Workload) else needed:
                    runtimes.find(needed).require()


def files() -> dict[str, Path]:
    """The built-in walkthroughs by name, in the order in which they are offered."""
    paths = sorted((RESOURCES / "walkthroughs").glob("*.toml"))
    return {path.stem.partition("-")[2]: path for path in paths}


def _source(values: dict[str, Any], folder: Path) -> Workload | Program:
    if "script" in values:
        script = msgspec.convert(values, _Script)
        program = Program(
            (str(folder.absolute() / script.script), *script.arguments), heap=script.heap
        )
        program.check()
        return program
    own = {key: value for key, value in values.items() if key != "like"}
    like = built_ins().get(values.get("like", ""))
    if "like" in values and like is None:
        raise unknown("built-in workload", values["like"], built_ins())
    return parse(overlay(like.values if like else {}, normalise(own, folder)))


def load(source: str) -> Plan:
    """Reads and checks a walkthrough. `source` is a built-in one's name, or a path."""
    path = files().get(source.lower(), Path(source))
    if not path.suffix and not path.exists():
        raise unknown("walkthrough", source, files())
    table = read_table(path)
    with naming_in_errors(path):
        try:
            walkthrough = msgspec.convert(table, Walkthrough)
            sources = {name: _source(each, path.parent) for name, each in walkthrough.runs.items()}
        except msgspec.ValidationError as error:
            raise InputError(f"{error}.") from None
        for number, step in enumerate(walkthrough.step):
            for name in (walkthrough.shown(number), *filter(None, [step.against])):
                if name not in sources and not (
                    name == BENCH and walkthrough.bench_actions(number)
                ):
                    raise InputError(f"step {number + 1}: {unknown('run', name, sources)}")
            for claim in step.claims:
                if not _CLAIM.fullmatch(claim):
                    raise InputError(f"The claim {claim!r} needs one of: {' '.join(_RELATIONS)}")
    return Plan(walkthrough, sources)


def figures_of(whole: TraceSet) -> Figures:
    """What a step can quote: the report, phases by name, findings by kind and the last owner."""
    data, trace = report(whole), whole.main
    owners = [s for s in trace.owner_states() if "dry run" not in s.name]
    return data | {
        "phases": {phase["name"]: phase for phase in data["phases"]},
        "findings": {finding["kind"]: finding for finding in reversed(data["findings"])},
        "finding_kinds": [finding["kind"] for finding in data["findings"]],
        "owner": state_json(owners[-1]) if owners else {},
        "process_count": len(whole.traces),
        "span_count": len(trace.spans),
    }


def _look_up(figures: Figures, path: str) -> Any:
    value: Any = figures
    for key in path.strip().split("."):
        try:
            value = value[int(key) if isinstance(value, list) else key]
        except (KeyError, IndexError, TypeError, ValueError):
            raise InputError(f"The report has no figure {path.strip()!r}.") from None
    return value


def _operand(figures: Figures, text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return _look_up(figures, text)


def unmet(step: Step, figures: Figures) -> list[str]:
    """The step's claims that are false for these figures."""
    found = []
    for claim in step.claims:
        left, relation, right = _CLAIM.findall(claim)[0]
        try:
            values = _operand(figures, left), _operand(figures, right)
            if not _RELATIONS[relation](*values):
                found.append(f"{claim} (here {values[0]!r} and {values[1]!r})")
        except (InputError, TypeError) as error:
            found.append(f"{claim} ({error})")
    return found


def narrate(step: Step, figures: Figures) -> str:
    """The step's text, with each `{path.to.figure}` replaced by its value."""

    def format_figure(match: re.Match[str]) -> str:
        value = _look_up(figures, match[1])
        if isinstance(value, int) and not isinstance(value, bool):
            return format_bytes(value) if match[1].endswith(("bytes", "size")) else f"{value:,}"
        return str(value)

    return re.sub(r"\{([^{}]+)\}", format_figure, " ".join(step.text.split()))
