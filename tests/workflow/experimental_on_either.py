"""Runs `_experimental` of the package that its first argument names, and prints JSON.

Of Kolena it calls only functions that compute locally.
"""

import dataclasses
import importlib
import inspect
import json
import random
import sys
import warnings
from types import SimpleNamespace

package = sys.argv[1]
warnings.simplefilter("ignore")


def module(name):
    return importlib.import_module(f"{package}.{name}")


annotation = module("annotation")


def plain(value):
    """Objects are known by their number and their overlap."""
    if isinstance(value, annotation.BoundingBox | annotation.Polygon):
        return {"n": value.n, "iou": getattr(value, "iou", None)}
    if isinstance(value, annotation.Label):
        return value._to_dict()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.tolist()


def shape(rng, number, labels, polygon, **more):
    x, y, width, height = (rng.randrange(n) for n in (3, 2, 3, 2))
    # An ignored object never equals a real one, which Kolena's `==` would take it for.
    right, bottom = x + width + 2 + (number < 0) / 2, y + height + 2
    prefix = "Scored" * ("score" in more) + "Labeled" * bool(labels)
    more |= {"n": number} | ({"label": rng.choice(labels)} if labels else {})
    if polygon:
        return getattr(annotation, f"{prefix}Polygon")([(x, y), (right, y), (x, bottom)], **more)
    return getattr(annotation, f"{prefix}BoundingBox")((x, y), (right, bottom), **more)


