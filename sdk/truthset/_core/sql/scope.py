"""Finds the views that a query reads, and the evaluations that can affect its result.

An evaluation is skipped only where the syntax proves that it makes no difference. Any construct
that is not recognised here skips nothing.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truthset._core.sql.from_clauses import (
    cte_references,
    hides_right,
    is_simple_join,
    is_subquery,
    name_of,
    parts_of,
    table_name,
    using,
    visible_in,
)
from truthset._core.sql.schema import CATALOG, COLUMNS, DERIVED, MACRO, PRIVATE
from truthset._core.sql.syntax import (
    Node,
    arguments_of,
    conditions_in,
    nodes_in,
    parsed,
    query_of,
    text_of,
)

# Whether a query may need an evaluation, given the values of some of its `KEYS`.
Filter = Callable[[Mapping[str, str]], bool]
ID = "evaluation_id"
KEYS = (ID, "model", "tests", "task", "test_case")
_COPY = re.compile(r"\s*COPY\s*\((.*)\)\s*TO\b[^;]*;?\s*", re.IGNORECASE | re.DOTALL)
_UNNAMED_COLUMNS = ("STAR", "POSITIONAL_REFERENCE", "PIVOT")
_READS_NO_VIEW = re.compile(r"unnest|range|generate_series|json_each|json_tree|read_\w+")


@dataclass(frozen=True)
class Scope:
    """A filter for each view that a query names. Unless `is_complete`, it may use others too.

    `names_inference` is False if the query cannot read that column, other than by `metrics_by`.
    """

    filters: Mapping[str, Filter]
    is_complete: bool = False
    names_inference: bool = True

    def may_need(self, evaluation_id: str) -> bool:
        """Whether the query may need an evaluation, judging by its id alone."""
        return not self.is_complete or any(
            accepts({ID: evaluation_id})
            for view, accepts in self.filters.items()
            if view not in CATALOG
        )

    @property
    def has_macro(self) -> bool:
        """Whether it has all the views that `metrics_by` reads."""
        return PRIVATE.keys() <= self.filters.keys()

    @classmethod
    def of_views(cls, views: Iterable[str]) -> Scope:
        """Return the scope of all the rows of some views."""
        return cls(dict.fromkeys(views, _accept_all))

    @classmethod
    def of(cls, query: object, params: object = None) -> Scope:
        """Return the scope of a query."""
        if not isinstance(query, str):
            return cls.of_views(COLUMNS.keys() - DERIVED)
        copied = _COPY.fullmatch(query)
        tree = parsed(copied[1] if copied else query)
        try:
            scope = None if tree is None else _Analyzer(tree, _by_name(params)).scope()
        except (LookupError, RecursionError):  # The tree's form varies with DuckDB's version.
            scope = None
        texts = [query, *(value for value in _by_name(params).values() if isinstance(value, str))]
        words = set(re.findall(r"\w+", " ".join(texts).lower()))
        return scope or cls.of_views(
            COLUMNS.keys() & words.union(PRIVATE if MACRO in words else ())
        )


def _accept_all(keys: Mapping[str, str]) -> bool:
    return True


def _all_of(filters: Sequence[Filter]) -> Filter:
    return lambda keys: all(accepts(keys) for accepts in filters)


def _any_of(filters: Sequence[Filter]) -> Filter:
    return lambda keys: any(accepts(keys) for accepts in filters)


def _by_name(params: object) -> Mapping[Any, Any]:
    if isinstance(params, list | tuple):
        return {str(number): value for number, value in enumerate(params, start=1)}
    return params if isinstance(params, Mapping) else {}


class _Analyzer:
    """Derives a scope from a syntax tree. A table is identified by the `id` of its node."""

    def __init__(self, tree: Node, params: Mapping[Any, Any]) -> None:
        self._nodes, self._params = list(nodes_in(tree)), params
        self._cte_tables = {id(table) for node in self._nodes for table in cte_references(node)}
        self._filters: dict[int, dict[int, Filter]] = {}

    def scope(self) -> Scope | None:
        """Return None if the query may read views that its syntax does not show."""
        calls = [
            node
            for node in self._nodes_of("TABLE_FUNCTION")
            if not _READS_NO_VIEW.fullmatch(table_name(node))
        ]
        groups = list(map(self._groups_filter, calls))
        if None in groups:
            return None
        known: dict[int, Filter] = {}
        for select in self._nodes_of("SELECT_NODE"):
            known |= self._filters_in(select)
        shown = list(self._nodes_of("SHOW_REF"))
        described = set(
            map(id, nodes_in([node for node in shown if node["show_type"] == "DESCRIBE"]))
        )

        filters: dict[str, list[Filter]] = defaultdict(list)
        is_complete = not shown
        for table in self._nodes_of("BASE_TABLE"):
            name = table["table_name"].lower()
            if id(table) in self._cte_tables:
                continue
            is_complete &= name in COLUMNS
            if name in COLUMNS and id(table) not in described:
                filters[name].append(known.get(id(table), _accept_all))
        for call, accepts in zip(calls, filter(None, groups), strict=True):
            for view in PRIVATE:
                filters[view].append(_all_of([accepts, known.get(id(call), _accept_all)]))
        by_view = {view: _any_of(group) for view, group in filters.items()}
        return Scope(by_view, is_complete, not is_complete or self._may_read("inference"))

    def _may_read(self, column: str) -> bool:
        """Whether the query has a column's name, or a way to use columns without naming them."""
        rows = {name_of(table) for table in self._nodes_of("BASE_TABLE")}
        return column in json.dumps(self._nodes[0]).lower() or any(
            node.get("type") in _UNNAMED_COLUMNS
            or node.get("ref_type") == "NATURAL"
            or node.get("column_name_alias")
            or (node.get("type") == "COLUMN_REF" and node["column_names"][-1].lower() in rows)
            for node in self._nodes
        )

    def _groups_filter(self, call: Node) -> Filter | None:
        """Return the filter on the groups of `metrics_by`, or None unless a WITH defines them."""
        names = [text_of(argument, self._params) for argument in arguments_of(call["function"])]
        entries = [
            entry["value"]
            for node in self._nodes
            for entry in node.get("cte_map", {}).get("map", [])
            if [entry["key"]] == names and entry["key"].lower() not in COLUMNS
        ]
        if table_name(call) != MACRO or len(entries) != 1:
            return None
        select = query_of(entries[0])
        outputs = [] if entries[0]["aliases"] else select.get("select_list", [])
        for output in outputs:
            if output["type"] != "COLUMN_REF" and not output["alias"]:
                break  # It may give several columns, of any names.
            if (output["alias"] or output.get("column_names", [""])[-1]).lower() == ID:
                return self._column_filter(output, select) or _accept_all
        return _accept_all

    def _nodes_of(self, kind: str) -> Iterator[Node]:
        return (node for node in self._nodes if node.get("type") == kind)

    def _filters_in(self, select: Node) -> dict[int, Filter]:
        """Return the filters on the tables in one SELECT's own FROM clause."""
        if id(select) not in self._filters:
            self._filters[id(select)] = self._find_filters(select)
        return self._filters[id(select)]

    def _find_filters(self, select: Node) -> dict[int, Filter]:
        source = select["from_table"]
        joins = [node for node in parts_of(source) if node["type"] == "JOIN"]
        if select.get("sample") or not all(map(is_simple_join, joins)):
            return {}
        # Conditions that every row must meet, each with the tables that it can refer to.
        constraints = [(select.get("where_clause"), source)]
        constraints += [
            (join.get("condition"), join) for join in joins if join["join_type"] == "INNER"
        ]
        # A link joins two tables on evaluation_id, so the first one's filters apply to the second.
        links = [link for join in joins for link in self._join_links(join)]
        filters: dict[int, list[Filter]] = defaultdict(list)
        for constraint, tables in constraints:
            for condition in conditions_in(constraint):
                for table, accepts in self._filters_from(condition, tables).items():
                    filters[table].append(accepts)
                links += self._id_links(condition, tables)
        for _ in links:
            for first, second in links:
                filters[second] += [
                    accepts for accepts in filters[first] if accepts not in filters[second]
                ]
        return {table: _all_of(group) for table, group in filters.items()}

    def _join_links(self, join: Node) -> list[tuple[int, int]]:
        left, right = (set(map(id, parts_of(join[side]))) for side in ("left", "right"))
        pairs = [
            pair
            for condition in conditions_in(join.get("condition"))
            for pair in self._id_links(condition, join)
        ]
        ends = [self._view_of(join[side], ID) for side in ("left", "right")]
        if ID in using(join) and ends[0] and ends[1]:
            pairs += [(id(ends[0]), id(ends[1])), (id(ends[1]), id(ends[0]))]
        if join["join_type"] == "INNER":
            return pairs
        return [(first, second) for first, second in pairs if first in left and second in right]

    def _id_links(self, condition: Node, tables: Node) -> list[tuple[int, int]]:
        if condition["type"] != "COMPARE_EQUAL":
            return []
        first, second = (self._column(condition[side], tables) for side in ("left", "right"))
        if first and second and first[1] == second[1] == ID:
            return [(first[0], second[0]), (second[0], first[0])]
        return []

    def _filters_from(self, condition: Node, tables: Node) -> dict[int, Filter]:
        kind = condition["type"]
        if kind in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
            parts = [self._filters_from(child, tables) for child in condition["children"]]
            if kind == "CONJUNCTION_AND":
                return {
                    table: _all_of([part[table] for part in parts if table in part])
                    for table in set().union(*parts)
                }
            return {
                table: _any_of([part[table] for part in parts])
                for table in set(parts[0]).intersection(*parts)
            }
        if kind == "COMPARE_EQUAL":
            left, right = condition["left"], condition["right"]
            return self._in_filter(left, [right], tables) or self._in_filter(right, [left], tables)
        if kind == "COMPARE_IN":
            return self._in_filter(condition["children"][0], condition["children"][1:], tables)
        if is_subquery(condition, "ANY") and condition["comparison_type"] == "COMPARE_EQUAL":
            return self._in_filter(
                condition["child"], [condition | {"subquery_type": "SCALAR"}], tables
            )
        return {}

    def _in_filter(self, subject: Node, values: list[Node], tables: Node) -> dict[int, Filter]:
        if (column := self._column(subject, tables)) is None:
            return {}
        table, key = column
        if key == ID and len(values) == 1 and is_subquery(values[0], "SCALAR"):
            accepts = self._output_filter(values[0]["subquery"]["node"])
            return {} if accepts is None else {table: accepts}
        texts = {text_of(value, self._params) for value in values}
        if None in texts:
            return {}
        return {table: lambda keys: key not in keys or keys[key] in texts}

    def _output_filter(self, select: Node) -> Filter | None:
        if select["type"] != "SELECT_NODE" or len(select["select_list"]) != 1:
            return None
        return self._column_filter(select["select_list"][0], select)

    def _column_filter(self, output: Node, select: Node) -> Filter | None:
        column = self._column(output, select["from_table"])
        return self._filters_in(select).get(column[0]) if column and column[1] == ID else None

    def _column(self, expression: Node, tables: Node) -> tuple[int, str] | None:
        """Return the table and the key that an expression refers to, or None if not certain."""
        if expression["type"] != "COLUMN_REF":
            return None
        *qualifiers, name = (part.lower() for part in expression["column_names"])
        if qualifiers:
            named = [node for node in visible_in(tables) if [name_of(node)] == qualifiers]
            table = self._view_of(named[0], name) if len(named) == 1 else None
        else:
            table = self._view_of(tables, name)
        return (id(table), name) if table and name in KEYS else None

    def _view_of(self, tables: Node, column: str) -> Node | None:
        """Return the view that a bare column name belongs to, assuming the query is valid."""
        if tables["type"] != "JOIN":
            name, is_call = table_name(tables), tables["type"] == "TABLE_FUNCTION"
            columns = [ID] * (name == MACRO) if is_call else COLUMNS.get(name, ())
            is_altered = tables.get("column_name_alias") or tables.get("sample")
            is_view = id(tables) not in self._cte_tables and not is_altered
            return tables if is_view and column in columns else None
        left, right = (self._view_of(tables[side], column) for side in ("left", "right"))
        if hides_right(tables):
            return left
        if column in using(tables):
            return left or (right if tables["join_type"] == "INNER" else None)
        # A column that USING has merged takes precedence.
        owner, other = (left, tables["right"]) if left else (right, tables["left"])
        is_merged = any(column in using(part) for part in parts_of(other))
        return None if is_merged or (left and right) else owner
