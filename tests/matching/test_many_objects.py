"""Among many objects, `match` compares only those that can overlap, with the same results."""

import tracemalloc
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pytest

import truthset as ts
from truthset import annotation as shapes
from truthset.matching import iou, mask_iou, match, oks
from truthset_evaluators.matching import rule_kernels, tied_assignment
from truthset_evaluators.matching.cells import Cells
from truthset_evaluators.matching.poses import HUMAN_SIGMAS, Poses, similarities
from truthset_schemas.match_columns import match_records
from truthset_schemas.match_lists import packed

LIMIT = "truthset_evaluators.matching.pairs._MOST_PAIRS_IN_A_MATRIX"


def box(x, y, size, **fields):
    return shapes.BoundingBox((x, y), (x + size, y + size), **fields)


def outline(x, y, size):
    return [(x, y), (x + size, y + 1), (x + size, y + size + 1), (x, y + size)]


def polygon(x, y, size, **fields):
    return shapes.Polygon(outline(x, y, size), **fields)


def mask(x, y, size, **fields):
    return shapes.Mask((20, 20), polygons=[outline(x, y, size)], **fields)


def pose(x, y, size, **fields):
    visibility = [size > 0, x > 0, 0, 0]
    return shapes.Keypoints(outline(3 * x, 3 * y, size), visibility=visibility, **fields)


KINDS = {
    "boxes": (iou, [box]),
    "rotated": (iou, [lambda *at, **fields: shapes.RotatedBox(outline(*at), **fields)]),
    "3d": (
        iou,
        [lambda x, y, size, **f: shapes.BoundingBox3D((x, y, x), [size] * 3, (0, 0, y), **f)],
    ),
    "segments": (iou, [lambda x, _, size, **fields: shapes.TimeSegment(x, x + size, **fields)]),
    "polygons": (iou, [box, polygon]),
    "regions": (iou, [box, polygon, mask]),
    "masks": (mask_iou, [mask, mask, mask, box]),
    "poses": (partial(oks, sigmas=[0.1, 0.3, 0.2, 0.1]), [pose]),
}


def objects(random, makers, most):
    """A coarse grid makes many ties. Some are empty, and some have no label."""
    return [
        makers[0 if not at else random.integers(len(makers))](
            *(random.integers(0, 4, 3) * [3, 3, 2]).tolist(),
            label=random.choice(["a", "a", "b", None]),
            score=int(random.integers(3)),
            crowd=random.random() < 0.1,
            ignore=random.random() < 0.1,
        )
        for at in range(random.integers(1, most))
    ]


def by_identity(matches):
    return [
        (id(one.source), id(one.target), one.affinity, one.score, one.status) for one in matches
    ]


@pytest.mark.parametrize("method", ["greedy", "pascal", "optimal"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_matches_equal_those_of_the_whole_matrix(kind, method, monkeypatch):
    (affinity, makers), random = KINDS[kind], np.random.default_rng(0)
    for turn in range(240 if kind == "boxes" else 12):
        if turn == 200:  # As plain Python, their bounds are checked.
            monkeypatch.setattr(tied_assignment, "_augment", tied_assignment._augment.function)
            for name in ("match_greedily", "match_pascal"):
                monkeypatch.setattr(rule_kernels, name, getattr(rule_kernels, name).function)
        sides = [objects(random, makers, 30 if kind == "boxes" else 10) for _ in "st"]
        options = {"threshold": [0.1, 0, 0.4, -1][turn % 4], "by_label": turn % 3 > 0}
        run = partial(match, *sides, affinity=affinity, method=method, **options)
        expected = by_identity(run())
        with monkeypatch.context() as patch:
            patch.setattr(LIMIT, 0)
            assert by_identity(run()) == expected


@pytest.mark.parametrize("method", ["greedy", "pascal", "optimal"])
@pytest.mark.parametrize("threshold", [0, 0.5])
def test_no_matrix_is_made_for_separate_objects(method, threshold):
    true = [box(20 * (at % 50), 20 * (at // 50), 10) for at in range(2500)]
    run = partial(match, true[::-1], true, method=method, threshold=threshold)
    run()  # Loads the kernels.
    tracemalloc.start()
    matches = run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(one.source is one.target for one in matches)
    assert peak < len(true) ** 2  # Under one byte for each pair.


@dataclass(frozen=True)
class Reviewed(ts.Match):
    note: str = "fine"


@pytest.mark.parametrize("cls", [ts.Match, Reviewed])
def test_packed_matches_keep_every_field_and_their_class(cls):
    rare = cls("a", "b", 0.5, None, {"gap": 1}, ignored=True, state=b"", labels=("c", None))
    result = ts.SampleResult([rare, *(ts.Match(None, at) for at in range(20))], 1.0)
    kept = packed(result)
    assert isinstance(kept.matches, list) == (cls is Reviewed)
    assert list(map(asdict, kept.matches)) == list(map(asdict, result.matches))
    assert match_records(None, None, kept.matches) == match_records(None, None, result.matches)


@pytest.mark.parametrize("minimum", [0.3, 0.5, 0.9])
def test_only_poses_below_the_minimum_are_understated(minimum):
    rng, count, sigmas = np.random.default_rng(0), 300, np.array(HUMAN_SIGMAS)
    true = rng.uniform(0, 100, (17, 2))
    # Some points are exact and the others far off, which is the worst case for a bound.
    errors = rng.normal(0, 15, (count, 17, 2)) * (
        rng.random((count, 17, 1)) < rng.random((count, 1, 1))
    )
    offsets = np.arange(count + 1) * 17
    sources = Poses((true + errors).reshape(-1, 2), np.ones(count * 17, bool), offsets)
    targets = Poses(true, rng.random(17) < 0.7, offsets[:2])
    sides = Cells.single(count, 1), sources, np.arange(count), targets, np.arange(1)
    scales = np.array([[0, 0, 100, 100, 2000.0]]), sigmas, np.array([[0, 17]])
    exact, quick = similarities(*sides, *scales), similarities(*sides, *scales, minimum)
    assert (quick < exact).any()
    assert (quick <= exact).all()
    assert quick[exact >= minimum].tolist() == exact[exact >= minimum].tolist() != []
