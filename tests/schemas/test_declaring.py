"""Users' subclasses, under both decorators and with postponed annotations."""

from __future__ import annotations

import copy
import dataclasses
import enum
import inspect
import pickle
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
import pydantic
import pytest

import truthset as ts
from support import Frame, Labels, python
from truthset.annotation import BoundingBox, Keypoints, LabeledBoundingBox, Polygon

BOX = LabeledBoundingBox((0, 0), (4, 2), "car")


class Light(enum.Enum):
    DAY = "day"
    NIGHT = "night"


class Tensor:
    """Has what truthset uses of a torch tensor, since torch is too large to install for this."""

    def __init__(self, value):
        self._array = np.asarray(value)
        self.ndim, self.dtype, self.item = self._array.ndim, "torch.int64", self._array.item


@pytest.fixture(
    params=[dataclasses.dataclass, pydantic.dataclasses.dataclass], ids=["stdlib", "pydantic"]
)
def frozen(request):
    return request.param(frozen=True)


@pytest.fixture
def scene(frozen):
    @frozen
    class Camera(ts.DataObject):
        height: float

    @frozen
    class Base(ts.GroundTruth):
        count: int

    @frozen
    class Scene(Base):
        boxes: typing.List[LabeledBoundingBox]  # noqa: UP006
        outline: Polygon | Keypoints | None = None
        light: Light = Light.DAY
        side: Literal["left", "right"] = "left"
        taken: typing.Optional[datetime] = None  # noqa: UP045
        camera: Camera | None = None
        gains: list[float] = dataclasses.field(default_factory=list)
        seen: bool = False
        unit: ClassVar[str] = "px"

    return Scene


def test_values_are_converted_to_the_declared_types(scene):
    made = scene(np.int64(3), (BOX,), light="night", taken="2024-05-01T12:00", camera={"height": 2})
    assert (made.count, made.boxes, made.light) == (3, [BOX], Light.NIGHT)
    assert (made.taken, made.camera.height) == (datetime(2024, 5, 1, 12), 2.0)
    assert type(made.count) is int


def test_numpy_and_tensor_numbers_become_pythons(scene):
    made = scene(Tensor(2**60 + 1), [], gains=np.float32([0.5, 2]), seen=np.bool_(True))
    assert (made.count, made.gains, made.seen) == (2**60 + 1, [0.5, 2.0], True)
    assert {type(gain) for gain in made.gains} == {float}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"count": "many"}, "Scene.count cannot be 'many'"),
        ({"count": 1.9}, "Scene.count cannot be 1.9"),
        ({"count": 2**63}, "Scene.count cannot be 9223372036854775808"),
        ({"boxes": [BOX, "car"]}, "Scene.boxes[1] cannot be 'car': it takes LabeledBoundingBox"),
        ({"boxes": [BoundingBox((0, 0), (1, 1))]}, "Scene.boxes[0] cannot be BoundingBox("),
        ({"boxes": None}, "Scene.boxes cannot be None"),
        ({"outline": 3}, "Scene.outline cannot be 3: it takes Polygon | Keypoints | None"),
        ({"light": "dusk"}, "Scene.light cannot be 'dusk'"),
        ({"side": "up"}, "Scene.side cannot be 'up'"),
        ({"taken": "soon"}, "Scene.taken cannot be 'soon'"),
        ({"gains": [1, float("nan")]}, "Scene.gains[1] cannot be nan"),
        ({"camera": {"height": "tall"}}, "Scene.camera.height cannot be 'tall'"),
    ],
)
def test_a_wrong_value_is_refused_with_class_field_and_value(scene, values, words):
    with pytest.raises(ts.TruthsetError) as caught:
        scene(**{"count": 1, "boxes": [], **values})
    assert words in str(caught.value)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("args", "kwargs", "words"),
    [
        ((1,), {}, "Scene.boxes is missing"),
        ((1, []), {"colour": "red"}, "Scene has no field 'colour'"),
        ((), {"count": 1, "boxes": [], "colour": "red"}, "Scene has no field 'colour'"),
        ((1, []), {"count": 2}, "Scene got 'count' twice"),
        ((1, [], None, "day", "left", None, None, [], True, 0), {}, "takes 9 positional"),
    ],
)
def test_a_wrong_call_is_a_type_error(scene, args, kwargs, words):
    with pytest.raises(TypeError, match=words) as caught:
        scene(*args, **kwargs)
    assert isinstance(caught.value, ts.TruthsetError)


