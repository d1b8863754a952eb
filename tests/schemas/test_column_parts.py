"""A column in parts gives what the whole column would, and reads only what it is asked for."""

import pickle
from functools import partial

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from test_round_trips import assert_same, ground_truths

from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.columns.joining import concatenate
from truthset_schemas.columns.lazy import Deferred
from truthset_schemas.columns.parts import chain


def child_at(array, reads, name, path):
    reads.append((name, path))
    for place in path:
        array = array.flatten()[place]
    return array


def deferred(values, reads, name=None):
    column = Column.of(values)
    return Deferred(len(column), column.layout, partial(child_at, column.array, reads, name))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(ground_truths(), st.data())
def test_parts_give_the_values_and_the_layout_of_the_whole(values, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(values)), min_size=1, max_size=3)))
    pieces = [values[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
    whole, chained = Column.of(values), chain([deferred(piece, []) for piece in pieces])
    rows = np.array(data.draw(st.lists(st.integers(0, len(values) - 1))), np.int64)

    assert list(chained) == values
    for chosen in (rows, np.sort(rows)):
        expected = [values[row] for row in chosen]
        assert chained.values_at(chosen) == list(chained.take(chosen)) == expected
    assert {name: list(field) for name, field in chained.fields().items()} == {
        name: list(field) for name, field in whole.fields().items()
    }
    assert chained.layout == whole.layout
    assert_same(list(Column(chained.array, chained.layout)), values)
    joined = concatenate([Column.of(piece) for piece in pieces])
    assert fingerprint(joined) == fingerprint(chained) == fingerprint(whole)


def test_only_the_fields_and_parts_that_are_needed_are_read():
    reads = []
    rows = [{"big": "x" * 100, "small": {"n": number}} for number in range(9)]
    column = chain([deferred(rows[start : start + 3], reads, start) for start in (0, 3, 6)])
    table = build.records({"row": column}, 9).take(np.array([0, 4, 8]))
    assert table.layout.names == ("row",)
    assert not reads

    assert table.fields()["row"].fields()["small"].fields()["n"].array.to_pylist() == [0, 4, 8]
    assert reads == [(0, (1, 0)), (3, (1, 0)), (6, (1, 0))]
    assert [column[4], column[5], column[3]] == [rows[4], rows[5], rows[3]]
    assert reads[3:] == [(3, ())]
    assert list(pickle.loads(pickle.dumps(column))) == rows


def test_coded_and_plain_text_join():
    coded = build.coded_texts(np.array([1, -1]), ["a", "b"])
    assert list(concatenate([coded, build.nulls(1), build.texts(["c"])])) == ["b", None, None, "c"]


def test_scattered_rows_do_not_keep_their_parts_in_memory(monkeypatch):
    monkeypatch.setattr("truthset_schemas.columns.parts._RECENT_BYTES", 0)
    layout, before, used = build.numbers(np.arange(1)).layout, pa.total_allocated_bytes(), []

    def read(number, path):
        used.append(pa.total_allocated_bytes() - before)
        return pa.repeat(number, 10_000)

    column = chain([Deferred(10_000, layout, partial(read, number)) for number in range(20)])
    assert list(column.take(np.arange(19, -1, -1) * 10_000)) == list(range(19, -1, -1))
    assert max(used) < 2 * 80_000
