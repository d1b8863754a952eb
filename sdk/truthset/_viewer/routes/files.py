"""Styles and scripts, and the samples' pictures and recordings."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Response
from fastapi.responses import FileResponse, HTMLResponse

from truthset._viewer.drawing.renderer import FULL, THUMBNAIL
from truthset._viewer.media import find_subjects
from truthset._viewer.recordings.playback import delete_copies, playable_file
from truthset._viewer.recordings.segment import STOPPING, AudioSegment
from truthset._viewer.recordings.spectrogram import spectrogram
from truthset._viewer.rendering import STATIC, static
from truthset._viewer.routes.requests import CACHE_HEADERS, State
from truthset.analysis._metrics import run_results
from truthset_schemas.errors import NotFoundError

Seconds = Annotated[float | None, Query(ge=-1e9, le=1e9)]


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    STOPPING.set()
    delete_copies()


router = APIRouter(default_response_class=HTMLResponse, lifespan=_lifespan)


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in STATIC:
        raise NotFoundError("there is no such file")
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(static(name), media_type=kind, headers=CACHE_HEADERS)


@router.get("/evaluations/{reference}/samples/{row}/media/{number}/{form}")
def media(
    state: State,
    reference: str,
    row: int,
    number: int,
    form: str,
    frame: int | None = None,
    start: Seconds = None,
    end: Seconds = None,
    top: Annotated[float | None, Query(ge=1)] = None,
) -> Response:
    """The URL has the index of a subject in a sample, and never a file path.

    A spectrogram can be limited to the times from `start` to `end`, and to `top` hertz.
    """
    opened = state.open(reference)
    samples, roots = run_results(opened.evaluation).batch.samples, opened.gallery.roots
    subjects = list(find_subjects(samples[row], frame=frame)) if 0 <= row < len(samples) else []
    if not 0 <= number < len(subjects) or (subject := subjects[number]).locator is None:
        raise NotFoundError("there is no such picture or recording")
    if form == "audio" and subject.is_audio:
        path, media_type = playable_file(AudioSegment.of(subject, roots))
        return FileResponse(path, media_type=media_type, headers={"Cache-Control": "no-store"})
    if form not in ("small", "full"):
        raise NotFoundError("the media formats are small, full and audio")
    if subject.is_audio:
        segment = AudioSegment.of(subject, roots)
        if start is not None and end is not None:
            segment = replace(segment, start=start, end=end)
        jpeg = spectrogram(segment, is_thumbnail=form == "small", top=top)
    else:
        jpeg = subject.jpeg(roots, THUMBNAIL if form == "small" else FULL)
    return Response(jpeg, media_type="image/jpeg", headers=CACHE_HEADERS)
