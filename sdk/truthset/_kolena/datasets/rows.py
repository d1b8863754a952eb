"""Turns a keyed frame into samples, ground truths or inferences, and back.

Their classes exist only in the stored layout, with a field for each column. So every process reads
them as the same stand-ins.
"""

from __future__ import annotations

import keyword
import mimetypes
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset._kolena.datasets.cells import Form, as_index, pandas, to_column, to_series
from truthset_schemas import sample
from truthset_schemas.annotation import Annotation
from truthset_schemas.cases import CaseContent
from truthset_schemas.classes import class_name, class_names
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import TYPE, ClassRecord, Layout, type_tags
from truthset_schemas.data_object import DataObject
from truthset_schemas.frozen import FrozenList

NAMESPACE = "truthset.dataset"
_RESERVED = frozenset([*dir(DataObject), *keyword.kwlist, "data_type", "metadata", "mro", "self"])
_MEDIA: dict[str, type] = {
    "image": sample.Image,
    "audio": sample.Audio,
    "video": sample.BaseVideo,
    "text": sample.Document,
    "application/pdf": sample.Document,
}
# Python knows these only on some systems.
_SUFFIXES: dict[str, type] = {
    "pcd": sample.PointCloud,
    "webp": sample.Image,
    **dict.fromkeys(["flac", "ogg", "opus", "aac", "m4a"], sample.Audio),
}


def to_content(frame: Any, id_fields: Sequence[Any]) -> tuple[CaseContent, list[Form]]:
    """Return a dataset's rows, and the forms of its columns.

    Nothing says which columns are labels, so the ground truth has all but the ids and the input.
    The sample has all but the annotations.
    """
    columns, forms = _to_fields(frame)
    plain = [form for form in forms if not _has_annotations(columns[form["field"]].layout)]
    own = {form["field"]: columns[form["field"]] for form in plain if form["field"] == form["name"]}
    odd = {str(form["name"]): columns[form["field"]] for form in plain if form["field"] not in own}
    if "metadata" in odd and odd["metadata"].layout.kind == "record":
        odd = odd.pop("metadata").fields() | odd  # Its keys can then be sliced by.
    inputs = own.keys() & {*id_fields, "locator" if "locator" in own else "text"}
    truths = {field: column for field, column in columns.items() if field not in inputs}
    fields = own | ({"metadata": build.records(odd, len(frame))} if odd else {})
    samples = _objects("Datapoint", _sample_bases(own, len(frame)), fields)
    ground_truths = _objects("DatasetTruth", [sample.GroundTruth] * len(frame), truths)
    return CaseContent(FrozenList(frame.index), samples, ground_truths), forms


def to_inferences(frame: Any) -> tuple[Column, list[Form]]:
    """Return the inferences for a frame of results, and the forms of its columns."""
    columns, forms = _to_fields(frame)
    return _objects("UploadedResult", [sample.Inference] * len(frame), columns), forms


def embedding_content(keys: Iterable[str], vectors: NDArray[Any]) -> CaseContent:
    """Return rows whose samples have only an `embedding`."""
    count, size = vectors.shape
    numbers = build.numbers(vectors.astype(np.float64).reshape(-1))
    fields = {"embedding": build.lists(numbers, np.arange(count + 1) * size)}
    samples = _objects("Datapoint", [sample.TestSample] * count, fields)
    return CaseContent(FrozenList(keys), samples, Column.of([sample.GroundTruth()] * count))


def _to_fields(frame: Any) -> tuple[dict[str, Column], list[Form]]:
    """Return the stored columns by field, and their forms. Raises `CellError`."""
    columns, forms = {}, []
    for name, field in _field_names(frame.columns.tolist()).items():
        columns[field], form = to_column(frame[name])
        forms.append({"name": name, "field": field, **form})
    return columns, forms


def to_frame(keys: Iterable[str], forms: Sequence[Form], *owners: Column) -> Any:
    """Return the keyed frame whose columns are the fields of these objects."""
    fields = {name: column for owner in owners for name, column in owner.fields().items()}
    columns = {form["name"]: to_series(fields[form["field"]], form) for form in forms}
    return pandas().DataFrame(columns).set_axis(as_index(keys))


def _field_names(names: Sequence[Any]) -> dict[Any, str]:
    """Return an identifier for each column, which is its own name where that will do."""
    fields = {name: _identifier(str(name)) for name in names}
    taken = {field for name, field in fields.items() if field == name}
    for name, field in fields.items():
        if field != name:
            while field in taken:
                field += "_"
            taken.add(field)
            fields[name] = field
    return fields


def _identifier(name: str) -> str:
    letters = (c if f"a{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
    field = "".join(letters)
    if not field.isidentifier() or field.startswith("_"):
        field = f"column_{field.lstrip('_')}"
    return f"{field}_" if field in _RESERVED else field


def _has_annotations(layout: Layout) -> bool:
    is_annotation = any(class_name(Annotation) in record.bases for record in layout.classes)
    return is_annotation or any(map(_has_annotations, layout.parts))


def _sample_bases(fields: Mapping[str, Column], count: int) -> list[type]:
    """Return the kind of each sample, going by the same columns as Kolena."""
    texts = {name for name, column in fields.items() if column.layout.kind == "str"}
    if "locator" in texts:
        suffixes = fields["file_extension"] if "file_extension" in texts else [None] * count
        return [
            sample.TestSample if locator is None else _base_for(f".{suffix}" if suffix else locator)
            for locator, suffix in zip(fields["locator"], suffixes, strict=True)
        ]
    if "text" in texts:
        return [sample.TestSample if text is None else sample.Text for text in fields["text"]]
    return [sample.TestSample] * count


def _base_for(locator: str) -> type:
    path = re.split("[?#]", locator)[0] if "://" in locator else locator
    suffix = path.rpartition(".")[2].lower() if "." in path else ""
    media = mimetypes.guess_type(f"file.{suffix}")[0] or ""
    known = _SUFFIXES.get(suffix) or _MEDIA.get(media) or _MEDIA.get(media.partition("/")[0])
    return known or sample.TestSample


def _objects(name: str, bases: Sequence[type], fields: Mapping[str, Column]) -> Column:
    """Return a column of objects with these fields, each of a subclass of its row's base."""
    classes = {}
    for base in dict.fromkeys(bases):
        kind = base.__name__.removeprefix("Base") if sample.TestSample in base.__bases__ else ""
        title = f"{NAMESPACE}:{kind}{name}"
        classes[base] = ClassRecord(title, tuple(class_names(base)), tuple(fields)).object_class
    bookkeeping = {}
    if len(classes) > 1:
        tags = dict(zip(classes, type_tags(list(map(class_name, classes.values()))), strict=True))
        bookkeeping[TYPE] = arrays.text_to_arrow([tags[base] for base in bases])
    return build.struct("object", fields, len(bases), None, list(classes.values()), bookkeeping)
