"""The mask codec, against pycocotools."""

import itertools

import numpy as np
import pytest
from pycocotools import mask as reference

import truthset as ts
from truthset.annotation import LabeledMask, Mask, ScoredLabeledMask
from truthset_schemas.columns.column import Column
from truthset_schemas.pixels.layers import as_counts, spans_of_layers
from truthset_schemas.pixels.spans import MaskSet

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def test_run_lengths_equal_pycocotools():
    random = np.random.default_rng(0)
    for _ in range(200):
        blocks = random.random(random.integers(1, 9, 2)) < random.choice([0, 0.1, 0.5, 1])
        pixels = np.kron(blocks, np.ones(random.integers(1, 40, 2), bool))
        expected = reference.encode(np.asfortranarray(pixels, np.uint8))
        mask = Mask.from_array(pixels)
        assert mask == Mask.from_rle(expected)
        assert (mask.to_array() == pixels).all()
        assert mask.area == pixels.sum()
        assert (MaskSet.of(Column.of([mask])).measure()[1][0] == reference.toBbox(expected)).all()


def test_polygons_cover_the_same_pixels_as_in_pycocotools():
    random = np.random.default_rng(1)
    for _ in range(600):
        height, width = map(int, random.integers(1, 60, 2))
        step = random.choice([1, 0.5, 0.1, 0.001])
        parts = [
            (np.round(random.uniform(-15, 75, 2 * random.integers(3, 8)) / step) * step).tolist()
            for _ in range(random.integers(1, 4))
        ]
        expected = reference.merge(reference.frPyObjects(parts, height, width))
        mask = Mask.from_polygons(parts, (height, width))
        assert (mask.to_array() == reference.decode(expected)).all(), parts
        assert mask.area == reference.area(expected)


def test_a_far_away_point_costs_nothing():
    assert Mask.from_polygons([[(0, 0), (1e30, 0), (1e30, 4), (0, 4)]], (8, 8)).area == 32


def test_labelled_forms_take_their_fields():
    mask = ScoredLabeledMask.from_array(np.eye(3) * 255, label="post", score=0.5, crowd=True)
    assert (mask.label, mask.score, mask.crowd, mask.area) == ("post", 0.5, True, 3)
    listed = LabeledMask.from_rle({"size": [3, 3], "counts": [0, 1, 3, 1, 3, 1]}, label="post")
    assert listed.counts == mask.counts


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Mask((2, 2), counts="5"), "add up to the 2 x 2 pixels"),
        (lambda: Mask((2, 2), counts="3"), "add up to the 2 x 2 pixels"),
        (lambda: Mask((2, 2), counts="4é"), r"Mask\.counts cannot be '4é'"),
        (lambda: Mask((2, 2), counts="o" * 40), r"Mask\.counts"),
        (lambda: Mask((2, 2)), "exactly one of counts and polygons"),
        (lambda: Mask((0, 2), polygons=[]), r"Mask\.size cannot be \(0, 2\)"),
        (lambda: Mask.from_rle({"size": [2, 2], "counts": [5, -1]}), r"Mask\.counts"),
        (lambda: Mask.from_rle({"counts": "4"}), "takes size and counts"),
        (lambda: Mask.from_array(np.ones((1, 2, 2))), r"shape \(1, 2, 2\)"),
        (lambda: Mask.from_array([[0.2, 0.9]]), "compare first"),
        (lambda: Mask.from_array([[1, 2]]), "compare first"),
        (lambda: Mask.from_polygons([[1, 2, 3]], (4, 4)), r"polygons\[0\] cannot be \[1, 2, 3\]"),
    ],
)
def test_a_faulty_mask_is_refused(make, words):
    with pytest.raises(ts.TruthsetError, match=words):
        make()


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 127), (2, 300, 301)])
def test_layers_of_noise_have_each_ones_run_lengths(shape):
    layers = np.random.default_rng(0).integers(0, 3, shape, np.uint8)
    text, starts = as_counts(spans_of_layers(layers), shape[1] * shape[2])
    found = [text[start:stop].tobytes().decode() for start, stop in itertools.pairwise(starts)]
    assert found == [Mask.from_array(layer > 0).counts for layer in layers]
