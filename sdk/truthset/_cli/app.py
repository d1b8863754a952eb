"""The table of commands, and the entry point.

Commands import what they need when they run, so that `--help` stays quick.
"""

from __future__ import annotations

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import truthset
from truthset._cli import (
    analysis,
    check,
    demo,
    evaluate,
    harness,
    leaderboard,
    mending,
    merge,
    run,
    sql,
    store,
    upkeep,
    versions,
    viewer,
)
from truthset._cli.options import Command
from truthset._cli.process import run_process

_STYLE: dict[str, Any] = {
    "no_args_is_help": True,
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


class _RootGroup(TyperGroup):
    """Lists `demo` and `evaluate` first. Typer would put every group last."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys(["demo", "evaluate", *super().list_commands(ctx)]))


app = typer.Typer(cls=_RootGroup, **_STYLE)
_COMMANDS: dict[str, Any] = {
    "run": run.run,
    "demo": demo.demo,
    "list": store.list_evaluations,
    "show": store.show,
    "leaderboard": leaderboard.leaderboard,
    "sql": sql.sql,
    "compare": analysis.compare,
    "weak-slices": analysis.weak_slices,
    "check": check.check,
    "view": viewer.view,
    "report": viewer.report,
    "rescore": mending.rescore,
    "save-case": mending.save_case,
    "mend": mending.mend,
    "merge": merge.merge,
    "export": sql.export,
    "tag": store.tag,
    "delete": upkeep.delete,
    "copy": upkeep.copy,
    "gc": upkeep.gc,
    "versions": versions.versions,
    "diff": versions.diff,
}
for _name, _function in _COMMANDS.items():
    app.command(_name, cls=Command)(_function)

_evaluate = typer.Typer(
    cls=evaluate.EvaluateGroup,
    help="Score predictions against ground truth, from files.",
    epilog="For an evaluator of your own, the command is module:Class or file.py:Class.",
    **_STYLE,
)
app.add_typer(_evaluate, name="evaluate")

_harness = typer.Typer(help="Test models whose makers may not see the ground truth.", **_STYLE)
_harness.command("serve", cls=Command)(harness.serve)
app.add_typer(_harness, name="harness")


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
