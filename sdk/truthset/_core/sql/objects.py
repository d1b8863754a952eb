"""Lists the objects that have a size, wherever they are in a ground truth or an inference."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from truthset._core.sql.projection import presented, type_of
from truthset._core.sql.quoting import literal, quote_name, quote_text
from truthset_schemas.annotation.rotated import ORIENTED_BOX
from truthset_schemas.columns.layout import Layout

# Each view's side of a match, and the column of `samples` that holds its objects.
SIDES = {"true_objects": ("target", "ground_truth"), "predicted_objects": ("source", "inference")}
# An object has a size if it has one of these sets of fields.
SHAPES = [
    ("top_left", "bottom_right"),
    ("points",),
    ("size", "counts"),
    ("size", "polygons"),
    ("dimensions",),
    ("start", "end"),
    ("width", "height"),
    ("area",),
]
OUTLINED = SHAPES[:-1]  # An object with only an area takes its width and height from a field.
FROM_EXTRAS = ("label", "score", "area")
# The fields that are read from an object. One of another type is NULL.
PARTS = {
    **dict.fromkeys(["label", "counts"], "VARCHAR"),
    **dict.fromkeys(["score", "stated_area", "start", "end", "width", "height", "area"], "DOUBLE"),
    **dict.fromkeys(["top_left", "bottom_right", "stated_size", "size"], "DOUBLE[]"),
    **dict.fromkeys(["dimensions", "visibility"], "DOUBLE[]"),
    "points": "DOUBLE[][]",
    "polygons": "DOUBLE[][][]",
}
BUILT_IN = "truthset:"  # How the stored names of our own classes begin.
POLYGON = f"{BUILT_IN}Polygon"

# The shoelace formula.
_RING_AREA = """abs(list_sum(list_transform(ring, lambda p, i:
    p[1] * ring[i % len(ring) + 1][2] - p[2] * ring[i % len(ring) + 1][1]))) / 2"""
# COCO's compressed counts: five bits to a character, and a sixth that says whether more follow.
_DIFFERENCES = """list_transform(regexp_extract_all(counts, '[P-o]*[0-O]'), lambda digits:
    list_sum(list_transform(range(len(digits)), lambda i:
        ((ascii(digits[i + 1]) - 48) & 31) << (5 * i)))::BIGINT
    - (((ascii(digits[-1]) - 48) >> 4) << (5 * len(digits))))"""
# Runs go down the columns, and every second one is set. From the fourth, each is stored as its
# difference from the run two before. The first item is the state that the others are folded into.
_RUN = "(item.run + if(so_far.count > 2, so_far.before, 0))"
_IS_SET = f"(so_far.count % 2 = 1 AND {_RUN} > 0)"
_ROWS = "size[1]::BIGINT"
_LAST = f"(so_far.stop + {_RUN} - 1)"
_WRAPS = f"(so_far.stop // {_ROWS} < {_LAST} // {_ROWS})"
_PIXELS = f"""list_reduce(
    list_transform(list_prepend(0, {_DIFFERENCES}), lambda run: {{
        run: run, before: 0::BIGINT, count: 0::BIGINT, stop: 0::BIGINT, area: 0::BIGINT,
        x0: NULL::BIGINT, x1: NULL::BIGINT, y0: NULL::BIGINT, y1: NULL::BIGINT
    }}),
    lambda so_far, item: {{
        run: {_RUN}, before: so_far.run, count: so_far.count + 1, stop: so_far.stop + {_RUN},
        area: so_far.area + if({_IS_SET}, {_RUN}, 0),
        x0: coalesce(so_far.x0, if({_IS_SET}, so_far.stop // {_ROWS}, NULL)),
        x1: if({_IS_SET}, {_LAST} // {_ROWS} + 1, so_far.x1),
        y0: least(so_far.y0, if({_IS_SET}, if({_WRAPS}, 0, so_far.stop % {_ROWS}), NULL)),
        y1: greatest(so_far.y1, if({_IS_SET}, if({_WRAPS}, {_ROWS}, {_LAST} % {_ROWS} + 1), NULL))
    }}
)"""


def _extent(name: str, axis: int, low: str, high: str) -> str:
    along = f"list_transform(outline, lambda p: p[{axis}])"
    return f"""coalesce(
        {name}, stated_size[{axis}], bottom_right[{axis}] - top_left[{axis}],
        list_max({along}) - list_min({along}), dimensions[{axis}],
        pixels.{high} - pixels.{low}, if(pixels.area = 0, 0, NULL)
    )"""


def measured(view: str, found: str) -> str:
    """Return the rows of a view of objects.

    `found` is a relation with `evaluation_id`, `sample_id`, `field`, `position`, `is_polygon` and
    the columns of `PARTS`.
    """
    side, _ = SIDES[view]
    measures = "pixels.area, enclosed, across * down"
    # As in detection, a prediction's `area` does not replace the one that can be measured.
    areas = f"area, {measures}" if side == "target" else f"{measures}, area"
    return f"""(
        SELECT evaluation_id, sample_id, field AS {side}_field, position AS {side}_index, label,
            score AS confidence, coalesce(across, "end" - "start") AS width, down AS height,
            coalesce(stated_area, {areas}) AS area
        FROM (
            SELECT *, {_extent("width", 1, "x0", "x1")} AS across,
                {_extent("height", 2, "y0", "y1")} AS down
            FROM (
                SELECT *,
                    CASE WHEN counts IS NOT NULL THEN {_PIXELS} END AS pixels,
                    coalesce(polygons, if(is_polygon, [points], NULL)) AS rings,
                    coalesce(
                        flatten(rings),
                        list_filter(points, lambda p, i: coalesce(visibility[i], 1) > 0)
                    ) AS outline,
                    list_sum(list_transform(rings, lambda ring: {_RING_AREA})) AS enclosed
                FROM {found}
            )
        )
    )"""


def found_in(view: str, relation: str, row: Layout) -> list[str]:
    """Return relations that `measured` takes, given rows with the columns of `samples`."""
    _, column = SIDES[view]
    return [
        f"(SELECT evaluation_id, sample_id, found.* FROM (SELECT evaluation_id, sample_id, "
        f"unnest({objects}) AS found FROM {relation}))"
        for objects in _inside(column, row.part(column) or Layout("none"), "", 0)
    ]


def _children(value: str, layout: Layout) -> Iterator[tuple[str, str, Layout]]:
    for name, stored, part in zip(layout.names, layout.column_names, layout.parts, strict=True):
        yield name, f"struct_extract({value}, {quote_text(stored)})", part


def _held(value: str, layout: Layout, path: str, depth: int) -> Iterator[str]:
    """Yield lists of the objects in a field, with paths as `truthset_schemas.field_paths` has."""
    if layout.kind == "union":
        for _, member, part in _children(value, layout):
            yield from _held(member, part, path, depth)
        return
    for item in _as_objects(value, layout, path, "0"):
        yield f"CASE WHEN {item[0]} IS NOT NULL THEN [{item[1]}] END"
    yield from _inside(value, layout, path, depth)


def _inside(value: str, layout: Layout, path: str, depth: int) -> Iterator[str]:
    item, number = f"item{depth}", f"number{depth}"

    def each(items: str, lists: str) -> str:
        return f"flatten(list_transform({items}, lambda {item}, {number}: {lists}))"

    if layout.kind in ("list", "tuple"):
        for own, entry in _as_objects(item, layout.parts[0], path, f"{number} - 1"):
            entries = f"lambda {item}, {number}: CASE WHEN {own} IS NOT NULL THEN {entry} END"
            yield f"list_filter(list_transform({value}, {entries}), lambda x: x IS NOT NULL)"
        at = f"{path} || '[' || ({number} - 1) || ']'"
        yield from (each(value, lists) for lists in _inside(item, layout.parts[0], at, depth + 1))
    elif layout.kind == "map":
        at = f"{path} || '[' || to_json({item}.key)::VARCHAR || ']'"
        for lists in _held(f"{item}.value", layout.parts[1], at, depth + 1):
            yield each(f"map_entries({value})", lists)
    elif layout.is_struct and not _is_built_in_shape(layout):
        for position, (name, child, part) in enumerate(_children(value, layout)):
            if layout.kind == "union":
                yield from _inside(child, part, path, depth)
            elif layout.kind == "row":
                for own, entry in _as_objects(child, part, path, str(position)):
                    yield f"CASE WHEN {own} IS NOT NULL THEN [{entry}] END"
                yield from _inside(child, part, f"{path} || '[{position}]'", depth)
            else:
                key = json.dumps(name, ensure_ascii=False)
                step = f"[{key}]" if layout.kind == "record" else f".{name}"
                at = f"{path} || {literal(step)}" if path else literal(name)
                yield from _held(child, part, at, depth)


def _has_shape(layout: Layout, shapes: Sequence[Sequence[str]] = SHAPES) -> bool:
    return layout.kind == "object" and any(set(layout.names).issuperset(shape) for shape in shapes)


def _is_built_in_shape(layout: Layout) -> bool:
    """Whether its fields are parts of it, as an instance's mask is, and not further objects."""
    return _has_shape(layout) and all(cls.name.startswith(BUILT_IN) for cls in layout.classes)


def _as_objects(value: str, layout: Layout, path: str, index: str) -> Iterator[tuple[str, str]]:
    """If a value is an object, yield it and its entry. It may take its shape from a field."""
    children = list(_children(value, layout)) if layout.kind in ("object", "union") else []
    if layout.kind == "union":
        for _, member, part in children:
            yield from _as_objects(member, part, path, index)
        return
    holders = [(value, layout)]
    if not _has_shape(layout, OUTLINED):
        holders += [(child, part) for _, child, part in children if _has_shape(part)][:1]
    if not _has_shape(shape := holders[-1][1]):
        return
    is_polygon = any(POLYGON in (cls.name, *cls.bases) for cls in shape.classes)
    entries = [f"field: {path}", f"position: ({index})::BIGINT", f"is_polygon: {is_polygon}"]
    fields = [field for holder in holders for field in _children(*holder)]
    extras = [(child, part) for name, child, part in fields if name == "extras" and part.is_struct]
    fields += [field for one in extras for field in _children(*one) if field[0] in FROM_EXTRAS]
    fields += _corners_of_oriented_box(fields, extras)
    for part_name, kind in PARTS.items():
        given = [
            _read_as(presented(child, part), part, kind)
            for name, child, part in fields
            if name == part_name and _can_be_read(part, part_name)
        ]
        entries.append(f"{quote_name(part_name)}: coalesce({', '.join([*given, f'NULL::{kind}'])})")
    yield value, f"{{{', '.join(entries)}}}"


def _corners_of_oriented_box(
    fields: list[tuple[str, str, Layout]], extras: list[tuple[str, Layout]]
) -> list[tuple[str, str, Layout]]:
    """YOLO's oriented boxes state no area, and have their corners as the polygon of a mask."""
    return [
        (name, f"if({mark} = 'corners', {polygons}, NULL)", part)
        for one in extras
        for key, mark, marks in _children(*one)
        if key == ORIENTED_BOX and marks.kind == "str"
        for field, mask, masks in fields
        if field == "mask" and masks.kind == "object"
        for name, polygons, part in _children(mask, masks)
        if name == "polygons"
    ]


def _can_be_read(layout: Layout, name: str) -> bool:
    kind = str(type_of(layout)).replace("BIGINT", "DOUBLE")
    return kind == PARTS[name] or (name, kind) == ("label", "DOUBLE")


def _read_as(value: str, layout: Layout, kind: str) -> str:
    if kind == "VARCHAR" and str(type_of(layout)) == "DOUBLE":  # As in `matches`, 3.0 is class 3.
        return f"nullif(regexp_replace(CAST({value} AS VARCHAR), '[.]0$', ''), 'nan')"
    return f"CAST({value} AS {kind})"
