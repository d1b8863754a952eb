"""Reads the bodies of requests, and describes them for OpenAPI."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException

from truthset._io.files import PADDING, padded, to_utf8
from truthset.harness._errors import ProtocolError, as_protocol_error
from truthset.harness._rules import MAX_REQUEST_BYTES, MAX_RESULT_TYPES
from truthset_schemas.errors import shown

JSON_BODY = ""  # The name under which a body that is not a form is its one part.


class Parts(dict[str, bytes]):
    """The parts of a body, by name."""

    def text(self, name: str) -> str:
        """A part that must be there, in any common encoding."""
        if name not in self:
            raise ProtocolError("MissingParamsError", f"the request has no {name or 'body'}")
        if self[name].startswith(b"\x1f\x8b"):  # Unpacked, it would escape the limit on size.
            raise ProtocolError("MalformedResults", f"{name} is compressed: post it as text")
        with as_protocol_error("MalformedResults"):
            return to_utf8(Path(name), padded(self[name]))[0][:-PADDING].tobytes().decode()

    def object(self, name: str) -> dict[str, Any]:
        """A part that must be a JSON object."""
        try:
            found = json.loads(self.text(name))
        except (ValueError, RecursionError) as error:
            raise ProtocolError(
                "BadParameter", f"{name or 'the body'} is not JSON: {error}"
            ) from None
        return as_object(name or "the body", found)


def as_object(name: str, found: object) -> dict[str, Any]:
    """Refuse JSON that is not an object."""
    if not isinstance(found, dict):
        raise ProtocolError("BadParameter", f"{name} cannot be {shown(found)}: it takes an object")
    return found


async def parts_of(request: Request) -> Parts:
    """Read a body whatever the method, since sail-on-client sends a form with a GET."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        body = await request.body()
        return Parts({JSON_BODY: body} if body else {})
    parts, most = Parts(), MAX_RESULT_TYPES + 1
    try:
        async with request.form(
            max_files=most, max_fields=most, max_part_size=MAX_REQUEST_BYTES
        ) as form:
            for name, part in form.multi_items():
                if name in parts:
                    raise ProtocolError("BadParameter", f"the form has {shown(name)} twice")
                parts[name] = part.encode() if isinstance(part, str) else await part.read()
    except (HTTPException, ValueError) as error:
        cause = getattr(error, "detail", error)
        raise ProtocolError("BadParameter", f"the form cannot be read: {cause}") from None
    return parts


def openapi_body(form: Mapping[str, str] | None = None, example: object = None) -> dict[str, Any]:
    """The OpenAPI description of a form of files, and of a JSON body like the example."""
    content: dict[str, Any] = {}
    if form:
        files = {
            name: {"type": "string", "format": "binary", "description": form[name]} for name in form
        }
        content["multipart/form-data"] = {"schema": {"type": "object", "properties": files}}
    if example:
        content["application/json"] = {"schema": {"type": "object"}, "example": example}
    return {"requestBody": {"content": content}}