def test_objects_are_frozen_and_hashable_with_lists_inside(scene):
    boxes = [BOX]
    made = scene(1, boxes)
    boxes.clear()
    assert {made, scene(1, [BOX]), scene(2, [BOX])} == {scene(1, [BOX]), scene(2, [BOX])}
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.count = 2
    for held in (made.boxes, made.gains):
        with pytest.raises(ts.TruthsetError, match="frozen"):
            held.append(BOX)


def test_replace_validates_too(scene):
    assert dataclasses.replace(scene(1, [BOX]), count=2) == scene(2, [BOX])
    with pytest.raises(ts.TruthsetError, match="count"):
        dataclasses.replace(scene(1, []), count="two")


def test_the_signature_lists_the_fields(scene):
    assert list(inspect.signature(scene).parameters)[:3] == ["count", "boxes", "outline"]


@pytest.mark.parametrize(
    "annotation",
    [
        set[int],
        np.ndarray,
        bytes,
        Any,
        object,
        list,
        dict,
        Callable[[], int],
        list[complex],
        dict[float, int],
    ],
    ids=str,
)
def test_an_unsupported_type_is_refused_when_the_class_is_made(annotation):
    with pytest.raises(ts.TruthsetError, match=r"Odd\.thing has the unsupported type"):
        dataclasses.make_dataclass(
            "Odd", [("thing", annotation)], bases=(ts.Inference,), frozen=True
        )


@pytest.mark.parametrize(
    ("name", "base"), [("data_type", ts.Image), ("_x", ts.Image), ("area", BoundingBox)]
)
def test_reserved_names_are_refused(name, base):
    with pytest.raises(ts.TruthsetError, match=rf"Odd\.{name}"):
        dataclasses.make_dataclass("Odd", [(name, int)], bases=(base,), frozen=True)


def test_a_name_that_never_resolves_is_refused_on_first_use(frozen):
    @frozen
    class Odd(ts.GroundTruth):
        thing: Nowhere  # noqa: F821

    with pytest.raises(ts.TruthsetError, match=r"Odd\.thing .*Nowhere"):
        Odd(1)


def test_a_class_may_hold_itself(frozen):
    @frozen
    class Tree(ts.GroundTruth):
        size: int
        children: list[Tree]

    tree = Tree(1, [Tree(2, [])])
    assert hash(tree) == hash(Tree.from_json(tree.to_json()))
    with pytest.raises(ts.TruthsetError, match=r"Tree\.children\[0\] cannot be 3"):
        Tree(1, [3])


def test_a_forgotten_decorator_is_named():
    class Bare(ts.Image):
        weather: str

    with pytest.raises(ts.TruthsetError, match=r"Bare declares the field 'weather'.*@dataclass"):
        Bare("a.jpg", "rain")


def test_pydantics_constraints_and_validators_apply(frozen):
    @frozen
    class Reading(ts.Inference):
        level: Annotated[int, pydantic.Field(ge=0, le=9)]
        word: str = pydantic.Field(default="x", max_length=3)

        @pydantic.field_validator("word")
        @classmethod
        def upper(cls, value):
            return value.upper()

    assert Reading(np.uint8(3), "abc").word == "ABC"
    with pytest.raises(ts.TruthsetError, match=r"Reading\.level cannot be 10"):
        Reading(10)


def test_an_own_post_init_runs_once_and_keeps_the_built_in_checks(frozen):
    @frozen
    class Car(BoundingBox):
        wheels: list[int]

        def __post_init__(self):
            object.__setattr__(self, "wheels", [*self.wheels, 0])

    assert hash(Car((0, 0), (1, 1), [1])) == hash(Car((0, 0), (1, 1), [1]))
    assert Car((0, 0), (1, 1), [1]).wheels == [1, 0]
    with pytest.raises(ts.TruthsetError, match=r"Car\.bottom_right"):
        Car((2, 2), (1, 1), [])


def test_an_own_init_is_validated_afterwards():
    @dataclasses.dataclass(frozen=True)
    class Doubled(ts.Inference):
        value: int

        def __init__(self, half):
            object.__setattr__(self, "value", half * 2)

    assert Doubled(2).value == 4
    with pytest.raises(ts.TruthsetError, match=r"Doubled\.value cannot be 'aa'"):
        Doubled("a")


def test_slots_and_keyword_only_fields_work():
    @dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
    class Tight(ts.Image):
        sizes: list[int]

    assert Tight("a.jpg", sizes=(1,)).sizes == [1]
    with pytest.raises(ts.TruthsetError, match=r"Tight\.sizes\[0\]"):
        Tight("a.jpg", sizes=["x"])


