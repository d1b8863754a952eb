"""`match_inferences_multiclass` on 500 images, from the package that the argument names."""

import importlib
import json
import random
import sys
import time

annotation, metrics = (
    importlib.import_module(f"{sys.argv[1]}.workflow.{name}") for name in ("annotation", "metrics")
)
rng = random.Random(0)


def corners(x, y, size):
    return (x, y), (x + size * rng.uniform(0.8, 1.2), y + size * rng.uniform(0.8, 1.2))


def image():
    """7 objects, and 100 inferences of which half lie near one."""
    places = [(rng.uniform(0, 500), rng.uniform(0, 400), rng.uniform(20, 150)) for _ in range(57)]
    truths = [
        annotation.LabeledBoundingBox(*corners(*one), rng.choice("abcde")) for one in places[:7]
    ]
    inferences = [
        annotation.ScoredLabeledBoundingBox(*corners(*one), rng.choice("abcde"), rng.random())
        for one in [*rng.choices(places[:7], k=50), *places[7:]]
    ]
    return truths, inferences


images = [image() for _ in range(500)]
start = time.perf_counter()
results = [metrics.match_inferences_multiclass(*one) for one in images]
seconds = time.perf_counter() - start
stats = [
    number
    for one in results
    for number in (
        sum(inference.iou for _, inference in one.matched),
        sum(inference.iou for inference in one.unmatched_inf),
        sum(inference.iou for _, inference in one.unmatched_gt if inference),
    )
]
print(json.dumps({"seconds": seconds, "stats": stats}))
