"""Styles and scripts, and the samples' pictures and recordings."""

from __future__ import annotations

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from truthset._viewer.drawing.renderer import FULL, THUMBNAIL
from truthset._viewer.media import find_subjects
from truthset._viewer.rendering import STATIC, static
from truthset._viewer.routes.requests import CACHE_HEADERS, State
from truthset.analysis._metrics import run_results
from truthset_schemas.errors import NotFoundError

router = APIRouter(default_response_class=HTMLResponse)


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in STATIC:
        raise NotFoundError("there is no such file")
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(static(name), media_type=kind, headers=CACHE_HEADERS)


@router.get("/evaluations/{reference}/samples/{row}/media/{number}/{form}")
def media(
    state: State, reference: str, row: int, number: int, form: str, frame: int | None = None
) -> Response:
    """The URL has the index of a subject in a sample, and never a file path."""
    samples = run_results(state.open(reference).evaluation).batch.samples
    subjects = list(find_subjects(samples[row], frame=frame)) if 0 <= row < len(samples) else []
    if not 0 <= number < len(subjects) or (subject := subjects[number]).locator is None:
        raise NotFoundError("there is no such picture or recording")
    if form == "audio" and subject.is_audio:
        return Response(subject.audio(state.roots).wav(), media_type="audio/wav")
    if form not in ("small", "full"):
        raise NotFoundError("the media formats are small, full and audio")
    jpeg = subject.jpeg(state.roots, THUMBNAIL if form == "small" else FULL)
    return Response(jpeg, media_type="image/jpeg", headers=CACHE_HEADERS)
