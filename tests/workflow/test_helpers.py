"""Where the matchers and the table files do not follow Kolena into its traps."""

import io
import sys
from dataclasses import dataclass

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truthset as ts
from truthset.errors import InputValidationError
from truthset.workflow.annotation import (
    BoundingBox,
    Label,
    LabeledBoundingBox,
    ScoredBoundingBox,
    ScoredLabeledBoundingBox,
    ScoredTimeSegment,
    TimeSegment,
)
from truthset.workflow.io import (
    dataframe_from_csv,
    dataframe_from_parquet,
    dataframe_to_csv,
    dataframe_to_parquet,
)
from truthset.workflow.metrics import iou, match_inferences, match_inferences_multiclass

TRUE = LabeledBoundingBox((0, 0), (2, 2), "cat")
FOUND = ScoredLabeledBoundingBox((0, 0), (2, 1), "cat", 0.9, frame=1)


@pytest.mark.parametrize("slots", [False, True])
def test_a_users_box_comes_back_as_its_own_class_with_an_iou(slots):
    @dataclass(frozen=True, slots=slots)
    class Tracked(ScoredLabeledBoundingBox):
        track: int

    box = Tracked((0, 0), (2, 1), "cat", 0.9, 7)
    ((_, copy),) = match_inferences_multiclass([TRUE], [box]).matched
    assert (type(copy), copy.track, copy.to_dict()["iou"]) == (Tracked, 7, 0.5)
    assert not hasattr(box, "iou")


def test_time_segments_match_too():
    assert iou(TimeSegment(0, 3), TimeSegment(2, 4)) == 0.25
    assert len(match_inferences([TimeSegment(0, 3)], [ScoredTimeSegment(0, 2, 0.5)]).matched) == 1


@pytest.mark.parametrize(
    ("truths", "found", "options", "message"),
    [
        ([TRUE], [FOUND], {"required_match_fields": ["frme"]}, "names 'frme', which no"),
        ([TRUE], [FOUND], {"mode": "coco"}, "mode cannot be 'coco'"),
        ([TRUE], [FOUND], {"iou_threshold": float("nan")}, "iou_threshold cannot be nan"),
        (
            [TRUE],
            [ScoredBoundingBox((0, 0), (1, 1), 0.5)],
            {},
            "needs a label, and ScoredBoundingBox",
        ),
        ([TRUE], [TRUE], {}, "needs a score"),
        ([TRUE], [BoundingBox((0, 0), (1, 1), label="cat", score="high")], {}, "is not a number"),
        ([Label("cat")], [], {}, "takes lists of boxes"),
    ],
)
def test_a_faulty_call_to_a_matcher_is_refused(truths, found, options, message):
    with pytest.raises(InputValidationError, match=message):
        match_inferences_multiclass(truths, found, **options)


AWKWARD = st.sampled_from(
    ["123", "007", "true", "True", "NA", "null", "", " ", "1e3", "[1]", '"q"', "nan", "a\rb"]
)
TEXTS = AWKWARD | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=4)


@given(
    st.lists(TEXTS, min_size=1, max_size=4)
    | st.lists(TEXTS | st.sampled_from([1, 2.5, True, [1, "a"], TRUE]), min_size=1, max_size=4)
)
def test_every_cell_comes_back_as_it_was(cells):
    table = pd.DataFrame({"cell": pd.Series(cells, dtype=object), "row": range(len(cells))})
    from_csv = dataframe_from_csv(io.StringIO(dataframe_to_csv(table, index=False)))
    from_parquet = dataframe_from_parquet(io.BytesIO(dataframe_to_parquet(table)))
    assert from_csv["cell"].tolist() == from_parquet["cell"].tolist() == cells


def test_a_csv_from_elsewhere_keeps_its_codes_and_its_missing_numbers():
    table = dataframe_from_csv(io.StringIO("zip,country,weight\n01234,NA,NA\n99999,FR,2.5\n"))
    assert table["zip"].tolist() == ["01234", "99999"]
    assert table["country"].tolist() == ["NA", "FR"]
    assert table["weight"].isna().tolist() == [True, False]


def cell_file(**changes):
    return io.StringIO(
        dataframe_to_csv(pd.DataFrame({"box": [FOUND.to_dict() | changes]}), index=False)
    )


def test_a_score_that_only_kolena_takes_is_kept_as_an_extra():
    (box,) = dataframe_from_csv(cell_file(score=7.5))["box"]
    assert (box.score, box.label, box.frame) == (7.5, "cat", 1)


def test_a_cell_that_is_no_valid_box_is_named():
    with pytest.raises(ts.TruthsetError, match=r"column 'box', row 0: .*bottom_right"):
        dataframe_from_csv(cell_file(top_left=[5, 5]))


def test_a_sample_with_fields_of_its_own_stays_a_dict_so_that_none_is_lost():
    cells = [ts.Image("a").to_dict(), ts.Image("a").to_dict() | {"weather": "fog"}]
    text = dataframe_to_csv(pd.DataFrame({"sample": cells}), index=False)
    assert dataframe_from_csv(io.StringIO(text))["sample"].tolist() == [ts.Image("a"), cells[1]]


def test_without_pandas_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ts.TruthsetError, match=r"pip install 'truthset\[pandas\]'"):
        dataframe_from_csv("table.csv")