def test_abstract_containers_are_frozen_too(frozen):
    @frozen
    class Loose(ts.Inference):
        items: Sequence[int]
        table: Mapping[str, list[int]]

    made = Loose((1, np.int8(2)), {"a": [1]})
    assert hash(made) == hash(Loose([1, 2], {"a": (1,)}))
    assert Loose.from_json(made.to_json()) == made


def test_metadata_is_plain_frozen_data():
    frame = Frame("a.jpg", "sun", {"gain": np.float32(2), "ids": np.arange(2), "gap": float("nan")})
    assert frame.metadata == {"gain": 2.0, "ids": [0, 1], "gap": None}
    assert hash(frame) == hash(copy.deepcopy(frame))
    with pytest.raises(ts.TruthsetError, match=r"Frame\.metadata\['odd'\] cannot be \{1\}"):
        Frame("a.jpg", "sun", {"odd": {1}})


def test_objects_pickle():
    labels = Labels([LabeledBoundingBox((0, 0), (1, 1), "car", note=["x"])])
    assert pickle.loads(pickle.dumps(labels)) == labels


def test_data_objects_work_inside_pydantic_models():
    class Request(pydantic.BaseModel):
        labels: Labels

    assert Request(labels={"objects": [BOX]}).labels == Labels([BOX])
    with pytest.raises(pydantic.ValidationError):
        Request(labels={"objects": [3]})


def test_a_composites_ground_truth_mirrors_its_members(frozen):
    @frozen
    class Face(ts.DataObject):
        box: BoundingBox

    @frozen
    class Right(ts.GroundTruth):
        a: Face
        b: Face
        same: bool

    @frozen
    class Wrong(ts.GroundTruth):
        a: Face
        c: Face

    pair, face = ts.ImagePair(ts.Image("1.jpg"), ts.Image("2.jpg")), Face(BOX)
    assert ts.TestCase("faces", [(pair, Right(face, face, True))])[0][1].b == face
    with pytest.raises(
        ts.TruthsetError, match=r"Wrong\.c .* ImagePair has no member named 'c'.* a, b"
    ):
        ts.TestCase("faces", [(pair, Wrong(face, face))])


def test_importing_truthset_loads_nothing_heavy():
    heavy = ["numba", "duckdb", "torch", "numpy", "pyarrow", "pydantic"]
    done = python(
        "-c", f"import sys, truthset.annotation; print([m for m in {heavy} if m in sys.modules])"
    )
    assert done.stdout == "[]\n"


USER_PROGRAM = """
from dataclasses import dataclass

import truthset as ts
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset.evaluators import DetectionEvaluator

@dataclass(frozen=True)
class Frame(ts.Image):
    weather: str

@dataclass(frozen=True)
class Labels(ts.GroundTruth):
    objects: list[LabeledBoundingBox]

class Count(ts.Evaluator):
    def evaluate_sample(
        self, sample: Frame, ground_truth: Labels, inference: ts.Inference
    ) -> ts.SampleResult:
        return ts.SampleResult(metrics={"n": len(ground_truth.objects)})

box = LabeledBoundingBox((0, 0), (1, 1), "car", crowd=True)
case = ts.TestCase("c", [(Frame("a.jpg", "rain"), Labels([box]))])
weather: str = case[0][0].weather
evaluation = ts.evaluate(ts.Predictions("m", [ts.Inference()]), case, DetectionEvaluator())
Frame("a.jpg")  # wrong
Frame("a.jpg", weather=3)  # wrong
ScoredLabeledBoundingBox((0, 0), (1, 1), 0.5, "car")  # wrong
box.lable  # wrong
box.label = "bus"  # wrong
ts.Stoer  # wrong
"""


@pytest.mark.full
@pytest.mark.parametrize(
    "checker",
    [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]],
    ids=["mypy", "pyright"],
)
def test_type_checkers_see_the_constructors(checker, tmp_path):
    (tmp_path / "program.py").write_text(USER_PROGRAM)
    output = python("-m", *checker, "program.py", cwd=tmp_path).stdout
    flagged = {int(line.split(":")[1]) for line in output.splitlines() if "error:" in line}
    wrong = {
        n for n, line in enumerate(USER_PROGRAM.splitlines(), start=1) if line.endswith("# wrong")
    }
    assert flagged == wrong, output


def test_pandas_missing_values_are_none(scene):
    assert scene(1, [], taken=pd.NaT).taken is None
    assert Frame("a.jpg", "sun", {"gap": pd.NA}).metadata == {"gap": None}
