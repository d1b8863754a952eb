"""`truthset view` and `truthset report`."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import truthset as ts
from truthset._cli import analysis_options as asking
from truthset._cli.options import (
    EvaluationArgument,
    EvaluatorOption,
    SetOption,
    StoreOption,
    WhereOption,
)
from truthset._cli.plugins import named_evaluator
from truthset._io.extras import optional_module
from truthset._io.terminal import printable
from truthset_schemas.errors import InputError, TruthsetWarning, checked_count, counted

MediaOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--media",
        metavar="DIR",
        help="A folder whose images and recordings may be shown. Repeatable.",
    ),
]


def view(
    store: StoreOption = None,
    media: MediaOption = None,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help="By default the first free from 8765."),
    ] = None,
    browser: Annotated[
        bool, typer.Option("--open", help="Open the viewer in the default browser.")
    ] = False,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a filter or a query may run.")
    ] = 10,
    evaluator: EvaluatorOption = None,
    settings: SetOption = None,
) -> None:
    """Look at evaluations and their failures in a browser."""
    for name in ("fastapi", "uvicorn"):
        optional_module(name, "server")
    from truthset._viewer.library import Library
    from truthset._viewer.server import listening, serve

    if not 0 < time_limit <= 86_400:
        raise InputError(f"--time-limit cannot be {time_limit:g}: it takes seconds, up to a day's")
    library = Library(
        ts.Store(store), media or (), named_evaluator(evaluator, settings), time_limit
    )
    with listening(port) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        print(printable(f"{library.store.path} is at {url} until you press Ctrl-C"), flush=True)
        if browser:
            import threading
            import webbrowser

            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        serve(library, listener)


def report(
    reference: EvaluationArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", help="The file to write.")
    ],
    baseline: Annotated[
        str | None, typer.Option(metavar="EVALUATION", help="Also compare it with this one.")
    ] = None,
    where: WhereOption = None,
    samples: Annotated[
        int, typer.Option(metavar="N", help="How many of the worst samples to show.")
    ] = 24,
    media: MediaOption = None,
    evaluator: EvaluatorOption = None,
    settings: SetOption = None,
    store: StoreOption = None,
) -> None:
    """Write numbers, plots and the worst samples as one HTML file."""
    from truthset._io.files import written_whole
    from truthset._viewer.media import Roots
    from truthset._viewer.report import report_of

    checked_count("--samples", samples, 0)
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise InputError(f"--output cannot be {output}: it takes a file, such as report.html")
    references = [reference] if baseline is None else [reference, baseline]
    whole, *others = asking.opened(store, references, evaluator, settings)
    roots = Roots(ts.Store(store).path, media or ())
    with written_whole(output) as partial:
        part = asking.narrowed(whole, None, where)
        page, notes = report_of(whole, part, where, next(iter(others), None), roots, samples)
        partial.write_bytes(page.encode())
    if notes:
        message = f"the report lacks {counted(len(notes), 'media file')}. {notes[0]}"
        warnings.warn(message, TruthsetWarning, stacklevel=1)
    print(printable(f"wrote {output} ({output.stat().st_size / 1e6:.1f} MB)"), file=sys.stderr)
