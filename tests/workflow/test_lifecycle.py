"""Creating, loading and editing a workflow's cases, suites and models."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, make_dataclass, replace

import pydantic
import pydantic.v1
import pytest

import truthset as ts
from quiz import Model, Question, Reply, Solution, TestCase, TestSuite, pairs
from truthset import errors, workflow
from truthset.workflow import define_workflow
from truthset.workflow.annotation import BoundingBox


def test_a_case_starts_empty_and_each_edit_is_one_version_that_never_changes():
    case = TestCase("sums", description="easy")
    assert (case.version, case.description, case.load_test_samples()) == (0, "easy", [])
    with case.edit() as editor:
        for pair in pairs(1, 2, 3):
            editor.add(*pair)
    with case.edit() as editor:
        editor.remove(pairs(1)[0][0])
        editor.remove(pairs(9)[0][0])
        editor.add(pairs(2, source="web")[0][0], Solution(0))
        editor.description("fixed")
    assert (case.version, case.description) == (2, "fixed")
    assert case.load_test_samples() == [(pairs(2, source="web")[0][0], Solution(0)), *pairs(3)]
    assert list(TestCase.load("sums", 1).iter_test_samples()) == pairs(1, 2, 3)
    assert TestCase("sums") == TestCase.load("sums") == case != TestCase("sums", version=1)
    with case.edit(reset=True) as editor:
        editor.add(*pairs(7)[0])
    assert (case.version, case.load_test_samples()) == (3, pairs(7))


def test_an_edit_that_raises_or_changes_nothing_leaves_the_version_as_it_was():
    case = TestCase("sums", test_samples=pairs(1))
    suite = TestSuite("all", test_cases=[case], tags={"a"})

    def edit_and_fail(owner, *arguments):
        with owner.edit(reset=True) as editor:
            editor.add(*arguments)
            vars(editor).get("tags", set()).add("b")
            raise KeyError

    for arguments in ((case, *pairs(2)[0]), (suite, TestCase("other"))):
        with pytest.raises(KeyError):
            edit_and_fail(*arguments)
    with case.edit() as editor:
        editor.add(*pairs(1)[0])
    assert (TestCase.load("sums").version, case.load_test_samples()) == (1, pairs(1))
    assert (TestSuite.load("all").version, suite.test_cases, suite.tags) == (1, [case], {"a"})


def test_new_contents_under_an_old_name_are_never_discarded():
    case = TestCase("sums", test_samples=pairs(1, 2))
    TestSuite("all", test_cases=[case])
    for arguments in (
        {"test_samples": pairs(1, 3)},
        {"test_samples": pairs(1, 2, x=1)},
        {"description": "new"},
    ):
        with pytest.raises(errors.NameConflictError, match="reset=True"):
            TestCase("sums", **arguments)
    with pytest.raises(errors.NameConflictError, match="reset=True"):
        TestSuite("all", test_cases=[TestCase("other")])
    assert TestCase("sums", test_samples=pairs(1, 3), reset=True).version == 2
    assert TestSuite("all", test_cases=[TestCase("other")], reset=True).version == 2


def test_a_script_that_runs_again_adds_no_version():
    for _ in range(2):
        case = TestCase("sums", test_samples=pairs(1, 2), description="d")
        assert case.load_test_samples() == pairs(1, 2)
        suite = TestSuite("all", test_cases=[case], description="d")
        with case.edit() as editor:
            editor.add(*pairs(3)[0])
        with suite.edit() as editor:
            editor.add(case)
        assert (case.version, suite.version) == (2, 2)
        assert TestCase("reset", test_samples=pairs(5), reset=True).version == 1
    assert TestCase("sums", test_samples=pairs(2, 1)).version == 1


def test_edits_made_at_once_are_all_kept():
    def add(number):
        with TestCase("shared").edit() as editor:
            editor.add(*pairs(number)[0])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(16)))
    case = TestCase.load("shared")
    assert (case.version, set(case.load_test_samples())) == (16, set(pairs(*range(16))))


def test_init_many_makes_all_its_cases_or_none():
    made = TestCase.init_many([("a", pairs(1)), ("b", pairs(1, 2)), ("c", [])])
    assert [(one.name, one.version) for one in made] == [("a", 1), ("b", 1), ("c", 0)]
    for faulty in (("a", pairs(5)), ("e", [(1, 2)]), ("d", pairs(4))):
        with pytest.raises(ts.TruthsetError):
            TestCase.init_many([("d", pairs(4)), faulty])
    assert ts.Store().versions("d") == []
    assert TestCase.init_many([("a", pairs(5))], reset=True)[0].version == 2


def test_a_suite_pins_its_cases_and_its_tags_are_no_part_of_a_version():
    case, other = TestCase.create("sums", test_samples=pairs(1)), TestCase.create("other")
    suite = TestSuite.create("all", "everything", [case, other], {"x", "y"})
    with case.edit() as editor:
        editor.add(*pairs(2)[0])
    assert [one.version for one in suite.test_cases] == [1, 0]
    with suite.edit() as editor:
        editor.tags.remove("x")
        editor.tags.add("z")
    assert (suite.version, TestSuite.load("all").tags) == (1, {"y", "z"})
    with suite.edit() as editor:
        editor.add(case)
        editor.remove(other)
    assert (suite.version, suite.load_test_samples()) == (
        2,
        [(case, [one[0] for one in pairs(1, 2)])],
    )
    assert len(TestSuite.load("all", 1).test_cases) == 2
    TestSuite("spare", tags={"y"})
    assert [one.name for one in TestSuite.load_all(tags={"y"})] == ["all", "spare"]
    assert TestSuite.load_all(tags={"y", "z"}) == [suite]


def test_a_model_keeps_its_metadata_and_tags_until_others_are_given():
    Model.create("solver", metadata={"layers": (1, 2)}, tags={"small"})
    assert (Model("solver").metadata, Model.load("solver", len).infer) == ({"layers": [1, 2]}, len)
    assert Model("solver", tags={"old"}).metadata == {"layers": [1, 2]}
    Model("other")
    assert [one.name for one in Model.load_all()] == ["other", "solver"]
    assert [one.tags for one in Model.load_all(tags={"old"})] == [{"old"}]


def test_workflows_have_their_own_names_and_do_not_mix():
    _, OtherCase, OtherSuite, _ = define_workflow(" other ", ts.Text, ts.GroundTruth, Reply)
    case = TestCase("../it's/..", test_samples=pairs(1))
    with pytest.raises(errors.NotFoundError, match="in the workflow 'other'"):
        OtherCase.load(case.name)
    assert OtherCase(case.name).version == 0
    with pytest.raises(errors.WorkflowMismatchError):
        OtherSuite("all", test_cases=[case])
    with pytest.raises(ts.TruthsetError, match="name the workflow"):
        ts.Store().test_case(case.name)
    assert list(ts.Store().test_case(case.name, workflow="quiz")) == pairs(1)


def test_stored_samples_take_on_a_type_that_has_gained_a_field():
    TestCase("sums", test_samples=pairs(1))

    @dataclass(frozen=True)
    class Solution(workflow.GroundTruth):
        value: int
        checked: bool = False

    case = define_workflow("quiz", Question, Solution, Reply)[1].load("sums")
    assert case.load_test_samples() == [(pairs(1)[0][0], Solution(2))]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: TestCase.load("none"), errors.NotFoundError, "no test case 'none'"),
        (lambda: TestCase("sums", version=4), errors.NotFoundError, "no version 4: it has 0 to 1"),
        (lambda: TestCase.create("sums"), errors.NameConflictError, "exists"),
        (lambda: Model.load("none"), errors.NotFoundError, "no model 'none'"),
        (lambda: TestCase(" "), ValueError, "not blank"),
        (lambda: workflow.TestCase("new"), errors.IncorrectUsageError, "define_workflow"),
        (
            lambda: TestCase("new", test_samples=[(ts.Text("a"), Solution(1))]),
            TypeError,
            "takes a Question",
        ),
        (
            lambda: TestCase("new", test_samples=pairs(1) + pairs(1, x=2)),
            ValueError,
            "items 0 and 1",
        ),
        (lambda: TestSuite("new", tags="abc"), ValueError, "set of text"),
        (lambda: TestSuite("new", test_cases=["sums"]), TypeError, "TestCase is needed"),
        (lambda: setattr(TestCase("sums"), "name", "x"), errors.FrozenObjectError, "TestCase.name"),
        (lambda: define_workflow("Detection", Question, Solution, Reply), ValueError, "reserved"),
        (
            lambda: define_workflow("w", Question, Reply, Solution),
            ValueError,
            "subclass of GroundTruth",
        ),
    ],
)
def test_misuse_is_refused_and_stores_nothing(call, error, message):
    TestCase("sums", test_samples=pairs(1))
    with pytest.raises(error, match=message) as raised:
        call()
    assert isinstance(raised.value, ts.TruthsetError)
    assert {one.name for one in ts.Store().versions()} == {"sums"}


def test_a_composites_description_is_checked_when_the_workflow_is_defined():
    @dataclass(frozen=True)
    class Face(workflow.DataObject):
        box: BoundingBox

    @dataclass(frozen=True)
    class Faces(workflow.GroundTruth):
        c: Face

    with pytest.raises(ValueError, match="no member named 'c'"):
        define_workflow("pairs", workflow.ImagePair, Faces, Reply)


@pytest.mark.parametrize(
    "decorator", [dataclass, pydantic.dataclasses.dataclass, pydantic.v1.dataclasses.dataclass]
)
def test_each_decorator_that_kolenas_users_have_validates_without_loss(decorator):
    @decorator(frozen=True)
    class Count(workflow.GroundTruth):
        value: int
        boxes: list[BoundingBox]

    count = Count(1, [BoundingBox((0, 0), (1, 1), note="x")])
    case = define_workflow("counts", Question, Count, Reply)[1](
        "c", test_samples=[(Question("a", 1), count)]
    )
    assert case.load_test_samples()[0][1] == replace(count) == count
    with pytest.raises(ts.TruthsetError, match=r"Count\.value"):
        Count(1.9, [])


def test_kolenas_serialisation_methods_keep_the_metadata_apart():
    sample = Question("a", 1, {"k": 2})
    assert "metadata" not in sample._to_dict()
    assert (
        Question._from_dict(sample._to_dict() | {"metadata": sample._to_metadata_dict()}) == sample
    )


def test_a_type_that_has_lost_a_field_never_hides_what_was_stored_in_it():
    suite = TestSuite("all", test_cases=[TestCase("sums", test_samples=pairs(1))])
    workflow.test(Model("solver", lambda question: Reply(2)), suite)
    truth, reply = (
        make_dataclass("Renamed", [("total", int, 0)], bases=(base,), frozen=True)
        for base in (ts.GroundTruth, ts.Inference)
    )
    with pytest.raises(ValueError, match="no field 'value', whose values would be lost"):
        define_workflow("quiz", Question, truth, Reply)[1].load("sums").load_test_samples()
    _, case_type, _, model_type = define_workflow("quiz", Question, Solution, reply)
    assert model_type.load("solver").load_inferences(case_type.load("sums")) == []


def test_a_new_description_never_brings_back_an_older_suite():
    first, second = TestCase("a"), TestCase("b")
    TestSuite("all", test_cases=[first])
    TestSuite("all", test_cases=[first, second], reset=True)
    for arguments in ({"version": 1}, {"test_cases": [first]}):
        with pytest.raises(errors.NameConflictError, match="not the latest"):
            TestSuite("all", description="new", **arguments)
    assert TestSuite("all", description="new").test_cases == [first, second]


def test_an_editor_takes_nothing_once_its_block_is_over():
    with TestCase("sums").edit() as editor:
        pass
    with pytest.raises(errors.IncorrectUsageError, match="over"):
        editor.add(*pairs(1)[0])


def test_an_objects_address_is_no_part_of_a_models_metadata():
    assert Model("m", metadata={"step": object()}).metadata == {"step": "<object object>"}


@pytest.mark.parametrize(
    "decorator", [dataclass, pydantic.dataclasses.dataclass, pydantic.v1.dataclasses.dataclass]
)
def test_a_configuration_holds_anything_and_a_default_of_none_is_optional(decorator):
    @decorator(frozen=True)
    class Choice(workflow.EvaluatorConfiguration):
        labels: set[str]
        measure: Callable

        def display_name(self):
            return "choice"

    @decorator(frozen=True)
    class Loose(workflow.GroundTruth):
        weight: float = None

    assert Choice({"a"}, len)._to_dict() == {"labels": ["a"], "measure": "len"}
    assert Loose().weight is None
