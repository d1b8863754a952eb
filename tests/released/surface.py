"""Lists all that programs can rely on. Run it to add what is new to `surface.txt`."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import tempfile
from pathlib import Path

import typer

import truthset
from truthset._cli.app import app
from truthset._core.sql.views import VIEWS
from truthset.harness._server.routes import router

PINNED = Path(__file__).with_name("surface.txt")
# Users are handed these, so their constructors are not public.
HANDED_OUT = re.compile(
    r"truthset\.(Evaluation|analysis\.Confusion|maite\.\w+(Dataset|Metric|Model)"
    r"|workflow\.(TestCases|.*Editor))"
)


def public_modules(module=truthset):
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not found.name.startswith("_") or found.name == "_experimental":
            yield from public_modules(importlib.import_module(f"{module.__name__}.{found.name}"))


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("truthset")


class Shown(str):
    __repr__ = str.__str__


def signature(function):
    """Without annotations, and without defaults that do not print alike everywhere."""

    def plain(parameter):
        default = parameter.default
        if not isinstance(default, bool | int | float | str | tuple | None):
            default = default if default is parameter.empty else Shown("...")
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    kept = [plain(one) for one in parameters if one.name != "self" and one.name[0] != "_"]
    return str(inspect.Signature(kept))


def members(cls, known):
    """Public attributes, but for those that come from another public class."""
    inherited = {name for base in cls.__mro__[1:] if base in known for name in dir(base)}
    ours = [base for base in cls.__mro__ if is_ours(base)]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(cls):  # Its fields are in its signature.
        names -= {field.name for field in dataclasses.fields(cls)}
    return sorted(name for name in names - inherited if not name.startswith("_"))


def exports():
    """Each public name's path, what it names, and the first path to that."""
    first = {}
    for module in public_modules():
        for name in getattr(module, "__all__", ()):
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path, thing, first.setdefault(id(thing), path)


def parameters(path, thing):
    """How it is called, or nothing if users do not call it."""
    is_raised = inspect.isclass(thing) and issubclass(thing, BaseException)
    is_called = callable(thing) and not is_raised and not HANDED_OUT.fullmatch(path)
    return signature(thing) if is_called else ""


def entries(path, thing, classes):
    """A public thing and its members, each with its path."""
    yield path, thing
    for name in members(thing, classes) if inspect.isclass(thing) else ():
        yield from entries(f"{path}.{name}", getattr(thing, name), classes)


def public_classes():
    return {thing: first for _, thing, first in exports() if inspect.isclass(thing)}


def python_lines():
    classes = public_classes()
    for path, thing, first in exports():
        if first != path:
            yield f"{path} = {first}"
        elif not is_ours(thing):
            yield path
        else:
            for place, one in entries(path, thing, classes):
                bases = [
                    classes[base] for base in getattr(one, "__mro__", ())[1:] if base in classes
                ]
                yield f"{place}{parameters(place, one)}" + (f" is a {bases[0]}" if bases else "")


def command_lines(command, path):
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            yield f"{path} {parameter.name.upper()}{'' if parameter.required else '?'}"
        else:
            yield f"{path} {' '.join(parameter.opts + parameter.secondary_opts)}"
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from command_lines(inner, f"{path} {name}")


def view_lines():
    with tempfile.TemporaryDirectory() as folder:
        for view in VIEWS:
            for name, kind, *_ in truthset.Store(folder).sql(f"DESCRIBE {view}").fetchall():
                is_fixed = VIEWS[view].get(name, kind)  # Users' fields decide the others' types.
                yield f"view {view}.{name}" + (f" {kind}" if is_fixed else "")


def route_lines():
    for route in router.routes:
        names = ", ".join(one.name for one in route.dependant.query_params)
        yield f"route {' '.join(sorted(route.methods))} {route.path}({names})"


def surface():
    commands = command_lines(typer.main.get_command(app), "truthset")
    return [*python_lines(), *commands, *route_lines(), *view_lines()]


def is_kept(pinned, offered):
    """Whether a line is offered as it is, or with further options that go by name."""
    call = re.fullmatch(r"([\w.]+)\((.*)\)(.*)", pinned)
    if pinned in offered or call is None:
        return pinned in offered
    name, before, rest = map(re.escape, call.groups())
    opening = "" if re.search(r"(^|, )\*", call[2]) else r"(, )?\*"
    longer = re.compile(rf"{name}\({before}{opening}(, \w+=[^,()]+)+\){rest}")
    return any(map(longer.fullmatch, offered))


if __name__ == "__main__":
    known = set(PINNED.read_text().splitlines())
    with PINNED.open("a") as file:
        file.writelines(f"{line}\n" for line in surface() if line not in known)
