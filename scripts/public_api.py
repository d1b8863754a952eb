"""Finds the public modules, names and signatures, for the API reference and the release tests."""

import dataclasses
import importlib
import inspect
import pkgutil
import re

import truthset

# Users are handed these, so their constructors are not public.
HANDED_OUT = re.compile(
    r"truthset\.(Evaluation|analysis\.Confusion|evaluators\.BatchResult"
    r"|maite\.\w+(Dataset|Metric|Model)|workflow\.(TestCases|.*Editor))"
)


def public_modules(module=truthset):
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not found.name.startswith("_") or found.name in ("_experimental", "_utils"):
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
