"""A command under `truthset evaluate` for each evaluator that another package registers."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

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
from truthset._text import printable
from truthset_schemas.errors import InputError


class Tasks(TyperGroup):
    """Looks for registered evaluators only when no built-in task will do, since that is slow."""

    def list_commands(self, ctx: Any) -> list[str]:
        from truthset._plugins import registered

        return list(dict.fromkeys([*super().list_commands(ctx), *registered()]))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if built_in := super().get_command(ctx, cmd_name):
            return built_in
        from truthset._plugins import registered

        entries = registered().get(cmd_name)
        return _command(cmd_name, entries[0].value) if entries else None


def _command(name: str, origin: str) -> Any:
    def evaluate(
        truth: Annotated[Path, typer.Argument(metavar="TRUTH")],
        predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS")],
        model: ModelOption = None,
        where: WhereOption = None,
        by: ByOption = None,
        settings: SetOption = None,
        workers: Annotated[int, typer.Option(metavar="N", help="Processes to score with.")] = 1,
        plots: PlotsOption = False,
        store: StoreOption = None,
        no_store: NoStoreOption = False,
        as_json: JsonOption = False,
    ) -> None:
        from truthset._plugins import make_evaluator, read_files

        evaluator = make_evaluator(name, parsed_settings(settings))
        output = Output(store, no_store, where, by, plots, as_json)
        output.evaluate(
            lambda: read_files(evaluator, truth, predictions, model), evaluator, workers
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
    from truthset._cli.objects import load_evaluator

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
