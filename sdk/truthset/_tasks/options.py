"""Command-line options that several tasks declare, and the parsers of their values."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from truthset_schemas.errors import InputError, ParameterError

ClassesOption = Annotated[
    str | None,
    typer.Option(
        "--classes",
        metavar="LIST|FILE",
        help="The name of each class number, as in cat,dog or 1=cat,5=dog, or a file of them.",
    ),
]
IgnoreLabelOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LABEL", help="Leave out samples with this true label, such as -1. Repeatable."
    ),
]
MergeClassesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--merge-classes",
        metavar="NEW=OLD,...",
        help="Score classes as one, as in vehicle=car,truck. Repeatable.",
    ),
]
MinAreaOption = Annotated[
    float | None,
    typer.Option("--min-area", metavar="PIXELS", help="Ignore objects of a smaller area."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="An argument of the evaluator or the model. Repeatable."
    ),
]
SplitOption = Annotated[
    str | None,
    typer.Option(
        "--split",
        metavar="NAME",
        help="The split to read. By default, the first of val, test and train.",
    ),
]


def parse_numbers(parameter: str, text: str | None, kind: Callable[[str], Any] = float) -> Any:
    """Parse a comma-separated list of numbers into a tuple. None stays None."""
    if text is None:
        return None
    try:
        return tuple(map(kind, text.strip("[]() ").replace(",", " ").split()))
    except ValueError:
        expected = "whole numbers" if kind is int else "numbers"
        problem = f"cannot be {text!r}: it takes {expected} separated by commas"
        raise ParameterError(parameter, problem) from None


def parse_pairs(flag: str, texts: list[str] | None, form: str) -> dict[str, str]:
    """Parse a repeatable `KEY=VALUE` option. `form` describes it in the error."""
    pairs = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{flag} cannot be {text!r}: it takes {form}")
        pairs[key] = value
    return pairs


def parse_merges(texts: list[str] | None) -> dict[str, list[str]] | None:
    """Parse `--merge-classes`. A name that is given again gains the further classes."""
    merges: dict[str, list[str]] = {}
    for text in texts or ():
        form = "NEW=OLD,..., as in vehicle=car,truck"
        ((name, members),) = parse_pairs("--merge-classes", [text], form).items()
        merges.setdefault(name.strip(), []).extend(item.strip() for item in members.split(","))
    return merges or None


def parse_settings(texts: list[str] | None) -> dict[str, Any]:
    """Parse `--set`. A value that is not JSON is taken as text."""
    settings = parse_pairs("--set", texts, "NAME=VALUE, as in threshold=0.7")
    for name, value in settings.items():
        with contextlib.suppress(ValueError):
            settings[name] = json.loads(value)
    return settings


def parse_classes(text: str | None) -> Any:
    """Parse `--classes`, which is a path or a comma-separated list of names."""
    if text is None:
        return None
    from truthset._io.name_lists import parse_names
    from truthset._io.table_paths import parse_table_path

    file = str(parse_table_path(Path(text)).file) if "#" in text else text
    is_list = "," in file or not re.search(r"/|\.\w+$", file)
    return parse_names(text.split(",")) if is_list and not os.path.exists(file) else Path(text)
