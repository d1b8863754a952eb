"""A small clean set of files for each reader, and all that is read from them."""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import tifffile
from PIL import Image

from truthset import evaluators, formats
from truthset._io.masks import read_mask
from truthset.annotation import Mask
from truthset_schemas.cases import content_of
from truthset_schemas.models import predicted_content

FINCH, OWL = "pinzón", "Käuzchen"


@dataclass(frozen=True)
class Specimen:
    """`read` gives the case and the predictions of `files` in the current folder."""

    files: dict[str, str | bytes]
    read: Callable
    tables: tuple[str, ...] = ()  # The files that have a header.

    @property
    def evaluators(self):
        """Those that can score it."""
        return EVALUATORS[self.read.reader]


def save(files, folder=Path()):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def contents(case, predictions):
    """All that was read, as plain values, but for where the files lie."""

    def plain(value):
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if not isinstance(value, dict):
            return value
        is_mask = {"labels", "locator"} <= value.keys()
        pixels = {"pixels": read_mask(value["locator"]).tolist()} if is_mask else {}
        left_out = ("locator", "file_name", "sha256", "data_type")
        return {
            str(key).lower(): plain(value[key]) for key in value if key not in left_out
        } | pixels

    columns = (
        content_of(case).samples,
        content_of(case).ground_truths,
        predicted_content(predictions).inferences,
    )
    found = [[one.to_dict() for one in column] for column in columns]
    return plain([list(case.sample_ids), list((case.labels or {}).items()), *found])


