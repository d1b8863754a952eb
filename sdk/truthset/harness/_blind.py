"""Any test case, served without its ground truth.

Files that an inference names, such as masks, are embedded in it. The server never opens a posted
path, since that could point at the ground truth.
"""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from truthset._core.store.syncing import make_folder, write_synced
from truthset._io.files import atomic_write
from truthset._tasks.novelty.answers import Answers
from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.classes import class_name
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import ClassRecord
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import InputError, TruthsetError, UsageError, counted, listed, shown
from truthset_schemas.json_form import required_keys
from truthset_schemas.sample import Inference, TestSample
from truthset_schemas.settings import COUNT

BLIND = "BLIND"  # The protocol under which such cases are served.
_SUFFIX = r"(?:\.[A-Za-z0-9]{1,8})?"
_ATTACHED = re.compile(rf"data:;ending=({_SUFFIX});base64,(.*)", re.DOTALL)


@dataclass(frozen=True)
class BlindCase:
    """A test case to serve under the protocol `BLIND`. Agents get its samples, and a score.

    Attributes
    ----------
    inference_type
        The class that every posted inference must be.
    hide
        Fields of the samples, or keys of their metadata, that would give answers away.
    round_size
        How many samples are served at once.
    """

    case: TestCase[Any, Any]
    evaluator: Evaluator
    inference_type: type[Inference]
    _: KW_ONLY
    hide: Sequence[str] = ()
    round_size: int = 256

    def __post_init__(self) -> None:
        given: Any = self.inference_type
        is_inference = isinstance(given, type) and issubclass(given, Inference)
        for name, fits, takes in (
            ("case", isinstance(self.case, TestCase) and self.case, "a TestCase that has samples"),
            ("evaluator", isinstance(self.evaluator, Evaluator), "an instance of an Evaluator"),
            ("inference_type", is_inference, "a subclass of Inference"),
            ("hide", isinstance(self.hide, list | tuple), "a list of names"),
        ):
            if not fits:
                value = shown(getattr(self, name))
                raise UsageError(f"BlindCase.{name} cannot be {value}: it takes {takes}")
        object.__setattr__(self, "hide", tuple(self.hide))
        object.__setattr__(self, "round_size", COUNT.validate("round_size", self.round_size))
        if self.hide:
            self._check_hidden()

    def _check_hidden(self) -> None:
        names: dict[str, None] = {}
        for sample in content_of(self.case).samples:
            fields = (field.name for field in dataclasses.fields(sample))
            names |= dict.fromkeys([*fields, *_metadata_of(sample.to_dict())])
        if unknown := [name for name in self.hide if name not in names]:
            raise InputError(
                f"{listed(unknown)} cannot be hidden: the samples of {self.case.name!r} have "
                f"{listed(names, 20)}"
            )


def _metadata_of(data: Mapping[str, Any]) -> Mapping[str, Any]:
    return metadata if isinstance(metadata := data.get("metadata"), Mapping) else {}


def describe_samples(blind: BlindCase, rows: slice) -> list[dict[str, Any]]:
    """Each sample as JSON without its hidden fields, with a description of its class."""
    described = []
    for sample in content_of(blind.case).samples[rows]:
        hidden = {*blind.hide, *getattr(sample, "_answers", ())}
        data = {key: value for key, value in sample.to_dict().items() if key not in hidden}
        data.pop("data_type", None)
        if metadata := _metadata_of(data):
            data["metadata"] = {key: metadata[key] for key in metadata if key not in hidden}
        described.append({"type": _described_class(type(sample), hidden), "sample": data})
    return described


def _described_class(cls: type, hidden: Set[str]) -> dict[str, Any]:
    """A class that requires a hidden field is served under another name, without that field."""
    record = ClassRecord.of(cls)
    bases = (base for base in cls.__mro__[1:] if issubclass(base, TestSample))
    is_whole = hidden.isdisjoint(required_keys(cls))
    return {
        "name": record.name if is_whole else f"served:{cls.__qualname__}",
        "bases": [class_name(base) for base in bases if hidden.isdisjoint(required_keys(base))],
        "fields": [name for name in record.fields if is_whole or name not in hidden],
    }


def restore_sample(described: Mapping[str, Any]) -> TestSample:
    """Undo `describe_samples`, with the sample's own class if this process has defined it."""
    kind = described["type"]
    record = ClassRecord(kind["name"], tuple(kind["bases"]), tuple(kind["fields"]))
    sample: TestSample = record.object_class.from_dict(described["sample"])
    return sample


def parse_inferences(blind: BlindCase, posted: object, rows: slice, scope: str) -> Answers:
    """Validate one inference for each sample of a round, and keep each as JSON."""
    samples = content_of(blind.case).samples[rows]
    if not isinstance(posted, list) or len(posted) != len(samples):
        got = f"{len(posted):,}" if isinstance(posted, list) else shown(posted)
        raise InputError(
            f"{scope} takes a list of {counted(len(samples), 'inference')}, one for each sample in "
            f"order, not {got}"
        )
    texts = []
    for number, (sample, data) in enumerate(zip(samples, posted, strict=True), 1):
        try:
            inference = blind.inference_type.from_dict(data)
            if type(inference) is not blind.inference_type:
                raise InputError(f"it takes a {blind.inference_type.__name__}, not a subclass")
            check_mirror(sample, inference)
            texts.append(json.dumps(map_locators(inference.to_dict(), _require_embedded)))
        except (TruthsetError, ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{scope}, row {number}: {error}") from None
    return Answers(np.arange(rows.start, rows.stop), build.texts(texts))


def inferences_from(blind: BlindCase, parts: Sequence[Answers], uploads: Path) -> Column:
    """Undo `parse_inferences`, for all the rounds. Files that they hold go into `uploads`."""
    posted = [json.loads(text) for part in parts for text in part.values]
    placed = map_locators(posted, functools.partial(_extract_file, uploads))
    return Column.of(list(map(blind.inference_type.from_dict, placed)))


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


def _decode_file(locator: str) -> tuple[str, bytes]:
    with contextlib.suppress(ValueError):
        if match := _ATTACHED.fullmatch(locator):
            return match[1], base64.b64decode(match[2], validate=True)
    raise InputError(
        f"a locator cannot be {shown(locator)}: it takes the file itself, as in "
        "data:;ending=.png;base64,..."
    )


def _require_embedded(locator: str) -> str:
    _decode_file(locator)
    return locator


def _extract_file(folder: Path, locator: str) -> str:
    """Write an embedded file into the operator's folder, and return its path."""
    ending, content = _decode_file(locator)
    path = folder / (hashlib.sha256(content).hexdigest() + ending)
    if not path.is_file():
        make_folder(folder)
        with atomic_write(path) as partial:
            write_synced(partial, content)
    return str(path)
