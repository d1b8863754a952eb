"""A command under `truthset evaluate` for a registered evaluator, or for `module:Class`."""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import truthset as ts
from truthset._cli.objects import load_evaluator, names_an_object
from truthset._cli.options import (
    ByOption,
    JsonOption,
    ModelOption,
    NoStoreOption,
    PlotsOption,
    SetOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.scoring import Output
from truthset._io.terminal import printable
from truthset_schemas.errors import InputError, UsageError, shown


class Tasks(TyperGroup):
    """Looks for registered evaluators only when no built-in task will do, since that is slow."""

    def list_commands(self, ctx: Any) -> list[str]:
        from truthset._core.plugins import registered

        return list(dict.fromkeys([*super().list_commands(ctx), *registered()]))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if built_in := super().get_command(ctx, cmd_name):
            return built_in
        from truthset._core.plugins import registered

        if entries := registered().get(cmd_name):
            return _command(cmd_name, entries[0].value)
        return _command(cmd_name, cmd_name) if names_an_object(cmd_name) else None


def _command(name: str, origin: str) -> Any:
    def evaluate(
        truth: Annotated[Path, typer.Argument(metavar="TRUTH")],
        predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS")],
        model: ModelOption = None,
        where: WhereOption = None,
        by: ByOption = None,
        settings: SetOption = None,
        workers: Annotated[int, typer.Option(metavar="N", help="Processes to score with.")] = 1,
        concurrency: Annotated[
            int, typer.Option(metavar="N", help="Calls of the evaluator under way at once.")
        ] = 1,
        retries: Annotated[
            int, typer.Option(metavar="N", help="Further tries of a call that raises.")
        ] = 0,
        on_failure: Annotated[
            str,
            typer.Option(metavar="raise|record", help="With record, go on past a failed sample."),
        ] = "raise",
        reset: Annotated[bool, typer.Option("--reset", help="Reuse no saved result.")] = False,
        plots: PlotsOption = False,
        store: StoreOption = None,
        no_store: NoStoreOption = False,
        as_json: JsonOption = False,
    ) -> None:
        from truthset._core.plugins import read_files

        with contextlib.redirect_stdout(sys.stderr):  # What users' code prints is no result.
            evaluator = load_evaluator(name, parsed_settings(settings), "the evaluator")
        if not isinstance(evaluator, ts.Evaluator):
            raise UsageError(f"{name} gives {shown(evaluator)}, not a truthset.Evaluator")
        Output(store, no_store, where, by, plots, as_json).evaluate(
            lambda: read_files(evaluator, truth, predictions, model),
            evaluator,
            workers=workers,
            concurrency=concurrency,
            retries=retries,
            on_failure=on_failure,
            reset=reset,
        )

    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, help=printable(f"Score with {origin}."))(evaluate)
    return typer.main.get_command(app)


def named_evaluator(name: str | None, settings: list[str] | None) -> Any:
    """What `--evaluator` and `--set` make, if anything."""
    if name is None:
        if settings:
            raise InputError("--set gives arguments to --evaluator, which is missing")
        return None
    return load_evaluator(name, parsed_settings(settings))


def parsed_settings(given: list[str] | None) -> dict[str, Any]:
    """What `--set` gives. A value is JSON, or else text."""
    settings = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--set cannot be {text!r}: it takes NAME=VALUE, as in threshold=0.7")
        try:
            settings[name] = json.loads(value)
        except ValueError:
            settings[name] = value
    return settings
