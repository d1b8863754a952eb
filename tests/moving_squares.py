"""A tiny MOTChallenge folder with frames, and a MAITE tracker that reads them.

Two people, a red and a green square, walk past a blue distractor. The tracker follows all three by
their colour, and gives the green one a new id in frame 4.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from mot_files import write_sequence

FRAMES, SIZE = 6, (96, 64)


def pixels(frame):
    image = np.zeros((*SIZE[::-1], 3), np.uint8)
    for channel in range(3):
        image[20 * channel : 20 * channel + 16, 8 * frame : 8 * frame + 16, channel] = 255
    return image


def write(folder, name="square"):
    cells = [(frame, channel) for frame in range(1, FRAMES + 1) for channel in range(3)]
    truth = [[f, c + 1, 8 * f, 20 * c, 16, 16, int(c < 2), [1, 1, 7][c], 1] for f, c in cells]
    found = [[f, track_id(f, c), 8 * f, 20 * c, 16, 16, 0.5, -1, -1, -1] for f, c in cells]
    write_sequence(folder, name, truth, found, FRAMES)
    (frames := folder / "truth" / name / "img1").mkdir()
    for frame in range(1, FRAMES + 1):
        Image.fromarray(pixels(frame)).save(frames / f"{frame + 6}.png")  # 9 sorts before 10.
    return folder


def write_video(path):
    """The same frames, in a file whose packets are not in the order of showing."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=10, options={"bf": "2"})
        stream.width, stream.height = SIZE
        for frame in range(1, FRAMES + 1):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels(frame), format="rgb24")))
        container.mux(stream.encode())


def track_id(frame, channel):
    return 11 + channel + 10 * (channel == 1 and frame >= 4)


@dataclass
class Found:
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    track_ids: np.ndarray


@dataclass
class Video:
    frame_tracks: list


class Tracker:
    def __init__(self):
        self.metadata = {"id": "colours"}

    def __call__(self, batch):
        return [Video([self.find(frame) for frame in stream]) for stream in batch]

    def find(self, frame):
        spots = (np.argwhere(plane > 127)[:, ::-1] for plane in np.asarray(frame.pixels))
        boxes = np.array([[*spot.min(axis=0), *spot.max(axis=0) + 1] for spot in spots])
        ids = np.array([track_id(frame.frame_index + 1, channel) for channel in range(3)])
        return Found(boxes, np.ones(3, int), np.full(3, 0.5), ids)
