"""The table of commands, and the entry point.

Commands import what they need when they run, so that `--help` stays quick.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import truthset
from truthset._cli.options import Command
from truthset._cli.process import run_process

_STYLE: dict[str, Any] = {
    "no_args_is_help": True,
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


def _command(place: str) -> Callable[[str], Any]:
    def build(name: str) -> Any:
        single = typer.Typer(add_completion=False, rich_markup_mode=None)
        single.command(name, cls=Command)(resolve_name(f"truthset._cli.{place}"))
        return typer.main.get_command(single)

    return build


def _evaluate(name: str) -> Any:
    from truthset._cli.evaluate import EvaluateGroup

    summary = "Score predictions against ground truth, from files."
    epilog = "For an evaluator of your own, the command is module:Class or file.py:Class."
    group = typer.Typer(name=name, cls=EvaluateGroup, help=summary, epilog=epilog, **_STYLE)
    return typer.main.get_group(group)


def _harness(name: str) -> Any:
    from truthset._cli.harness import serve

    summary = "Test models whose makers may not see the ground truth."
    group = typer.Typer(name=name, help=summary, **_STYLE)
    group.command("serve", cls=Command)(serve)
    return typer.main.get_group(group)


_COMMANDS = {
    "demo": _command("demo:demo"),
    "evaluate": _evaluate,
    "run": _command("run:run"),
    "list": _command("store:list_evaluations"),
    "show": _command("store:show"),
    "leaderboard": _command("leaderboard:leaderboard"),
    "sql": _command("sql:sql"),
    "compare": _command("analysis:compare"),
    "weak-slices": _command("analysis:weak_slices"),
    "check": _command("check:check"),
    "view": _command("viewer:view"),
    "report": _command("viewer:report"),
    "rescore": _command("mending:rescore"),
    "save-case": _command("mending:save_case"),
    "mend": _command("mending:mend"),
    "merge": _command("merge:merge"),
    "export": _command("sql:export"),
    "tag": _command("store:tag"),
    "delete": _command("upkeep:delete"),
    "copy": _command("upkeep:copy"),
    "gc": _command("upkeep:gc"),
    "versions": _command("versions:versions"),
    "diff": _command("versions:diff"),
    "harness": _harness,
}


class _RootGroup(TyperGroup):
    """Builds a command when it is asked for, so that running one imports no other."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        del self.commands

    @functools.cached_property
    def commands(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: build(name) for name, build in _COMMANDS.items()}

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Return the command of this name, or None."""
        return _COMMANDS[cmd_name](cmd_name) if cmd_name in _COMMANDS else None


app = typer.Typer(cls=_RootGroup, **_STYLE)


def _print_version(requested: bool) -> None:
    if requested:
        print(f"truthset {truthset.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Score a model once, keep every match, ask anything later."""


def main() -> None:
    """Run the command line."""
    run_process(app)
