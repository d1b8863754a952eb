"""DETR from the Hugging Face hub, as a MAITE model, on a COCO dataset.

    python detr.py instances.json images/

It needs `transformers`, `timm` and the `torch` extra, and downloads 160 MB the first time. The same
class also runs with no script: `truthset run instances.json --model my_module:Detr`.
"""

import argparse
from types import SimpleNamespace

import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import truthset as ts

NAME = "facebook/detr-resnet-50"


class Detr:
    """A MAITE model needs only `metadata`, and a call that maps images to targets."""

    def __init__(self, short_side=480):
        size = {"shortest_edge": short_side, "longest_edge": 2 * short_side}
        self.processor = AutoImageProcessor.from_pretrained(NAME, size=size)
        self.model = AutoModelForObjectDetection.from_pretrained(NAME).eval()
        self.metadata = {"id": NAME, "index2label": self.model.config.id2label}

    @torch.inference_mode()
    def __call__(self, images):
        outputs = self.model(**self.processor(images=list(images), return_tensors="pt"))
        sizes = [image.shape[1:] for image in images]
        found = self.processor.post_process_object_detection(outputs, 0.05, target_sizes=sizes)
        return [SimpleNamespace(**target) for target in found]  # Each has boxes, labels and scores.


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("annotations")
    parser.add_argument("images")
    arguments = parser.parse_args()

    case = ts.formats.read_coco(arguments.annotations, image_root=arguments.images)
    evaluation = ts.maite.evaluate(Detr(), case, store=ts.Store())
    print(f"mAP {evaluation.score:.4f} on {len(evaluation)} images. Most often missed:")
    print(
        evaluation.sql("""
            SELECT target_label, count(*) AS missed FROM matches WHERE status = 'false_negative'
            GROUP BY ALL ORDER BY missed DESC, target_label LIMIT 5
        """)
    )
