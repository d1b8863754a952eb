"""Which views a query reads, and which evaluations in them can bear on its result.

An evaluation is left out only where the syntax proves that it makes no difference. Whatever is not
understood here limits nothing.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truthset._core.sql.syntax import Node, conditions_in, nodes_in, parsed, text_of
from truthset._core.sql.views import DERIVED, VIEWS

# Whether an evaluation may matter, given some of its `FACTS`.
Limit = Callable[[Mapping[str, str]], bool]
ID = "evaluation_id"
FACTS = (ID, "model", "tests", "task")
_COPY = re.compile(r"\s*COPY\s*\((.*)\)\s*TO\b[^;]*;?\s*", re.IGNORECASE | re.DOTALL)
_READS_NO_VIEW = re.compile(r"unnest|range|generate_series|json_each|json_tree|read_\w+")


@dataclass(frozen=True)
class Scope:
    """A limit for each view that is named. Unless `is_complete`, the rest may be looked at too."""

    limits: Mapping[str, Limit]
    is_complete: bool = False

    def may_need(self, evaluation_id: str) -> bool:
        """Whether an evaluation may matter, as far as its id tells."""
        return not self.is_complete or any(one({ID: evaluation_id}) for one in self.limits.values())

    @classmethod
    def of_views(cls, views: Iterable[str]) -> Scope:
        """All the rows of some views."""
        return cls(dict.fromkeys(views, _unlimited))

    @classmethod
    def of(cls, query: object, params: object = None) -> Scope:
        """What a query reads."""
        if not isinstance(query, str):
            return cls.of_views(VIEWS.keys() - DERIVED)
        copied = _COPY.fullmatch(query)
        tree = parsed(copied[1] if copied else query)
        try:
            scope = None if tree is None else _Analysis(tree, _by_name(params)).scope()
        except (LookupError, RecursionError):  # The tree's form varies with DuckDB's version.
            scope = None
        texts = [query, *(one for one in _by_name(params).values() if isinstance(one, str))]
        return scope or cls.of_views(VIEWS.keys() & re.findall(r"\w+", " ".join(texts).lower()))


def _unlimited(facts: Mapping[str, str]) -> bool:
    return True


def _all_of(limits: Sequence[Limit]) -> Limit:
    return lambda facts: all(limit(facts) for limit in limits)


def _any_of(limits: Sequence[Limit]) -> Limit:
    return lambda facts: any(limit(facts) for limit in limits)


def _by_name(params: object) -> Mapping[Any, Any]:
    if isinstance(params, list | tuple):
        return {str(number): value for number, value in enumerate(params, start=1)}
    return params if isinstance(params, Mapping) else {}


class _Analysis:
    """Tables are told apart by the identity of their nodes."""

    def __init__(self, tree: Node, params: Mapping[Any, Any]) -> None:
        self._nodes, self._params = list(nodes_in(tree)), params
        self._local = {id(table) for node in self._nodes for table in _named_by_with(node)}
        self._limits: dict[int, dict[int, Limit]] = {}

    def scope(self) -> Scope | None:
        """None if it may read views that its syntax does not show."""
        functions = (node["function"]["function_name"] for node in self._all("TABLE_FUNCTION"))
        if not all(_READS_NO_VIEW.fullmatch(name.lower()) for name in functions):
            return None
        known: dict[int, Limit] = {}
        for select in self._all("SELECT_NODE"):
            known |= self._limits_in(select)
        shown = list(self._all("SHOW_REF"))
        described = set(map(id, nodes_in([one for one in shown if one["show_type"] == "DESCRIBE"])))

        limits: dict[str, list[Limit]] = defaultdict(list)
        is_complete = not shown
        for table in self._all("BASE_TABLE"):
            name = table["table_name"].lower()
            if id(table) in self._local:
                continue
            is_complete &= name in VIEWS
            if name in VIEWS and id(table) not in described:
                limits[name].append(known.get(id(table), _unlimited))
        return Scope({view: _any_of(some) for view, some in limits.items()}, is_complete)

    def _all(self, kind: str) -> Iterator[Node]:
        return (node for node in self._nodes if node.get("type") == kind)

    def _limits_in(self, select: Node) -> dict[int, Limit]:
        """The limits on the tables in one SELECT's own FROM."""
        if id(select) not in self._limits:
            self._limits[id(select)] = self._find_limits(select)
        return self._limits[id(select)]

    def _find_limits(self, select: Node) -> dict[int, Limit]:
        source = select["from_table"]
        joins = [node for node in _parts_of(source) if node["type"] == "JOIN"]
        if select.get("sample") or not all(map(_is_plain, joins)):
            return {}
        # What must hold of every row, with the tables that it can name.
        demands = [(select.get("where_clause"), source)]
        demands += [(one.get("condition"), one) for one in joins if one["join_type"] == "INNER"]
        # From a table to one whose rows count only where they are of the same evaluation.
        links = [link for join in joins for link in self._links_of(join)]
        limits: dict[int, list[Limit]] = defaultdict(list)
        for demand, tables in demands:
            for condition in conditions_in(demand):
                for table, limit in self._limits_by(condition, tables).items():
                    limits[table].append(limit)
                links += self._equated(condition, tables)
        for _ in links:
            for one, other in links:
                limits[other] += [limit for limit in limits[one] if limit not in limits[other]]
        return {table: _all_of(some) for table, some in limits.items()}

    def _links_of(self, join: Node) -> list[tuple[int, int]]:
        left, right = (set(map(id, _parts_of(join[side]))) for side in ("left", "right"))
        pairs = [
            pair
            for condition in conditions_in(join.get("condition"))
            for pair in self._equated(condition, join)
        ]
        ends = [self._owner(join[side], ID) for side in ("left", "right")]
        if ID in _merged_by(join) and ends[0] and ends[1]:
            pairs += [(id(ends[0]), id(ends[1])), (id(ends[1]), id(ends[0]))]
        if join["join_type"] == "INNER":
            return pairs
        return [(one, other) for one, other in pairs if one in left and other in right]

    def _equated(self, condition: Node, tables: Node) -> list[tuple[int, int]]:
        if condition["type"] != "COMPARE_EQUAL":
            return []
        one, other = (self._column(condition[side], tables) for side in ("left", "right"))
        if one and other and one[1] == other[1] == ID:
            return [(one[0], other[0]), (other[0], one[0])]
        return []

    def _limits_by(self, condition: Node, tables: Node) -> dict[int, Limit]:
        kind = condition["type"]
        if kind in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
            parts = [self._limits_by(child, tables) for child in condition["children"]]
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
            return self._among(left, [right], tables) or self._among(right, [left], tables)
        if kind == "COMPARE_IN":
            return self._among(condition["children"][0], condition["children"][1:], tables)
        if _is_subquery(condition, "ANY") and condition["comparison_type"] == "COMPARE_EQUAL":
            return self._among(
                condition["child"], [condition | {"subquery_type": "SCALAR"}], tables
            )
        return {}

    def _among(self, subject: Node, values: list[Node], tables: Node) -> dict[int, Limit]:
        if (column := self._column(subject, tables)) is None:
            return {}
        table, fact = column
        if fact == ID and len(values) == 1 and _is_subquery(values[0], "SCALAR"):
            limit = self._limit_on_output(values[0]["subquery"]["node"])
            return {} if limit is None else {table: limit}
        texts = {text_of(value, self._params) for value in values}
        if None in texts:
            return {}
        return {table: lambda facts: fact not in facts or facts[fact] in texts}

    def _limit_on_output(self, select: Node) -> Limit | None:
        if select["type"] != "SELECT_NODE" or len(select["select_list"]) != 1:
            return None
        column = self._column(select["select_list"][0], select["from_table"])
        return self._limits_in(select).get(column[0]) if column and column[1] == ID else None

    def _column(self, expression: Node, tables: Node) -> tuple[int, str] | None:
        """The table and the fact that an expression is, if it surely is one."""
        if expression["type"] != "COLUMN_REF":
            return None
        *qualifiers, name = (part.lower() for part in expression["column_names"])
        if qualifiers:
            named = [one for one in _visible_in(tables) if [_name_of(one)] == qualifiers]
            table = self._owner(named[0], name) if len(named) == 1 else None
        else:
            table = self._owner(tables, name)
        return (id(table), name) if table and name in FACTS else None

    def _owner(self, tables: Node, column: str) -> Node | None:
        """The view whose column a bare name is, in any query in which it is not ambiguous."""
        if tables["type"] != "JOIN":
            name = tables["table_name"].lower() if tables["type"] == "BASE_TABLE" else ""
            is_altered = tables.get("column_name_alias") or tables.get("sample")
            is_view = id(tables) not in self._local and not is_altered
            return tables if is_view and column in VIEWS.get(name, ()) else None
        left, right = (self._owner(tables[side], column) for side in ("left", "right"))
        if _hides_right(tables):
            return left
        if column in _merged_by(tables):
            return left or (right if tables["join_type"] == "INNER" else None)
        # A column that USING has merged goes before any other.
        owner, other = (left, tables["right"]) if left else (right, tables["left"])
        is_merged = any(column in _merged_by(part) for part in _parts_of(other))
        return None if is_merged or (left and right) else owner


