"""The metrics of each image, of each predicate, and of any set of images."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import numpy as np

from truthset_evaluators.measures.definitions import (
    Mean,
    Measure,
)
from truthset_evaluators.measures.shorthand import higher, lower
from truthset_evaluators.ratios import Numbers, by_label, defined_mean, share, without_nan
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, draw_by_draw
from truthset_evaluators.scene_graph.matching import Judgement
from truthset_evaluators.scene_graph.triplets import cut_off, firsts, means
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays

_MEANS = {"R": "mR", "ngR": "mNgR"}


def suffix(k: float) -> str:
    """`20` for an absolute k, and `rel1.0` for a relative one."""
    return f"rel{k}" if isinstance(k, float) else str(k)


def measures_for(ks: Sequence[float]) -> dict[str, Measure]:
    """Every metric, overall or for a predicate."""
    found = higher("R@inf", "predicates", "support") | lower("PRank")
    found |= higher("mR@inf", per_class="R@inf")
    for k in map(suffix, ks):
        found |= higher(f"ngR@{k}")
        for own, mean in _MEANS.items():
            found |= higher(f"{mean}@{k}", per_class=f"{own}@{k}")
    of_images = [f"{kind}@{suffix(k)}" for kind in ("R", "pr") for k in ks]
    means = (*of_images, "InstR", "mask_recall")
    return found | {name: Mean(name, lower_is_better=False) for name in means}


class Summary:
    """Each metric's value in each image, and in each *cell*: one predicate in one image."""

    def __init__(self, judged: Judgement, ks: Sequence[float]) -> None:
        graphs, size = judged.graphs, max(len(judged.graphs.predicates), 1)
        images, count = graphs.true.items.samples[judged.distinct], len(graphs.is_ranked)
        keys, cells = np.unique(
            images * size + graphs.true.predicates[judged.distinct], return_inverse=True
        )
        self._graphs, (self._images, self._predicates) = graphs, np.divmod(keys, size)
        self._offsets = np.searchsorted(self._images, np.arange(count + 1))
        self._sizes = np.bincount(cells, minlength=len(keys))
        self.of_images: dict[str, Floats] = {}
        self._of_cells: dict[str, Floats] = {}
        self._per_class: dict[str, str] = {}

        def add(name: str, values: Floats | Bools, mean_name: str | None = None) -> None:
            self._of_cells[name] = means(cells, values, len(keys))
            self.of_images[name] = means(images, values, count)
            if mean_name:
                self._per_class[mean_name] = name
                self.of_images[mean_name] = means(self._images, self._of_cells[name], count)

        pairs, (unconstrained, ranks) = firsts(judged.true.pairs), judged.unconstrained
        triplet_counts, pair_counts = (
            np.bincount(one, minlength=count)[images] for one in (images, images[pairs])
        )
        for kind, places in (
            ("R", judged.ranking.places_of(judged.finders)),
            ("ngR", unconstrained),
        ):
            for k in ks:
                add(
                    f"{kind}@{suffix(k)}",
                    places < cut_off(k, triplet_counts),
                    f"{_MEANS[kind]}@{suffix(k)}",
                )
        for k in ks:
            hits = judged.pair_places < cut_off(k, pair_counts)
            add(f"pr@{suffix(k)}", hits)
            self.of_images[f"pr@{suffix(k)}"] = means(images[pairs], hits[pairs], count)
        add("R@inf", judged.has_both_ends(judged.taken(by_triplets=True)), "mR@inf")
        add("PRank", ranks)
        self.of_images["PRank"] = means(self._images, self._of_cells["PRank"], count)
        has_relations = np.bincount(images, minlength=count) > 0
        for name, taken in (
            ("InstR", judged.taken()),
            ("mask_recall", judged.taken(by_triplets=True)),
        ):
            recalls = means(graphs.true_instances.samples, taken, count)
            self.of_images[name] = np.where(has_relations, recalls, np.nan)

    def resampler(self, rows: Ints, wanted: Sequence[MetricKey]) -> Resampler:
        """The numbers of draws of some images, from only the columns that they need."""
        names = {"R@inf", "PRank", *(one.name for one in wanted)}
        names |= {self._per_class[name] for name in names & self._per_class.keys()}
        narrow, pick = copy.copy(self), Picker(wanted, self._graphs.predicates)
        narrow.of_images, narrow._of_cells = (
            {name: values for name, values in columns.items() if name in names}
            for columns in (self.of_images, self._of_cells)
        )
        return draw_by_draw(
            rows, lambda drawn: pick(1, narrow.overall(drawn), narrow._of_predicates(drawn))
        )

    def _cells_of(self, rows: Ints) -> Ints:
        return arrays.ranges(self._offsets[rows], np.diff(self._offsets)[rows])

    def _of_predicates(self, rows: Ints) -> dict[str, Floats]:
        cells, size = self._cells_of(rows), len(self._graphs.predicates)
        own, sizes = self._predicates[cells], self._sizes[cells]
        found = {name: means(own, values[cells], size) for name, values in self._of_cells.items()}
        if not self._graphs.is_ranked[rows].any():
            found |= {name: np.full(size, np.nan) for name in found if name.startswith("ngR")}
        return found | {"support": np.bincount(own, sizes, size).astype(np.int64)}

    def per_image(self) -> dict[str, Floats]:
        """An image with no unconstrained ranking has no value for it."""
        ranked = self._graphs.is_ranked
        return {
            name: np.where(ranked, values, np.nan) if name.startswith(("ngR", "mNgR")) else values
            for name, values in self.of_images.items()
        }

    def per_predicate(self, rows: Ints) -> dict[str, Numbers]:
        """Means over the images that have the predicate."""
        columns = self._of_predicates(rows)
        kept = np.flatnonzero(columns["support"])
        names = [self._graphs.predicates[number] for number in kept.tolist()]
        return by_label(names, {name: values[kept] for name, values in columns.items()})

    def overall(self, rows: Ints) -> Numbers:
        """An image with no true relation counts for nothing."""
        cells, each = self._cells_of(rows), self._of_predicates(rows)
        found = {name: defined_mean(values[rows]) for name, values in self.of_images.items()}
        for name in each:
            kind, _, k = name.partition("@")
            if kind in _MEANS:
                found[f"{_MEANS[kind]}@{k}"] = defined_mean(each[name])
                found[name] = math.nan if math.isnan(defined_mean(each[name])) else found[name]
        sizes = self._sizes[cells]
        found["R@inf"] = share(np.rint(self._of_cells["R@inf"][cells] * sizes).sum(), sizes.sum())
        found["PRank"] = defined_mean(self._of_cells["PRank"][cells])
        return without_nan(found | {"predicates": int(np.count_nonzero(each["support"]))})
