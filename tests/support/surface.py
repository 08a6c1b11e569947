"""The public Python names and command-line flags, one fact a line. As a script, it prints them."""

import enum
import inspect

import typer

import inspector
from inspector.cli.app import app

_SPECIAL = ("__array__", "__enter__", "__exit__")


def _parameters(name, function):
    """Each way in which a caller may pass, or leave out, each parameter."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self":
            continue
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {parameter.name} at {place}"
        else:
            yield f"{name} takes {parameter.name}"
        if parameter.default is not parameter.empty:
            yield f"{name} has {parameter.name}={parameter.default!r}"


def _members(name, kind):
    yield from (
        f"{name} is {base.__name__}" for base in kind.__mro__ if base.__module__ == "builtins"
    )
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
    elif not issubclass(kind, Exception):
        for member in {*dir(kind), *getattr(kind, "__annotations__", ())}:
            if not member.startswith("_") or member in _SPECIAL:
                yield f"{name}.{member}"
                if inspect.isfunction(value := getattr(kind, member, None)):
                    yield from _parameters(f"{name}.{member}", value)
        if inspect.isfunction(kind.__init__):
            yield from _parameters(name, kind)


def facts():
    found = set(inspector.__all__)
    for name in inspector.__all__:
        value = getattr(inspector, name)
        found.update((_members if inspect.isclass(value) else _parameters)(name, value))
    for name, command in typer.main.get_command(app).commands.items():
        flags = (flag for each in command.params for flag in each.opts if flag.startswith("-"))
        found.update([f"allocscope {name}", *(f"allocscope {name} {flag}" for flag in flags)])
    return found


if __name__ == "__main__":
    print(*sorted(facts()), sep="\n")
