"""The commands, and how they end.

Commands import what they need when they run, so that `--help` stays quick.
"""

from __future__ import annotations

import gc
import io
import os
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import truthset
from truthset._cli import (
    check,
    compare,
    demo,
    harness,
    merge,
    plugins,
    results,
    run,
    versions,
    viewer,
    weak_slices,
)
from truthset._io.terminal import printable
from truthset._tasks.classification import command as classification
from truthset._tasks.detection import command as detection
from truthset._tasks.scene_graph import command as scene_graph
from truthset._tasks.segmentation import command as segmentation
from truthset._tasks.sound import command as sound

BAD_INPUT = 2

_STYLE: dict[str, Any] = {
    "no_args_is_help": True,
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


class _Commands(TyperGroup):
    """Lists the commands to start with first. Typer would put every group last."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys(["demo", "evaluate", *super().list_commands(ctx)]))


app = typer.Typer(cls=_Commands, **_STYLE)
tasks = typer.Typer(
    cls=plugins.Tasks,
    help="Score predictions against ground truth, from files.",
    epilog="For an evaluator of your own, the command is module:Class or file.py:Class.",
    **_STYLE,
)

tasks.command("detection")(detection.detection)
tasks.command("classification")(classification.classification)
tasks.command("segmentation")(segmentation.segmentation)
tasks.command("sound-events")(sound.sound_events)
tasks.command("scene-graph")(scene_graph.scene_graph)
app.add_typer(tasks, name="evaluate")
app.command("run")(run.run)
app.command("demo")(demo.demo)
app.command("list")(results.list_evaluations)
app.command("show")(results.show)
app.command("sql")(results.sql)
app.command("compare")(compare.compare)
app.command("weak-slices")(weak_slices.weak_slices)
app.command("check")(check.check)
app.command("view")(viewer.view)
app.command("report")(viewer.report)
app.command("merge")(merge.merge)
app.command("export")(results.export)
app.command("delete")(results.delete)
app.command("versions")(versions.versions)
app.command("diff")(versions.diff)
blind = typer.Typer(help="Test models whose makers may not see the ground truth.", **_STYLE)
blind.command("serve")(harness.serve)
app.add_typer(blind, name="harness")


def _print_version(asked: bool) -> None:
    if asked:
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


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"warning: {printable(str(message))}", file=sys.stderr)


def main() -> None:
    """Run the command line. Bad input ends it with one message and status 2."""
    if sys.argv[1:2] != ["run"]:  # A user's model may need both.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads slow importing NumPy.
        gc.set_threshold(100_000)  # Importing makes many objects and no garbage.
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # The shell closed it.
            setattr(sys, stream, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = _show_warning
    warnings.simplefilter("once", truthset.TruthsetWarning)
    try:
        app(prog_name="truthset")
    except (truthset.TruthsetError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    finally:
        gc.freeze()  # Spares the collections that Python makes as it exits.
