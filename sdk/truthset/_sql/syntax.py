"""SQL as DuckDB's parser sees it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import duckdb

from truthset._sql.engine import literal

Node = dict[str, Any]


def parsed(connection: duckdb.DuckDBPyConnection, query: str) -> Node | None:
    """The syntax tree of one SELECT, or None if the text is anything else."""
    try:
        # A parameter would make DuckDB import pandas.
        ((text,),) = connection.execute(f"SELECT json_serialize_sql({literal(query)})").fetchall()
        tree: Node = json.loads(text)
    except (duckdb.Error, ValueError, RecursionError):
        return None
    return tree if len(tree.get("statements", ())) == 1 else None


def nodes_in(tree: Any) -> Iterator[Node]:
    """Every node, at any depth."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
        if isinstance(node, dict | list):
            waiting.extend(node.values() if isinstance(node, dict) else node)


def conditions_in(condition: Node | None) -> list[Node]:
    """The parts that AND joins."""
    if condition is None:
        return []
    if condition["type"] != "CONJUNCTION_AND":
        return [condition]
    return [part for child in condition["children"] for part in conditions_in(child)]


def split_at_and(connection: duckdb.DuckDBPyConnection, predicate: str) -> list[str]:
    """The parts of an expression that AND joins, as SQL."""
    tree = parsed(connection, f"SELECT (\n{predicate}\n)")
    if tree is None:
        return [predicate]
    outputs, parts = tree["statements"][0]["node"]["select_list"], []
    for part in conditions_in(outputs[0]):
        outputs[0] = part
        query = f"SELECT json_deserialize_sql({literal(json.dumps(tree))})"
        parts.append(connection.execute(query).fetchall()[0][0].removeprefix("SELECT "))
    return parts if len(parts) > 1 else [predicate]
