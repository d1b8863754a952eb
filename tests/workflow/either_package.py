"""Runs on `kolena` or on `truthset`, whichever its first argument names, and prints JSON."""

import importlib
import inspect
import json
import random
import sys
from pathlib import Path

package, job, *arguments = sys.argv[1:]
annotation, asset, metrics, io, workflow = (
    importlib.import_module(f"{package}.{name}")
    for name in ("annotation", "asset", "workflow.metrics", "io", "workflow")
)


def shape(rng, number, polygons, **more):
    """On a small grid, so that equal scores, equal overlaps and overlaps at the threshold occur."""
    x, y, width, height = rng.randrange(6), rng.randrange(4), rng.randrange(5), rng.randrange(1, 5)
    more |= {"label": rng.choice("abc"), "n": number, "frame": rng.randrange(2)}
    prefix = "ScoredLabeled" if "score" in more else "Labeled"
    if polygons and rng.random() < 0.5:
        points = [
            (x + rng.uniform(0, 4), y + rng.uniform(0, 4)) for _ in range(rng.randrange(3, 6))
        ]
        return getattr(annotation, f"{prefix}Polygon")(points, **more)
    return getattr(annotation, f"{prefix}BoundingBox")((x, y), (x + width, y + height), **more)


def told(item):
    if isinstance(item, tuple | list):
        return list(map(told, item))
    return item and [item.n, round(getattr(item, "iou", -1), 12)]


def matches():
    found = []
    for seed in range(1500):
        rng, polygons = random.Random(seed), seed % 5 == 0
        truths = [shape(rng, n, polygons, crowd=seed % 7 == 0) for n in range(rng.randrange(7))]
        inferences = [
            shape(rng, n, polygons, score=rng.randrange(5) / 4) for n in range(rng.randrange(14))
        ]
        ignored = [shape(rng, -1, polygons) for _ in range(rng.randrange(3))] + truths[
            : seed % 11 == 0
        ]
        options = {
            "ignored_ground_truths": ignored or None,
            "iou_threshold": rng.choice([0, 0.1, 0.25, 0.25, 0.5, 1]),
            "required_match_fields": rng.choice([None, [], ["frame"], ["frame", "label"]]),
        }
        for match in (metrics.match_inferences, metrics.match_inferences_multiclass):
            result = match(truths, inferences, **options)
            parts = [
                told(one) for one in (result.matched, result.unmatched_gt, result.unmatched_inf)
            ]
            # Kolena goes through the groups in the order of a set.
            found.append(
                [sorted(one, key=str) for one in parts]
                if options["required_match_fields"]
                else parts
            )
        found.append([round(metrics.iou(a, b), 12) for a in inferences[:3] for b in truths[:3]])
    return found


def formulas():
    counts = [(a, b, c, d) for a in (0, 1, 7) for b in (0, 3) for c in (0, 11) for d in (0, 5)]
    return [
        [
            metrics.accuracy(
                true_positives=tp, false_positives=fp, false_negatives=fn, true_negatives=tn
            ),
            metrics.precision(true_positives=tp, false_positives=fp),
            metrics.recall(true_positives=tp, false_negatives=fn),
            metrics.f1_score(tp, fp, fn),
            metrics.fpr(tn, fp),
            metrics.specificity(true_negatives=tn, false_positives=fp),
        ]
        for tp, fp, fn, tn in counts
    ]


def objects(seed):
    rng = random.Random(seed)

    def point(size=2):
        return tuple(rng.choice([rng.uniform(0, 9), rng.randrange(9)]) for _ in range(size))

    corner = point()
    fields = {
        "BoundingBox": (corner, (corner[0] + rng.random(), corner[1] + rng.randrange(3))),
        "BoundingBox3D": (point(3), point(3), point(3)),
        "Polygon": ([point() for _ in range(4)],),
        "TimeSegment": (1, 1 + rng.random()),
        "TextSegment": ("text", 0, 1 + rng.randrange(9)),
    }
    label, score = rng.choice(["cat", 'é "q"', 3]), rng.random()
    for base, values in list(fields.items()):
        fields[f"Labeled{base}"] = *values, label
        fields[f"Scored{base}"] = *values, score
        fields[f"ScoredLabeled{base}"] = *values, label, score
    fields |= dict.fromkeys(["Keypoints", "Polyline"], ([point()] * (seed % 3),))
    fields |= dict.fromkeys(["Keypoints3D", "Polyline3D"], ([point(3)],))
    fields |= dict.fromkeys(["Label", "ClassificationLabel"], (label,))
    fields |= dict.fromkeys(["ScoredLabel", "ScoredClassificationLabel"], (label, score))
    fields |= {
        "SegmentationMask": ({1: "road"}, "a.png"),
        "BitmapMask": ("b.png",),
        "CustomAnnotation": ("kind",),
    }
    extras = rng.choice([{}, {"note": "x", "sizes": [1, 2.5], "seen": None}])
    made = {name: getattr(annotation, name)(*values, **extras) for name, values in fields.items()}
    kinds = [
        "Image",
        "PlainText",
        "Binary",
        "PointCloud",
        "Audio",
        "Mesh",
        "Document",
        "BaseVideo",
        "Video",
    ]
    return made | {f"{kind}Asset": getattr(asset, f"{kind}Asset")("a", **extras) for kind in kinds}


