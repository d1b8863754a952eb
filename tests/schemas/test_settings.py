"""Settings are validated by pydantic, and an error names its parameter."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from truthset_schemas.errors import InputError, ParameterError
from truthset_schemas.settings import COUNT, FRACTION, Setting, one_of, validate_settings

TOP_K = Setting(int, "whole numbers from 1 up", many=True, then=sorted, ge=1)


class Scorer:
    @validate_settings(bins=COUNT, threshold=FRACTION, top_k=TOP_K, rule=one_of("coco", "voc"))
    def __init__(self, bins=1, *, threshold=None, top_k=(1,), rule="coco"):
        self.settings = bins, threshold, top_k, rule


def test_numpy_values_become_plain_ones():
    scorer = Scorer(np.int32(3), threshold=np.float32(0.5), top_k=np.array([5, 2]))
    assert repr(scorer.settings) == "(3, 0.5, [2, 5], 'coco')"


@pytest.mark.parametrize("top_k", [3, [3], {3}, {3: "three"}, range(3, 4), [np.int64(3)]])
def test_one_value_stands_for_several(top_k):
    assert Scorer(top_k=top_k).settings[2] == [3]


@pytest.mark.parametrize(
    ("parameter", "value", "takes"),
    [
        ("bins", True, "a whole number from 1 up"),
        ("bins", 1.0, "a whole number from 1 up"),
        ("bins", "2", "a whole number from 1 up"),
        ("threshold", float("nan"), "a number from 0 to 1"),
        ("top_k", [1, 0], "whole numbers from 1 up"),
        ("rule", "lvis", "one of 'coco', 'voc'"),
    ],
)
def test_an_error_names_the_class_the_parameter_and_the_value(parameter, value, takes):
    with pytest.raises(InputError) as raised:
        Scorer(**{parameter: value})
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, ParameterError)
        assert error.parameter == parameter
        assert str(error) == f"Scorer: {parameter} cannot be {value!r}: it takes {takes}"


def test_a_setting_can_refuse_a_dict():
    with pytest.raises(ParameterError, match=r"confidence cannot be \{1: 0.5\}"):
        Setting(float, "numbers", many=True, keys=False).validate("confidence", {1: 0.5})


def test_a_wrong_call_gets_pythons_own_message():
    with pytest.raises(TypeError, match=r"__init__\(\) takes from 1 to 2 positional"):
        Scorer(2, 7)
    with pytest.raises(TypeError, match="multiple values for argument 'bins'"):
        Scorer(2, bins=3)


def test_default_settings_do_not_import_pydantic():
    code = "import sys, truthset as ts; ts.evaluators.DetectionEvaluator(); print(*sys.modules)"
    assert "pydantic" not in subprocess.check_output([sys.executable, "-c", code], text=True)
