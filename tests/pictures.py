"""Small MAITE components of a user's own, and images with one bright square to find."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

import truthset as ts
from truthset.annotation import LabeledBoundingBox

COLOURS = {1: "red", 2: "green", 5: "blue"}
CHANNELS = {1: 0, 2: 1, 5: 2}


@dataclass
class Target:
    boxes: object
    labels: object
    scores: object


def picture(number):
    """The image, its square's corners and its class. Every fourth one is empty."""
    image, label = np.zeros((3, 24, 32), np.uint8), list(COLOURS)[number % 3]
    left, side = 2 + number % 7, 8 + number % 5
    if number % 4 == 3:
        return image, [], []
    image[CHANNELS[label], 4 : 4 + side, left : left + side] = 100 + 10 * (number % 12)
    return image, [[left, 4, left + side, 4 + side]], [label]


class Squares:
    def __init__(self, count=12):
        self.count, self.decoded = count, []
        self.metadata = {"id": "squares", "index2label": COLOURS}

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.get_input(index), self.get_target(index), self.get_metadata(index)

    def get_input(self, index):
        self.decoded.append(index)
        return picture(index)[0]

    def get_target(self, index):
        _, boxes, labels = picture(index)
        return Target(np.float32(boxes), np.array(labels, int), np.ones(len(labels)))

    def get_metadata(self, index):
        return {"id": 100 + index, "site": "ab"[index % 2], "sensor": {"gain": np.float32(index)}}


def find_square(image, faintest=120):
    channel, rows, columns = np.nonzero(np.asarray(image) >= faintest)
    if not len(rows):
        return Target(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    return Target(
        np.array([box]), np.array([list(COLOURS)[channel[0]]]), np.array([image.max() / 255])
    )


class Finder:
    """Misses the two faintest squares."""

    def __init__(self, names=COLOURS, change=lambda targets: targets):
        self.metadata, self.change, self.seen = {"id": "finder", "index2label": names}, change, 0

    def __call__(self, batch):
        self.seen += len(batch)
        return self.change([find_square(image) for image in batch])


class Dim:
    def __init__(self, factor):
        self.factor, self.metadata = factor, {"id": "dim"}

    def __call__(self, batch):
        return [(image * self.factor).astype(np.uint8) for image in batch[0]], *batch[1:]


class Colours(list):
    """A classification dataset that is only a list, and so not fieldwise."""

    def __init__(self):
        super().__init__(
            (picture(n)[0], np.eye(3)[n % 3], {"id": f"p{n}", "big": n > 5})
            for n in range(12)
            if n % 4 != 3
        )
        self.metadata = {"id": "colours", "index2label": dict(enumerate(COLOURS.values()))}


class Brightest:
    """Takes a faint green square for a red one."""

    def __init__(self, names=("red", "green", "blue")):
        self.metadata = {"id": "brightest", "index2label": dict(enumerate(names))}

    def __call__(self, batch):
        weights = [
            np.append(image.max(axis=(1, 2)) + np.array([115, 1, 1]), [1] * 9)[
                : len(self.metadata["index2label"])
            ]
            for image in batch
        ]
        return [one / one.sum() for one in weights]


@dataclass(frozen=True)
class Photo(ts.Image):
    site: str


@dataclass(frozen=True)
class Marks(ts.GroundTruth):
    squares: list[LabeledBoundingBox]
    checked: bool


def case_on_disk(folder):
    """`Squares`, as files and a user's own types."""
    pairs = []
    for number in range(12):
        image, boxes, labels = picture(number)
        Image.fromarray(image.transpose(1, 2, 0)).save(folder / f"{number}.png")
        squares = [LabeledBoundingBox(box[:2], box[2:], COLOURS[labels[0]]) for box in boxes]
        pairs.append(
            (Photo(str(folder / f"{number}.png"), "ab"[number % 2]), Marks(squares, number > 5))
        )
    return ts.TestCase("squares", pairs, labels=COLOURS)