def json_forms():
    special = importlib.import_module(f"{package}._experimental.special_data_type")
    others = [
        special.Timestamp(value="2024-03-01T10:00:00"),
        special.Timestamp(value="01/03/2024 +0100", format="%d/%m/%Y %z"),
        workflow.ImagePair(workflow.Image("a"), workflow.Image("b")),
        workflow.ImageText(workflow.Image("a", camera=1), workflow.Text("b"), seen=[1.5, None]),
        workflow.Audio("a", rate=8000),
        workflow.Video("v", asset.ImageAsset("t"), 1, 2),
        workflow.CurvePlot(
            "t", "x", "y", [workflow.Curve([1, 2], [3, 4.5], "c")], workflow.AxisConfig("log")
        ),
        workflow.Histogram("t", "x", "y", [0, 1, 2], [[1, 2], [3, 4]], ["a", "b"]),
        workflow.BarPlot("t", "x", "y", ["a", "b"], [1, None]),
        workflow.ConfusionMatrix("t", ["a", "b"], [[1, 2], [3, None]]),
    ]
    made = [one for seed in range(30) for one in objects(seed).values()] + others
    names = [type(one).__name__.removesuffix("WithExtras") for one in made]
    return [[name, list(one._to_dict().items())] for name, one in zip(names, made, strict=True)]


def annotation_names():
    classes = (one for one in vars(annotation).values() if isinstance(one, type))
    return sorted(
        {one.__name__ for one in classes if issubclass(one, annotation.Annotation)} - {"Annotation"}
    )


def exports():
    names = "workflow workflow.annotation workflow.asset workflow.metrics workflow.io metrics"
    names += " workflow.visualization dataset _experimental.dataset"
    return {name: importlib.import_module(f"{package}.{name}").__all__ for name in names.split()}


def table():
    import pandas

    made = list(objects(1).values())
    texts = ["123", "true", "NA", "plain", "007", 'é,"q"\nx']
    return pandas.DataFrame(
        {
            "cell": made,
            "nested": [{"all": [one], "n": 1} for one in made],
            "text": [texts[row % 6] for row in range(len(made))],
            "number": [row / 7 for row in range(len(made))],
        }
    )


def write(folder):
    io.dataframe_to_csv(table(), Path(folder, "t.csv"), index=False)
    io.dataframe_to_parquet(table(), Path(folder, "t.parquet"))
    records = json.dumps(table().to_dict("records"), default=lambda one: one._to_dict())
    Path(folder, "t.json").write_text(records)


def dataset_parameters():
    module = importlib.import_module(f"{package}.dataset")
    return {
        name: [[one.name, one.kind.name, one.default is one.empty] for one in found.values()]
        for name in module.__all__
        for found in [inspect.signature(getattr(module, name)).parameters]
    }


def dataset_rows():
    """A frame's id fields, kinds and cells. Kolena's come from the code around its requests."""
    frame = table().assign(row_id=lambda rows: rows.index, id_of=1)
    suffixes = ["jpg", "PNG?v=1", "mp4", "wav", "flac", "pdf", "txt", "pcd", "xyz123"]
    frame["locator"] = [f"s3://b/a.{suffixes[row % len(suffixes)]}" for row in frame.index]
    module = importlib.import_module(f"{package}.dataset.dataset")
    if package == "kolena":
        fields, kinds = module._infer_id_fields(frame), module._infer_datatype(frame).tolist()
        sent = module._to_serialized_dataframe(frame, "datapoint")
        found = module._to_deserialized_dataframe(sent, "datapoint")
    else:
        fields, found = module.upload_dataset("d", frame).id_fields, module.download_dataset("d")
        case = importlib.import_module(package).Store().test_case("d")
        kinds = [sample._data_type.replace("CUSTOM", "TABULAR") for sample, _ in case]
    return [fields, [kind.partition("/")[2] for kind in kinds], described(found)]


def activation_maps():
    import numpy

    module = importlib.import_module(f"{package}.workflow.visualization")
    maps = (
        numpy.arange(256, dtype="uint8").reshape(8, 32),
        numpy.linspace(0, 1, 90).reshape(9, 10, 1),
    )
    return [
        module.colorize_activation_map(levels, module.ColormapJet(fades)).tolist()
        for levels in maps
        for fades in (True, False)
    ]


def described(frame):
    return json.loads(
        json.dumps(frame.to_dict("list"), default=lambda one: {"object": one._to_dict()})
    )


def read(folder, kind):
    frame = getattr(io, f"dataframe_from_{kind}")(Path(folder, f"t.{kind}"))
    classes = [[type(one).__name__ for one in side["cell"]] for side in (frame, table())]
    return {"read": described(frame), "written": described(table()), "classes": classes}


print(json.dumps(globals()[job](*arguments)))
