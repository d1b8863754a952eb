"""Words a command's messages with its flags, in place of the Python arguments behind them."""

from __future__ import annotations

import functools
import inspect
import re
import warnings
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

from truthset_schemas.errors import InputError, TruthsetWarning

F = TypeVar("F", bound=Callable[..., None])

_RENAMED = {"area_ranges": "area_range"}
_OPENING = re.compile(r"^(\w+Evaluator: )(\w+)|^([a-z_]+)(?= cannot be|: it needs a name)")
# Quoted text is the user's, and stays. A plain word, such as `threshold`, may be only a word.
_MENTION = re.compile(r"""'[^']*'(?!\w)|"[^"]*"|(?<=[ (])([a-z]+(?:_[a-z]+)+)(=|(?=[ ,]|$))""")
_BOTH_WAYS = re.compile(
    r"\b[a-z_]+=\w+ \((--[a-z-]+)\)|\b[a-z_]+=\w+, (?=--)"
    r"|\b[a-z_]+ \((--[a-z-]+) on the command line\)"
)


def with_flags(command: F) -> F:
    """Let a command's errors and warnings name its flags."""
    names = inspect.signature(command).parameters.keys()

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        show = warnings.showwarning

        def show_flagged(message: Any, category: Any, *rest: Any, **more: Any) -> None:
            is_ours = issubclass(category, TruthsetWarning)
            show(flagged(str(message), names) if is_ours else message, category, *rest, **more)

        warnings.showwarning = show_flagged
        try:
            command(*args, **kwargs)
        except InputError as error:
            raise InputError(flagged(str(error), names)) from None
        finally:
            warnings.showwarning = show

    return cast(F, run)


def flagged(message: str, names: Collection[str]) -> str:
    """The message for a command with these parameters. With `settings`, it has `--set`."""

    def flag(name: str) -> str | None:
        name = _RENAMED.get(name, name)
        return f"--{name.replace('_', '-')}" if name in names else None

    def opening(found: re.Match[str]) -> str:
        name, is_of_evaluator = found[2] or found[3], found[1]
        otherwise = f"--set {name}" if is_of_evaluator and "settings" in names else found[0]
        return flag(name) or otherwise

    def mention(found: re.Match[str]) -> str:
        own = found[1] and flag(found[1])
        return f"{own}{' ' * bool(found[2])}" if own else found[0]

    message = _BOTH_WAYS.sub(lambda found: found[1] or found[2] or "", message)
    return _MENTION.sub(mention, _OPENING.sub(opening, message))
