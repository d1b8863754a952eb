"""The metrics of each image, of each predicate, and of any set of images."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import numpy as np

from truthset_evaluators.matching.keys import first_occurrences
from truthset_evaluators.measures.declared import higher, lower
from truthset_evaluators.measures.definitions import Mean, Measure
from truthset_evaluators.ratios import Numbers, by_label, defined_mean, share, without_nan
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, draw_by_draw
from truthset_evaluators.scene_graph.matches import TripletMatches
from truthset_evaluators.scene_graph.triplets import cut_off, means
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays

_MEANS = {"R": "mR", "ngR": "mNgR"}


def _suffix(k: float) -> str:
    """`20` for an absolute k, and `rel1.0` for a relative one."""
    return f"rel{k}" if isinstance(k, float) else str(k)


def measures_for(ks: Sequence[float]) -> dict[str, Measure]:
    """Declare every metric, overall and per predicate."""
    measures = higher("R@inf", "predicates", "support") | lower("PRank")
    measures |= higher("mR@inf", per_class="R@inf")
    for k in map(_suffix, ks):
        measures |= higher(f"ngR@{k}")
        for kind, mean in _MEANS.items():
            measures |= higher(f"{mean}@{k}", per_class=f"{kind}@{k}")
    recalls = [f"{kind}@{_suffix(k)}" for kind in ("R", "pr") for k in ks]
    image_means = (*recalls, "InstR", "mask_recall")
    return measures | {name: Mean(name, lower_is_better=False) for name in image_means}


class Summary:
    """Each metric's value in each image, and in each *cell*: one predicate in one image."""

    def __init__(self, matches: TripletMatches, ks: Sequence[float]) -> None:
        graphs, n_predicates = matches.graphs, max(len(matches.graphs.predicates), 1)
        images = graphs.true.items.samples[matches.true_rows]
        n_images = len(graphs.has_unconstrained)
        keys, cells = np.unique(
            images * n_predicates + graphs.true.predicates[matches.true_rows], return_inverse=True
        )
        self._graphs, (self._images, self._predicates) = graphs, np.divmod(keys, n_predicates)
        self._offsets = np.searchsorted(self._images, np.arange(n_images + 1))
        self._sizes = np.bincount(cells, minlength=len(keys))
        self._of_images: dict[str, Floats] = {}
        self._of_cells: dict[str, Floats] = {}
        self._per_class: dict[str, str] = {}

        def add(name: str, values: Floats | Bools, mean_name: str | None = None) -> None:
            self._of_cells[name] = means(cells, values, len(keys))
            self._of_images[name] = means(images, values, n_images)
            if mean_name:
                self._per_class[mean_name] = name
                self._of_images[mean_name] = means(self._images, self._of_cells[name], n_images)

        pairs = first_occurrences(matches.true.pairs)
        unconstrained, predicate_ranks = matches.unconstrained()
        triplet_counts, pair_counts = (
            np.bincount(owners, minlength=n_images)[images] for owners in (images, images[pairs])
        )
        for kind, ranks in ("R", matches.ranking.ranks_at(matches.hits)), ("ngR", unconstrained):
            for k in ks:
                hits = ranks < cut_off(k, triplet_counts)
                add(f"{kind}@{_suffix(k)}", hits, f"{_MEANS[kind]}@{_suffix(k)}")
        for k in ks:
            hits = matches.pair_ranks < cut_off(k, pair_counts)
            add(f"pr@{_suffix(k)}", hits)
            self._of_images[f"pr@{_suffix(k)}"] = means(images[pairs], hits[pairs], n_images)
        in_triplets = matches.matched_instances(in_triplets=True)
        add("R@inf", matches.has_both_ends(in_triplets), "mR@inf")
        add("PRank", predicate_ranks)
        self._of_images["PRank"] = means(self._images, self._of_cells["PRank"], n_images)
        has_relations = np.bincount(images, minlength=n_images) > 0
        for name, matched in ("InstR", matches.matched_instances()), ("mask_recall", in_triplets):
            recalls = means(graphs.true_instances.samples, matched, n_images)
            self._of_images[name] = np.where(has_relations, recalls, np.nan)

    def resampler(self, rows: Ints, requested: Sequence[MetricKey]) -> Resampler:
        """A resampler that computes only the columns that the requested metrics need."""
        names = {"R@inf", "PRank", *(key.name for key in requested)}
        names |= {self._per_class[name] for name in names & self._per_class.keys()}
        reduced, pick = copy.copy(self), Picker(requested, self._graphs.predicates)
        reduced._of_images, reduced._of_cells = (
            {name: values for name, values in columns.items() if name in names}
            for columns in (self._of_images, self._of_cells)
        )
        return draw_by_draw(
            rows, lambda drawn: pick(1, reduced.overall(drawn), reduced._of_predicates(drawn))
        )

    def _cells_of(self, rows: Ints) -> Ints:
        return arrays.ranges(self._offsets[rows], np.diff(self._offsets)[rows])

    def _of_predicates(self, rows: Ints) -> dict[str, Floats]:
        cells, size = self._cells_of(rows), len(self._graphs.predicates)
        labels, sizes = self._predicates[cells], self._sizes[cells]
        columns = self._of_cells.items()
        metrics = {name: means(labels, values[cells], size) for name, values in columns}
        if not self._graphs.has_unconstrained[rows].any():
            metrics |= {name: np.full(size, np.nan) for name in metrics if name.startswith("ngR")}
        return metrics | {"support": np.bincount(labels, sizes, size).astype(np.int64)}

    def per_image(self) -> dict[str, Floats]:
        """The metrics of each image. `ngR` is NaN for one that has no unconstrained ranking."""
        ranked = self._graphs.has_unconstrained
        return {
            name: np.where(ranked, values, np.nan) if name.startswith(("ngR", "mNgR")) else values
            for name, values in self._of_images.items()
        }

    def per_predicate(self, rows: Ints) -> dict[str, Numbers]:
        """Each predicate's metrics, averaged over the images in which it is true."""
        columns = self._of_predicates(rows)
        kept = np.flatnonzero(columns["support"])
        names = [self._graphs.predicates[number] for number in kept.tolist()]
        return by_label(names, {name: values[kept] for name, values in columns.items()})

    def overall(self, rows: Ints) -> Numbers:
        """The metrics of these images. Images with no true relation are left out."""
        cells, by_predicate = self._cells_of(rows), self._of_predicates(rows)
        metrics = {name: defined_mean(values[rows]) for name, values in self._of_images.items()}
        for name in by_predicate:
            kind, _, k = name.partition("@")
            if kind in _MEANS:
                mean = metrics[f"{_MEANS[kind]}@{k}"] = defined_mean(by_predicate[name])
                if math.isnan(mean):
                    metrics[name] = math.nan
        sizes = self._sizes[cells]
        metrics["R@inf"] = share(np.rint(self._of_cells["R@inf"][cells] * sizes).sum(), sizes.sum())
        metrics["PRank"] = defined_mean(self._of_cells["PRank"][cells])
        return without_nan(metrics | {"predicates": int(np.count_nonzero(by_predicate["support"]))})
