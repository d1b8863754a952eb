"""A scene graph model that says "on" too often, and why each triplet was missed."""

import random

import truthset as ts
from truthset.annotation import LabeledBoundingBox
from truthset.scene_graph import Relation, SceneGraph, SceneGraphEvaluator, SceneGraphPrediction

rng = random.Random(0)


def scene() -> SceneGraph:
    names = rng.sample(["person", "horse", "hat", "grass", "fence"], 4)
    boxes = [
        LabeledBoundingBox((50 * index, 0), (50 * index + 40, 90), name)
        for index, name in enumerate(names)
    ]
    predicates = rng.choices(["on", "beside", "riding"], [8, 3, 1], k=3)
    return SceneGraph(
        boxes, [Relation(index, index + 1, name) for index, name in enumerate(predicates)]
    )


def guess(truth: SceneGraph) -> SceneGraphPrediction:
    """Simulate a model that sometimes mislabels an object or misses a pair."""
    boxes = [
        box if rng.random() < 0.9 else LabeledBoundingBox(box.top_left, box.bottom_right, "rock")
        for box in truth.instances
    ]
    triplets = [
        Relation(relation.subject, relation.object, rng.choice(["on", relation.predicate]))
        for relation in truth.relations
        if rng.random() < 0.9
    ]
    return SceneGraphPrediction(boxes, triplets)


if __name__ == "__main__":
    case = ts.TestCase("paddock", [(ts.Image(f"{number}.jpg"), scene()) for number in range(200)])
    found = ts.Predictions("biased", [guess(truth) for _, truth in case])
    evaluation = ts.evaluate(found, case, SceneGraphEvaluator())

    print(f"R@20 {evaluation.metrics['R@20']:.2f}, but mR@20 {evaluation.metrics['mR@20']:.2f}")
    print(
        evaluation.sql("""
            SELECT target_label AS predicate, metrics.cause, count(*) AS missed FROM matches
            WHERE metrics.kind = 'triplet' AND status = 'false_negative' GROUP BY ALL ORDER BY ALL
        """)
    )
