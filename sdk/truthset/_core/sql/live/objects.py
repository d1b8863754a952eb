"""Finds objects by the layouts in a store's manifests, as `sql.objects` does by those in Python."""

from __future__ import annotations

import json
from collections.abc import Sequence

from truthset._core.sql.objects import BUILT_IN, FROM_EXTRAS, OUTLINED, PARTS, POLYGON, SHAPES
from truthset._core.sql.quoting import quote_text
from truthset_schemas.annotation.rotated import ORIENTED_BOX

MAX_LISTS = 4  # How many lists, or dicts with many keys, an object may be inside.


def _has_shape(layout: str, sets: Sequence[Sequence[str]] = SHAPES) -> str:
    names = f"({layout} ->> '$.names[*]')"
    shapes = " OR ".join(f"list_has_all({names}, {list(shape)})" for shape in sets)
    return f"(({layout} ->> 'kind') = 'object' AND ({shapes}))"


def _places(manifests: str, column: str) -> str:
    """Return where each entry's objects are. A place has one more step than it has lists.

    A step has a JSON pointer, the same path as a match writes it, and whether the list or map
    before it is indexed by number.
    """
    return f"""(
        WITH RECURSIVE places(owner, layout, steps, is_item) AS (
            SELECT owner,
                (layout -> '$.parts[*]')[list_position(layout ->> '$.names[*]', '{column}')],
                [{{pointer: '', path: '', by_number: false}}], false
            FROM (
                SELECT owner, manifest -> '/tables/samples/layout' AS layout FROM {manifests}
            )
            UNION ALL
            SELECT owner, part,
                CASE WHEN is_list THEN list_append(steps, {{
                    pointer: '', path: '', by_number: by_number
                }})
                ELSE list_append(list_slice(steps, 1, len(steps) - 1), {{
                    pointer: steps[-1].pointer || '/'
                        || replace(replace(name, '~', '~0'), '/', '~1'),
                    path: steps[-1].path || CASE kind
                        WHEN 'union' THEN ''
                        WHEN 'record' THEN '[' || to_json(name)::VARCHAR || ']'
                        ELSE '.' || name
                    END,
                    by_number: steps[-1].by_number
                }}) END,
                kind IN ('list', 'tuple') OR (kind = 'union' AND is_item)
            FROM (
                SELECT owner, steps, is_item, layout ->> 'kind' AS kind,
                    kind IN ('list', 'tuple', 'map') AS is_list,
                    kind != 'map' OR contains((layout -> '/parts/0')::VARCHAR, '"kind":"int"')
                        AS by_number,
                    unnest(list_slice(layout -> '$.parts[*]', if(kind = 'map', 2, 1), -1)) AS part,
                    unnest(layout ->> '$.names[*]') AS name
                FROM places
                WHERE (layout ->> 'kind') != 'row' AND NOT coalesce(
                    {_has_shape("layout")} AND list_bool_and(list_transform(
                        json_extract_string(layout, '$.classes[*].name'),
                        lambda class_name: prefix(class_name, '{BUILT_IN}')
                    )),
                    false
                )
            )
        )
        SELECT owner, is_item, contains((shape -> 'classes')::VARCHAR, '"{POLYGON}"') AS is_polygon,
            (layout ->> '$.names[*]')[holder] AS wrapped,
            list_reverse(steps) AS steps
        FROM (
            SELECT *, layout -> '$.parts[*]' AS parts,
                if({_has_shape("layout", OUTLINED)}, NULL, list_position(
                    list_transform(parts, lambda part: {_has_shape("part")}), true
                )) AS holder,
                coalesce(parts[holder], layout) AS shape
            FROM places
            WHERE (layout ->> 'kind') = 'object' AND steps[1].pointer != ''
        )
        WHERE {_has_shape("shape")} AND len(steps) <= {MAX_LISTS + 1}
    )"""


def found_in(rows: str, manifests: str, column: str) -> str:
    """Return the objects in a column of JSON, with the columns that `objects.measured` takes.

    `rows` has `owner`, `key` and that column, and `manifests` has each `owner` and its `manifest`.
    """
    relation = f"""(
        SELECT * EXCLUDE ({column}), {column} AS value, '' AS path, 0 AS position
        FROM {rows} JOIN {_places(manifests, column)} USING (owner)
    )"""
    # Steps count from the innermost, so that a place with fewer of them is unnested last.
    for number in range(MAX_LISTS + 1, 1, -1):
        step, in_path = f"steps[{number}]", "NOT is_item" if number == 2 else "true"
        key = f"if(steps[{number - 1}].by_number, keys[i + 1], to_json(keys[i + 1])::VARCHAR)"
        relation = f"""(
            SELECT * EXCLUDE (item, subscript) REPLACE (
                item AS value,
                path || coalesce({step}.path || if({in_path}, '[' || subscript || ']', ''), '')
                    AS path,
                if({in_path}, 0, TRY_CAST(subscript AS BIGINT)) AS position
            )
            FROM (
                SELECT * EXCLUDE (items, keys), unnest(items) AS item,
                    unnest(list_transform(range(len(items)), lambda i:
                        coalesce({key}, i::VARCHAR))) AS subscript
                FROM (
                    SELECT * REPLACE (NULL::JSON AS value),
                        if({step} IS NULL, [], json_keys(value, {step}.pointer)) AS keys,
                        CASE
                            WHEN {step} IS NULL THEN [value]
                            WHEN len(keys) > 0 THEN (value -> {step}.pointer) -> '$.*'
                            ELSE (value -> {step}.pointer) -> '$[*]'
                        END AS items
                    FROM {relation}
                )
            )
        )"""
    # A wrapper's own fields, other than nulls, replace those of the shape that it holds.
    merged = """CASE WHEN wrapped IS NULL THEN item
        ELSE json_merge_patch(item -> ('/' || wrapped), json_merge_patch('{}', item)) END"""
    extras = {name: PARTS[name] for name in FROM_EXTRAS}
    others = {name: f'parts.extras."{name}"' for name in extras}
    others["polygons"] = f"""if(parts.extras.{ORIENTED_BOX} = 'corners',
        TRY_CAST(item -> '/mask/polygons' AS {PARTS["polygons"]}), NULL)"""
    columns = (
        f'coalesce(parts."{name}", {others.get(name, "NULL")}) AS "{name}"' for name in PARTS
    )
    structure = quote_text(json.dumps(PARTS | {"extras": extras | {ORIENTED_BOX: "VARCHAR"}}))
    return f"""(
        SELECT owner, key, field, position, is_polygon, {", ".join(columns)}
        FROM (
            SELECT *, json_transform({merged}, {structure}) AS parts
            FROM (
                SELECT owner, key, position, is_polygon, wrapped,
                    substr(path || steps[1].path, 2) AS field,
                    if(steps[1].pointer = '', value, value -> steps[1].pointer) AS item
                FROM {relation}
            )
            WHERE starts_with(item, '{{')
        )
    )"""
