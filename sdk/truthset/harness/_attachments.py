"""Files that an inference names, such as masks, are embedded in it.

The server never opens a posted path, since that could point at the ground truth.
"""

from __future__ import annotations

import base64
import binascii
import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from truthset._core.store.syncing import make_folder, write_synced
from truthset._io.files import atomic_write
from truthset_schemas.errors import InputError, shown

_SUFFIX = r"(?:\.[A-Za-z0-9]{1,8})?"
_ATTACHED = re.compile(rf"data:;ending=({_SUFFIX});base64,(.*)", re.DOTALL)


def map_locators(data: Any, change: Callable[[str], str]) -> Any:
    """A JSON form, with each locator in it changed."""
    if isinstance(data, Mapping):
        return {
            key: change(item)
            if key == "locator" and isinstance(item, str)
            else map_locators(item, change)
            for key, item in data.items()
        }
    return [map_locators(item, change) for item in data] if isinstance(data, list) else data


def embed_file(locator: str) -> str:
    """Return a `data:` locator with the contents of the agent's file."""
    path = Path(locator)
    try:
        content = base64.b64encode(path.read_bytes()).decode()
    except (OSError, ValueError) as error:
        raise InputError(
            f"an inference names {shown(locator)}, which cannot be sent: {error}"
        ) from None
    ending = path.suffix if re.fullmatch(_SUFFIX, path.suffix) else ""
    return f"data:;ending={ending};base64,{content}"


def _contents(locator: str) -> tuple[str, bytes]:
    try:
        if found := _ATTACHED.fullmatch(locator):
            return found[1], base64.b64decode(found[2], validate=True)
    except (binascii.Error, ValueError):
        pass
    raise InputError(
        f"a locator cannot be {shown(locator)}: it takes the file itself, as in "
        "data:;ending=.png;base64,..."
    )


def require_embedded(locator: str) -> str:
    """Refuse a locator that does not hold its file."""
    _contents(locator)
    return locator


def extract_file(folder: Path, locator: str) -> str:
    """Write an embedded file into the operator's folder, and return its path."""
    ending, content = _contents(locator)
    path = folder / (hashlib.sha256(content).hexdigest() + ending)
    if not path.is_file():
        make_folder(folder)
        with atomic_write(path) as partial:
            write_synced(partial, content)
    return str(path)
