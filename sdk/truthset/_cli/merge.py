"""`truthset merge`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import truthset as ts
from truthset._cli.flags import with_flags
from truthset._cli.options import (
    ByOption,
    EvaluatorOption,
    JsonOption,
    NoStoreOption,
    PlotsOption,
    SetOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.plugins import named_evaluator
from truthset._cli.results import existing_store
from truthset._cli.scoring import Output
from truthset._io.progress import Activity
from truthset_schemas.errors import NotFoundError

if TYPE_CHECKING:
    from truthset import Evaluation, Store


@with_flags
def merge(
    references: Annotated[
        list[str],
        typer.Argument(
            metavar="EVALUATION...", help="Each shard's id, or a model's name for its latest."
        ),
    ],
    sources: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="DIR", help="A store that has shards, if not --store. Repeatable."
        ),
    ] = None,
    tests: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The stored test case or suite that the shards make up."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The joined test case's name.")
    ] = None,
    interleaved: Annotated[
        bool, typer.Option("--interleaved", help="Take a sample from each shard in turn.")
    ] = False,
    drop_repeats: Annotated[
        bool, typer.Option("--drop-repeats", help="Count a sample that several shards hold once.")
    ] = False,
    evaluator: EvaluatorOption = None,
    settings: SetOption = None,
    where: WhereOption = None,
    by: ByOption = None,
    plots: PlotsOption = False,
    store: StoreOption = None,
    no_store: NoStoreOption = False,
    as_json: JsonOption = False,
) -> None:
    """Join evaluations of disjoint shards, with exact metrics."""
    holders = list(map(existing_store, sources)) if sources else [existing_store(store)]
    destination = ts.Store(store)
    given = named_evaluator(evaluator, settings)
    with Activity("merging"):
        merged = ts.merge(
            [shard for reference in references for shard in _shards(holders, reference)],
            tests=None if tests is None else _stored_tests([destination, *holders], tests),
            name=name,
            interleaved=interleaved,
            drop_repeats=drop_repeats,
            evaluator=given,
        )
    Output(store, no_store, where, by, plots, as_json).report(
        merged, None if no_store else destination, is_stored=False
    )


def _shards(stores: list[Store], reference: str) -> list[Evaluation]:
    """What a reference names in each store that has it. Copies of one evaluation count once."""
    found, misses = dict[str, "Evaluation"](), []
    for store in stores:
        try:
            shard = store.evaluation(reference)
            found.setdefault(shard.id, shard)
        except NotFoundError as error:
            misses.append(error)
    # An id is in one store, but a model's name that one lacks means that a shard is missing.
    if not found or (misses and any(one.model == reference for one in found.values())):
        raise misses[0]
    return list(found.values())


def _stored_tests(stores: list[Store], name: str) -> Any:
    store = next((one for one in stores if one.versions(name)), stores[0])
    is_suite = any(version.kind == "suite" for version in store.versions(name))
    return store.test_suite(name) if is_suite else store.test_case(name)
