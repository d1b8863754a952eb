"""What the routes share: the viewer's state, and a URL's selection."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import Depends, Request

from truthset._viewer.selection import Selection
from truthset._viewer.state import ViewerState

PER_PAGE = 12


CACHE_HEADERS = {"Cache-Control": "private, max-age=300"}


def _state(request: Request) -> Any:
    return request.app.state.viewer


def _selection(request: Request) -> Selection:
    return Selection.from_query(request.query_params)


State = Annotated[ViewerState, Depends(_state)]


Selected = Annotated[Selection, Depends(_selection)]