def as_bytes(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def png(pixels):
    return as_bytes(lambda file: Image.fromarray(np.uint8(pixels)).save(file, "PNG"))


def npy(values):
    return as_bytes(lambda file: np.save(file, np.array(values)))


def zipped(files):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    return as_bytes(write)


def as_json(data):
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"


def table(*rows, separator=","):
    return "".join(row.replace("|", separator) + "\n" for row in rows)


def tabs(*rows):
    return table(*rows, separator="\t")


def pair(read_case, read_predictions, truth, found, options=None, **given):
    def read(case=None):
        case = case or read_case(truth, **given)
        return case, read_predictions(found, case, **(options or {}))

    read.reader = read_predictions
    return read


PICTURE = png(np.zeros((8, 10)))
BLOCK = np.zeros((8, 10), np.uint8)
BLOCK[2:6, 1:5] = 1
RUNS = Mask.from_array(BLOCK).counts


def _coco_object(image, category, segmentation, **more):
    shapes = {"bbox": [1, 2, 4.5, 4], "keypoints": [1.5, 2, 2, 4, 5, 1]}
    return (
        {"image_id": image, "category_id": category, "segmentation": segmentation} | shapes | more
    )


_COCO = {
    "images": [
        {"id": number, "file_name": name, "width": 10, "height": 8, "site": "Zürich"}
        for number, name in ((1, "café.png"), (2, "b.png"))
    ],
    "annotations": [
        _coco_object(1, 1, [[1, 2, 5.5, 2, 5, 6, 1, 6]], id=1, area=16.5, iscrowd=0),
        _coco_object(2, 2, {"size": [8, 10], "counts": [10, 4, 66]}, id=2, area=4, iscrowd=1),
        _coco_object(2, 1, {"size": [8, 10], "counts": RUNS}, id=3, area=16, iscrowd=0),
    ],
    "categories": [{"id": 1, "name": FINCH}, {"id": 2, "name": OWL}],
}
_RESULTS = [
    _coco_object(1, 1, {"size": [8, 10], "counts": RUNS}, score=0.875),
    _coco_object(2, 1, [[1, 2, 5, 2, 5, 6], [0, 0, 2, 0, 2, 1.5]], score=0.25),
]


def _voc(name, label):
    corners = "<xmin>1</xmin><ymin>2.5</ymin><xmax>5</xmax><ymax>6</ymax>"
    return (
        f"<annotation>\n <filename>{name}.png</filename>\n"
        " <size><width>10</width><height>8</height></size>\n"
        f" <object>\n  <name>{label}</name>\n  <difficult>0</difficult>\n"
        f"  <bndbox>{corners}</bndbox>\n </object>\n</annotation>\n"
    )


def _aoef(kind, **tables):
    box = {"type": "BoundingBox", "coordinates": [0.5, 100, 1.5, 900]}
    data = {
        "collection_type": kind,
        "tags": [{"id": 0, "key": "species", "value": FINCH}],
        "recordings": [{"uuid": "r", "path": "forêt.wav", "duration": 9.5, "samplerate": 8000}],
        "clips": [{"uuid": "c", "recording": "r", "start_time": 0, "end_time": 9.5}],
        "sound_events": [{"uuid": "e", "recording": "r", "geometry": box}],
    }
    return as_json({"version": "1.1.0", "data": data | tables})


_PSG = {
    "predicate_classes": ["près de", "on"],
    "thing_classes": [FINCH],
    "stuff_classes": ["tree"],
    "test_image_ids": ["1"],
    "data": [
        {
            "image_id": "1",
            "file_name": "1.jpg",
            "width": 10,
            "height": 8,
            "pan_seg_file_name": "café.png",
            "relations": [[0, 1, 1]],
            "annotations": [
                {"bbox": [1, 2, 5, 6.5], "category_id": 0},
                {"bbox": [0, 0, 10, 8], "category_id": 1},
            ],
            "segments_info": [{"id": 2, "category_id": 0}, {"id": 1, "category_id": 1}],
        }
    ],
}
_GRAPH = {"id": "1", "categories": [0, 1], "triplets": [[0, 1, 1]], "ng_triplets": [[0, 1, 0]]}
ARCHIVED = {
    "triplets.json": as_json({"version": 1, "images": [_GRAPH | {"seg_filename": "café.tiff"}]}),
    "café.tiff": as_bytes(
        lambda file: tifffile.imwrite(file, np.stack([BLOCK, 1 - BLOCK]), compression="zlib")
    ),
}

_YOLO_LABELS = {
    "set/labels/val/café.txt": "0 0.5 0.5 0.25 0.375\n1 0.125 0.25 0.125 0.25\n",
    "set/labels/val/b.txt": "1 0.1 0.1 0.9 0.1 0.5 0.75\n",
}
_YOLO_FOUND = {
    "found/café.txt": "0 0.5 0.5 0.25 0.375 0.875\n0 0.25 0.25 0.125 0.25 0.25\n",
    "found/b.txt": "1 0.5 0.5 0.75 0.625 0.5\n",
}
_YOLO_IMAGES = {"set/images/val/café.png": PICTURE, "set/images/val/b.png": PICTURE}
_TRUE_CLASSES = table(
    "id|label|site|weight",
    f"café|{FINCH}|Zürich|1250.5",
    f"007|{OWL}|Lyon|0.75",
    f"12|{FINCH}|Lyon|12.25",
)
_RAVEN = "Selection|View|Channel|Begin Time (s)|End Time (s)|Low Freq (Hz)|High Freq (Hz)|Species"

_classification = formats.read_classification, formats.read_classification_predictions
_yolo = formats.read_yolo, formats.read_yolo_predictions
_sound = formats.read_sound_events, formats.read_sound_event_predictions
_graphs = formats.read_scene_graphs, formats.read_scene_graph_predictions
_spans = formats.read_spans, formats.read_span_predictions
_transcripts = formats.read_transcripts, formats.read_transcript_predictions

_SEGMENTS = [{"id": 1, "category_id": 7, "iscrowd": 0}, {"id": 2, "category_id": 3, "area": 16}]
_PANOPTIC = {"annotations": [{"image_id": 1, "file_name": "café.png", "segments_info": _SEGMENTS}]}
_CATEGORIES = [{"id": 3, "name": FINCH, "isthing": 1}, {"id": 7, "name": "sky", "isthing": 0}]

_DETECTION = [
    evaluators.DetectionEvaluator(),
    evaluators.DetectionEvaluator("mask"),
    evaluators.DetectionEvaluator("keypoints", sigmas=[0.1, 0.1]),
]
EVALUATORS = {
    formats.read_coco_predictions: _DETECTION,
    formats.read_yolo_predictions: _DETECTION[:1] * 2 + _DETECTION,
    formats.read_voc_predictions: _DETECTION[:1],
    formats.read_dota_predictions: [evaluators.DetectionEvaluator("rotated")],
    formats.read_kitti_predictions: [evaluators.DetectionEvaluator("3d")],
    formats.read_classification_predictions: [evaluators.ClassificationEvaluator()],
    formats.read_segmentation_predictions: [evaluators.SegmentationEvaluator()],
    formats.read_panoptic_predictions: [evaluators.PanopticEvaluator()],
    formats.read_span_predictions: [evaluators.SpanEvaluator()],
    formats.read_transcript_predictions: [evaluators.TranscriptEvaluator()],
    formats.read_sound_event_predictions: [evaluators.SoundEventEvaluator()],
    formats.read_scene_graph_predictions: [evaluators.SceneGraphEvaluator()],
    formats.read_mot_predictions: [evaluators.TrackingEvaluator()],
}

SPECIMENS = {
    "coco": Specimen(
        {"truth.json": as_json(_COCO), "found.json": as_json(_RESULTS)},
        pair(formats.read_coco, formats.read_coco_predictions, "truth.json", "found.json"),
    ),
    "coco by name": Specimen(
        {
            "truth.json": as_json(_COCO),
            "found.json": as_json(
                {
                    "images": [{"id": 9, "file_name": "café.png"}],
                    "categories": [{"id": 5, "name": FINCH}],
                    "annotations": [_RESULTS[0] | {"image_id": 9, "category_id": 5}],
                }
            ),
        },
        pair(formats.read_coco, formats.read_coco_predictions, "truth.json", "found.json"),
    ),
    "yolo": Specimen(
        {"set/data.yaml": f"val: images/val\nnc: 2\nnames:\n  0: {FINCH}\n  1: {OWL}\n"}
        | _YOLO_LABELS
        | _YOLO_IMAGES
        | _YOLO_FOUND,
        pair(*_yolo, "set", "found"),
    ),
    "darknet": Specimen(
        {
            "set/obj.data": "classes = 2\nvalid = val.txt\nnames = obj.names\n",
            "set/obj.names": f"{FINCH}\n{OWL}\n",
            "set/val.txt": "images/val/café.png\nimages/val/b.png\n",
        }
        | _YOLO_LABELS
        | _YOLO_IMAGES
        | _YOLO_FOUND,
        pair(*_yolo, "set", "found"),
    ),
    "yolo without images": Specimen(
        {
            "sizes.csv": table("file_name|width|height", "café.png|1920|1080", "b.png|640|480"),
            "set/classes.txt": f"{FINCH}\n{OWL}\n",
        }
        | _YOLO_LABELS
        | _YOLO_FOUND,
        pair(*_yolo, "set", "found", image_sizes="sizes.csv"),
        ("sizes.csv",),
    ),
    "yolo poses": Specimen(
        {
            "set/data.yaml": f"val: images/val\nkpt_shape: [2, 3]\nnames: [{FINCH}]\n",
            "set/labels/val/b.txt": "0 0.5 0.5 0.5 0.5 0.4 0.4 2 0.6 0.6 1\n",
            "found/b.txt": "0 0.5 0.5 0.5 0.5 0.4 0.4 0.9 0.6 0.6 0.8 0.75\n",
        }
        | _YOLO_IMAGES,
        pair(*_yolo, "set", "found"),
    ),
    "voc": Specimen(
        {
            "set/Annotations/café.xml": _voc("café", FINCH),
            "set/Annotations/b.xml": _voc("b", OWL),
            "set/Annotations/c.xml": _voc("c", OWL),
            "set/ImageSets/Main/val.txt": "café\nb\n",
            f"found/{FINCH}.txt": "café 0.875 1 2.5 5 6\nb 0.25 0 0 4 4.5\n",
        },
        pair(formats.read_voc, formats.read_voc_predictions, "set", "found"),
    ),
    "dota": Specimen(
        {
            "set/labelTxt/café.txt": f"gsd:0.25\n1 6 6 1 7.5 2 2 7.5 {FINCH} 0\n",
            "set/labelTxt/b.txt": f"1 1 5 1 5 4 1 4 {OWL} 1\n2 1 6 2 5 4.5 1 4 {FINCH}\n",
            f"found/Task1_{FINCH}.txt": "café 0.875 1 6 6 1 7 2 2 7\nb 0.25 2 1 6 2 5 4.5 1 4\n",
        },
        pair(formats.read_dota, formats.read_dota_predictions, "set", "found"),
    ),
    "kitti": Specimen(
        {
            "set/label_2/000001.txt": f"{FINCH} 0.25 1 -1.5 10 20 60 50.5 1.5 2 4 3 1.75 20 0.5\n",
            "found/000001.txt": f"{FINCH} -1 -1 -1.5 10 20 60 50 1.5 2 4 3.5 1.75 20 0.25 0.875\n",
        },
        pair(formats.read_kitti, formats.read_kitti_predictions, "set", "found"),
    ),
    "classification": Specimen(
        {
            "truth.csv": _TRUE_CLASSES,
            "found.csv": table(
                f"id|prob_{FINCH}|prob_{OWL}", "12|0.5|0.5", "café|0.875|0.125", "007|0.25|0.75"
            ),
        },
        pair(*_classification, "truth.csv", "found.csv"),
        ("truth.csv", "found.csv"),
    ),
    "classification by number": Specimen(
        {
            "truth.csv": table("id|label", "1001|0", "1002|1", "25003|1"),
            "found.jsonl": "".join(
                json.dumps({"id": number, "prediction": FINCH, "confidence": 0.75}) + "\n"
                for number in (1001, 1002, 25003)
            ),
            "classes.txt": f"{FINCH}\n{OWL}\n",
        },
        pair(*_classification, "truth.csv", "found.jsonl", classes="classes.txt"),
        ("truth.csv",),
    ),
    "parquet": Specimen(
        {
            "truth.parquet": as_bytes(
                lambda file: pyarrow.parquet.write_table(
                    pa.table({"id": [1, 2], "label": [FINCH, OWL], "seen": [[1.5], []]}), file
                )
            ),
            "found.tsv": tabs("id|prediction|score", f"1|{OWL}|0.625", f"2|{OWL}|0.875"),
            "classes.csv": table("id|name", f"0|{FINCH}", f"1|{OWL}"),
        },
        pair(*_classification, "truth.parquet", "found.tsv", classes="classes.csv"),
        ("found.tsv", "classes.csv"),
    ),
    "arrays": Specimen(
        {
            "truth.npy": npy([0, 1]),
            "found.npz": zipped({"scores.npy": npy([[0.75, 0.25], [0.5, 0.5]])}),
            "classes.json": as_json({"0": FINCH, "1": OWL}),
        },
        pair(*_classification, "truth.npy", "found.npz", classes="classes.json"),
    ),
    "class folders": Specimen(
        {
            f"set/val/{FINCH}/café.png": PICTURE,
            f"set/val/{OWL}/b.png": PICTURE,
            "found.csv": table("file|prediction", f"café.png|{FINCH}", f"b.png|{FINCH}"),
        },
        pair(formats.read_yolo_classification, _classification[1], "set", "found.csv"),
        ("found.csv",),
    ),
    "segmentation": Specimen(
        {
            "set/café.png": png(BLOCK),
            "set/b.png": png(1 - BLOCK),
            "found/café.npy": npy(BLOCK),
            "found/b.png": png(BLOCK),
            "classes.txt": f"0 {FINCH}\n1 {OWL}\n",
            "sites.csv": table("id|site|height", "café|Zürich|408.5", "b|Lyon|1173.25"),
        },
        pair(
            formats.read_segmentation,
            formats.read_segmentation_predictions,
            "set",
            "found",
            classes="classes.txt",
            metadata="sites.csv",
        ),
        ("sites.csv",),
    ),
    "panoptic": Specimen(
        {
            "truth.json": as_json(_PANOPTIC | {"categories": _CATEGORIES}),
            "truth/café.png": png(np.dstack([BLOCK + 1, 0 * BLOCK, 0 * BLOCK])),
            "found.json": as_json(_PANOPTIC),
            "found/café.png": png(np.dstack([BLOCK[::-1, ::-1] + 1, 0 * BLOCK, 0 * BLOCK])),
        },
        pair(formats.read_panoptic, formats.read_panoptic_predictions, "truth.json", "found.json"),
    ),
    "conll": Specimen(
        {
            "truth.conll": f"-DOCSTART- O\n\nun O\n{FINCH} B-bird\n\nà O\nZürich B-city\n",
            "found.conll": f"un B-bird\n{FINCH} I-bird\n\nà O\nZürich B-city\n",
        },
        pair(*_spans, "truth.conll", "found.conll"),
    ),
    "tables of spans": Specimen(
        {
            "truth.jsonl": f'{{"id": "café", "text": "un {FINCH}", "spans": [[3, 9, "bird"]]}}\n',
            "found.csv": table("id|start|end|label|score", "café|3|9|bird|0.875"),
        },
        pair(*_spans, "truth.jsonl", "found.csv"),
        ("found.csv",),
    ),
    "transcripts": Specimen(
        {
            "truth.txt": f"café un {FINCH} chante\nb\n",
            "found.csv": table("id|text", "b|euh", f"café|un {OWL} chante"),
        },
        pair(*_transcripts, "truth.txt", "found.csv"),
        ("found.csv",),
    ),
    "aoef": Specimen(
        {
            "truth.json": _aoef(
                "evaluation_set",
                sound_event_annotations=[{"uuid": "a", "sound_event": "e", "tags": [0]}],
                clip_annotations=[{"uuid": "t", "clip": "c", "sound_events": ["a"]}],
                evaluation_tags=[0],
            ),
            "found.json": _aoef(
                "model_run",
                sound_event_predictions=[
                    {"uuid": "p", "sound_event": "e", "score": 0.75, "tags": [[0, 0.5]]}
                ],
                clip_predictions=[{"uuid": "f", "clip": "c", "sound_events": ["p"]}],
            ),
        },
        pair(*_sound, "truth.json", "found.json"),
    ),
    "raven and birdnet": Specimen(
        {
            "set/forêt.Table.1.selections.txt": tabs(
                _RAVEN,
                "1|Spectrogram 1|1|0.5|1.75|2000.5|4000|PIN",
                "2|Spectrogram 1|1|1204.5|1205.25|100|9500|KAU",
            ),
            "found/forêt.BirdNET.results.csv": table(
                "Start (s)|End (s)|Scientific name|Common name|Confidence",
                f"0.0|3.0|Fringilla coelebs|{FINCH}|0.875",
                f"1203.0|1206.0|Strix aluco|{OWL}|0.25",
            ),
            "found/codes.csv": table("code|name", f"PIN|{FINCH}", f"KAU|{OWL}"),
        },
        pair(
            *_sound, "set", "found", {"label_map": "found/codes.csv"}, label_map="found/codes.csv"
        ),
        ("set/forêt.Table.1.selections.txt", "found/forêt.BirdNET.results.csv", "found/codes.csv"),
    ),
    "audacity": Specimen(
        {
            "set/forêt.txt": tabs(f"0.5|1.75|{FINCH}", "\\|2000.5|4000", f"1204.5|1205.25|{OWL}"),
            "found/forêt.txt": tabs(f"0.5|1.5|{FINCH}|0.875", f"3|4.5|{OWL}|0.25"),
        },
        pair(*_sound, "set", "found"),
    ),
    "dcase": Specimen(
        {
            "truth.tsv": tabs(
                "filename|onset|offset|event_label",
                f"forêt.wav|0.125|1.75|{FINCH}",
                f"forêt.wav|1204.5|1205.25|{OWL}",
                "b.wav|||",
            ),
            "found.tsv": tabs("filename|onset|offset|event_label", f"forêt.wav|0.5|1.5|{FINCH}"),
            "durations.tsv": tabs("filename|duration", "forêt.wav|3600", "b.wav|10.5"),
            "sites.csv": table("filename|site", "forêt.wav|Zürich", "b.wav|Lyon"),
        },
        pair(*_sound, "truth.tsv", "found.tsv", durations="durations.tsv", metadata="sites.csv"),
        ("truth.tsv", "found.tsv", "durations.tsv", "sites.csv"),
    ),
    "tracking": Specimen(
        {
            "truth/café/gt/gt.txt": table("1|1|10.5|20|30|60|1|1|0.75", "2|1|12|20|30|60|0|7|1"),
            "truth/café/seqinfo.ini": "[Sequence]\nseqLength=2\nframeRate=30\n",
            "found/café.txt": table("1|4|11|20.25|30|60|0.5|-1|-1|-1", "2|5|0|0|9|9|0.25|-1|-1|-1"),
        },
        pair(formats.read_mot, formats.read_mot_predictions, "truth", "found"),
    ),
    "scene graph boxes": Specimen(
        {
            "truth.json": as_json(_PSG),
            "found.json": as_json(
                {"version": 1, "images": [_GRAPH | {"bboxes": [[1, 2, 5, 6.5], [0, 0, 9, 8]]}]}
            ),
        },
        pair(*_graphs, "truth.json", "found.json"),
    ),
    "scene graph masks": Specimen(
        {
            "truth.json": as_json(_PSG),
            "masks/café.png": png(np.dstack([BLOCK + 1, 0 * BLOCK, 0 * BLOCK])),
            "found.zip": zipped(ARCHIVED),
        },
        pair(*_graphs, "truth.json", "found.zip", gt_masks="masks"),
    ),
}