def image(rng, labels, polygon=False, steps=8):
    """Its objects, its ignored objects and its predictions. Many scores are equal."""
    truths = [shape(rng, n, labels, polygon) for n in range(rng.randrange(5))]
    ignored = [shape(rng, -1, labels, polygon) for _ in range(rng.randrange(4) // 3)]
    scores = [rng.randrange(steps + 1) / steps for _ in range(rng.randrange(8))]
    found = [shape(rng, n, labels, polygon, score=score) for n, score in enumerate(scores)]
    return truths, ignored, found


def workflows():
    found = []
    for seed in range(36):
        rng, polygon, labels = random.Random(seed), seed % 4 == 0, ["abc", "a", "ab"][seed % 3]
        ready = module(
            f"_experimental.{'instance_segmentation' if polygon else 'object_detection'}"
        )
        evaluator = (
            ready.InstanceSegmentationEvaluator() if polygon else ready.ObjectDetectionEvaluator()
        )
        settings = (ready.EvaluatorConfiguration if polygon else ready.ThresholdConfiguration)(
            rng.choice(["F1-Optimal", "F1-Optimal", 0, 0.5]),
            rng.choice([0.3, 0.5]),
            rng.choice([0, 0.25]),
            rng.choice([None, None, True, False]),
        )
        # Every case has an object of every class, since the two differ where one does not.
        each = [shape(rng, n, label, polygon) for n, label in enumerate(labels)]
        rows = [(ready.TestSample("first"), ready.GroundTruth(each), ready.Inference([]))]
        for number in range(12):
            truths, ignored, predicted = image(rng, labels, polygon)
            inference = ready.Inference(predicted, ignored=rng.random() < 0.1)
            rows.append(
                (ready.TestSample(str(number)), ready.GroundTruth(truths, ignored), inference)
            )
        by_case, results = [], [settings.display_name()]
        for name, triples in {"all": rows, "some": rows[::3], "one": rows[:1]}.items():
            case = SimpleNamespace(name=name)
            pairs = evaluator.compute_test_sample_metrics(case, triples, settings)
            metrics = [pair[1] for pair in pairs]
            summary = evaluator.compute_test_case_metrics(case, triples, metrics, settings)
            plots = evaluator.compute_test_case_plots(case, triples, metrics, settings)
            by_case.append((case, summary))
            results.append([metrics, summary, plots])
        found.append([*results, evaluator.compute_test_suite_metrics(None, by_case, settings)])
    return found


def curves():
    utils, metrics, found = module("_experimental.object_detection.utils"), module("metrics"), []
    for seed in range(25):
        rng = random.Random(seed)
        size, steps = (200, 10**6) if seed == 24 else (seed % 8, 8)
        images = [image(rng, "abc", steps=steps) for _ in range(size)]
        pooled = [metrics.match_inferences(truths, boxes) for truths, _, boxes in images]
        names = ["optimal_f1_threshold", "pr_curve", "pr_plot", "f1_plot"][: 2 if size > 8 else 4]
        found.append([getattr(utils, f"compute_{name}")(pooled) for name in names])
        by_class = [metrics.match_inferences_multiclass(one, boxes) for one, _, boxes in images[:8]]
        names += ["optimal_f1_threshold_multiclass", "pr_plot_multiclass", "f1_plot_multiclass"]
        found.append([getattr(utils, f"compute_{name}")(by_class) for name in names])
        found.append(utils.compute_confusion_matrix_plot(by_class, "title"))
        points = [[rng.randrange(6) / 5 for _ in range(seed % 7)] for _ in range(2)]
        found.append(utils.compute_average_precision(*points))
        boxes = image(rng, "abc")[2]
        found.append(
            utils.filter_inferences(boxes, rng.choice([None, 0.5]), [None, {"a"}][seed % 2])
        )
    return found


def classification():
    utils, found = module("_experimental.classification.utils"), []
    for seed in range(300):
        rng, labels = random.Random(seed), "abc"[: 1 + seed % 3]
        names = [rng.choice("abc") for _ in range(rng.randrange(12))]
        truths = [annotation.Label(name) if rng.random() < 0.9 else None for name in names]
        scored = [[annotation.ScoredLabel(one, rng.random()) for one in labels] for _ in names]
        scores = [row[0].score for row in scored]
        tied = [annotation.ScoredLabel("a", round(score, 1 + seed % 2)) for score in scores]
        span = utils.get_histogram_range(scores)
        guesses = [rng.choice("abd") for _ in names[seed % 10 == 0 :]]
        found.append(
            [
                span,
                span and utils.create_histogram(scores, span, "title", "x", "y"),
                utils.get_histogram_range([seed % 3 / 2] * 2 + [1.5] * (seed % 40 == 0)),
                utils.compute_confusion_matrix(names, guesses, labels=[None, ["b", "a"]][seed % 2]),
                utils.compute_roc_curves(truths, scored, list(labels)),
                seed % 3 == 2 and utils.compute_roc_curves(truths, scored, title="title"),
                utils.compute_threshold_curves(
                    truths, tied, [None, [0.5, 0.2, 0.5]][seed % 5 == 0]
                ),
                [utils.get_label_confidence("b", row) for row in scored],
            ]
        )
    return found


def frames(truths, inferences):
    import pandas

    locators = [f"{number}.jpg" for number in range(len(truths))]
    return (
        pandas.DataFrame({"locator": locators, name: cells})
        for name, cells in (("ground_truths", truths), ("raw_inferences", inferences))
    )


def kolenas_results(task, datapoints, given, **settings):
    """The step after Kolena has downloaded the dataset."""
    compute = module(f"_experimental.{task}.dataset")._compute_metrics
    names = {"ground_truth": "ground_truths", "inference": "raw_inferences"}
    return next(compute(given.merge(datapoints), **names, **settings))


def detection_results():
    found = []
    for seed in range(24):
        rng, labels = random.Random(seed), ["abc", "a", "ab", ""][seed % 4]
        images = [image(rng, labels, seed % 5 == 0) for _ in range([6, 40][seed in (0, 7)])]
        for _, ignored, _ in images:
            ignored[:] = [shape(rng, -1, labels, False, hard=True) for _ in ignored]
        datapoints, given = frames([a + b for a, b, _ in images], [one[2] for one in images])
        by_label = {label: rng.randrange(5) / 4 for label in labels or "a"}
        settings = {
            "gt_ignore_property": rng.choice(["hard", None]),
            "iou_threshold": rng.choice([0.3, 0.5]),
            "threshold_strategy": ["F1-Optimal", 0.5, by_label][seed % 3],
            "min_confidence_score": rng.choice([0, 0.25]),
        }
        if package == "kolena":
            results = kolenas_results("object_detection", datapoints, given, **settings)
        else:
            module("dataset").upload_dataset(f"boxes {seed}", datapoints)
            compute = module("_experimental.object_detection").compute_object_detection_results
            results = compute(f"boxes {seed}", given, **settings)
        # Kolena repeats a threshold for each prediction with that score.
        results["thresholded"] = [
            list({str(row): row for row in rows}.values()) for rows in results["thresholded"]
        ]
        found.append(results.fillna(-1).to_dict("list"))
    return found


def multilabel_results():
    found, label = [], annotation.Label
    for seed in range(4):
        rng = random.Random(seed)

        def cells(make, rng=rng, seed=seed):
            rows = [[rng.choice("abc") for _ in range(rng.randrange(5))] for _ in range(40)]
            return [[make(name, rng) if seed else name for name in row] for row in rows]

        def truth(name, rng):
            is_hard = name == "c"  # Kolena's `==` cannot tell an ignored label from its twin.
            return label(name, frame=rng.randrange(2), hard=is_hard)

        def scored(name, rng):
            return annotation.ScoredLabel(name, rng.randrange(3) / 2, frame=rng.randrange(2))

        datapoints, given = frames(cells(truth), cells(scored))
        settings = {
            "gt_ignore_property": "hard" if seed % 2 else None,
            "required_match_fields": ["frame"] if seed > 1 else None,
        }
        if package == "kolena":
            results = kolenas_results("classification", datapoints, given, **settings)
        else:
            module("dataset").upload_dataset(f"labels {seed}", datapoints)
            upload = module("_experimental.classification").upload_multilabel_classification_results
            upload(f"labels {seed}", "model", given, **settings)
            results = module("dataset").download_results(f"labels {seed}", "model")[1][0].results
        for row in results["multilabel_classification.metrics"]:
            for name in ("TP", "FP", "FN"):  # With required fields, Kolena's order is a set's.
                items = [json.dumps(item, default=plain, sort_keys=True) for item in row[name]]
                row[name] = sorted(items) if seed > 1 else items
            found.append(row)
    return found


def signatures():
    """The parameters of each public name, with the defaults that are plain values."""
    found = {}
    for name in ("object_detection", "instance_segmentation", "classification"):
        members = {
            key: getattr(module(f"_experimental.{name}"), key)
            for key in module(f"_experimental.{name}").__all__
        }
        if name != "instance_segmentation":
            utils = vars(module(f"_experimental.{name}.utils"))
            prefixes = ("compute_", "filter_", "get_", "create_")
            members |= {key: value for key, value in utils.items() if key.startswith(prefixes)}
        for key, value in members.items():
            if dataclasses.is_dataclass(value):
                fields = dataclasses.fields(value)
                found[f"{name}.{key}"] = [field.name for field in fields if field.name != "extras"]
            elif inspect.isfunction(value):
                parameters = inspect.signature(value).parameters.values()
                found[f"{name}.{key}"] = [
                    str(one.replace(annotation=one.empty)) for one in parameters
                ]
            else:
                found[f"{name}.{key}"] = getattr(getattr(value, "workflow", None), "name", None)
    return found


jobs = workflows, curves, classification, detection_results, multilabel_results, signatures
print(json.dumps({job.__name__: job() for job in jobs}, default=plain))