def _named_by_with(node: Node) -> Iterator[Node]:
    """The tables that a node's WITH defines, where they are used. They hide views of their name."""
    entries = node.get("cte_map", {}).get("map", [])
    body = [part for name, part in node.items() if name != "cte_map"]
    for at, entry in enumerate(entries):
        for table in nodes_in([body, entries[at + 1 :]]):
            is_bare = table.get("type") == "BASE_TABLE" and not table.get("schema_name")
            if is_bare and table["table_name"].lower() == entry["key"].lower():
                yield table


def _parts_of(tables: Node) -> list[Node]:
    """The joins and the tables in a FROM, without looking into subqueries."""
    if tables["type"] != "JOIN":
        return [tables]
    return [tables, *_parts_of(tables["left"]), *_parts_of(tables["right"])]


def _visible_in(tables: Node) -> list[Node]:
    if tables["type"] != "JOIN":
        return [tables]
    right = [] if _hides_right(tables) else _visible_in(tables["right"])
    return _visible_in(tables["left"]) + right


def _is_plain(join: Node) -> bool:
    return (
        join["ref_type"] in ("REGULAR", "CROSS")
        and join["join_type"] in ("INNER", "LEFT", "SEMI", "ANTI")
        and not (join.get("alias") or join.get("sample"))
    )


def _hides_right(join: Node) -> bool:
    return join["join_type"] in ("SEMI", "ANTI")


def _merged_by(node: Node) -> list[str]:
    return [name.lower() for name in node.get("using_columns", ())]


def _name_of(table: Node) -> str:
    return str(table.get("alias") or table.get("table_name", "")).lower()


def _is_subquery(expression: Node, kind: str) -> bool:
    return bool(expression["type"] == "SUBQUERY" and expression["subquery_type"] == kind)
