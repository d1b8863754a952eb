"""The JSON parser, against Python's."""

import contextlib
import json
import random
import re
import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import truthset as ts
from truthset._io.json import kernels, tape
from truthset._io.json.documents import read_document
from truthset._io.json.inference import typed_column
from truthset._io.json.values import read_json
from truthset_native import Kernel

TRICKY = st.sampled_from(['}, {"a": 1}, {', "\\", '"', "é😀", "\n"])
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(max_size=4)
    | TRICKY
)
documents = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner) | st.lists(st.dictionaries(st.sampled_from("ab") | TRICKY, inner))
    ),
    max_leaves=40,
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("json") / "data.json"


def parsed(file, text):
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_json(file)


@contextlib.contextmanager
def in_pieces(size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tape, "PIECE_BYTES", size)
        yield patch


@pytest.mark.full
@settings(max_examples=300)
@given(documents, st.sampled_from([None, 1]), st.booleans(), st.sampled_from([40, 64, 200, 10**6]))
def test_documents_parse_as_in_python_however_they_are_cut(file, document, indent, escaped, size):
    text = json.dumps(document, indent=indent, ensure_ascii=escaped)
    with in_pieces(size):
        assert repr(parsed(file, text).value(0)) == repr(document)


def test_guessed_pieces_are_adopted_and_give_the_same(file):
    document = {
        name: [{"id": n, "box": [n, 0.5], "in": [{}, {}]} for n in range(400)] for name in "ab"
    }
    with in_pieces(500):
        roots = parsed(file, json.dumps(document))
    assert len(roots.tape.key_names) > 2**12, "each guess has keys of its own"
    assert (roots.tape.tags >> kernels.KIND_BITS).max() > 2**12
    assert roots.value(0) == document
    records = roots.members()["b"].elements()[0].members()
    assert records["box"].number_rows(1, 1)[0].ravel().tolist() == list(range(400))


def test_numbers_are_rounded_as_in_python(file):
    draw = random.Random(0)
    floats = [struct.unpack("d", draw.randbytes(8))[0] for _ in range(5000)]
    texts = [repr(value) for value in floats if np.isfinite(value)]
    texts += [repr(float(np.float32(draw.random() * 640))) for _ in range(20000)]
    texts += [
        f"{draw.randrange(10 ** draw.randint(1, 21))}e{draw.randint(-30, 30)}" for _ in range(20000)
    ]
    for _ in range(5000):  # At and beside the midpoint of two floats.
        low = draw.uniform(2**52, 2**58)
        middle = (Fraction(low) + Fraction(np.nextafter(low, np.inf))) / 2
        texts += [f"{int(middle * 10) + step}e-1" for step in (-1, 0, 1)]
    texts += [
        f"0.{'0' * zeros}{draw.randrange(10**size)}" for zeros in (0, 3) for size in range(25)
    ]
    texts += [
        "-0.0",
        "0e999",
        "1e999",
        "4.9e-324",
        "1E+2",
        "0.000000000000000000001",
        "9007199254740993.0",
    ]
    values, _ = parsed(file, f"[{','.join(texts)}]").elements()[0].floats()
    assert values.tobytes() == np.array([float(text) for text in texts]).tobytes()


def test_very_many_keys_are_kept(file):
    document = {f"key {n}": n for n in range(6000)}
    assert parsed(file, json.dumps(document)).value(0) == document


def test_damaged_text_is_refused_as_in_python_and_no_kernel_reads_out_of_bounds(file):
    """The kernels run as Python here, where an index out of range raises."""
    original = json.dumps(
        [{"a": [1.5e3, -2, True, None], 'k"\u00e9': "x\\\U0001f600", "b": {}}] * 3
    ).encode()
    draw, outcomes = random.Random(0), set()
    with in_pieces(48) as patch, np.errstate(over="ignore"):
        patch.setattr(Kernel, "__call__", lambda kernel, *args: kernel.function(*args))
        for _ in range(600):
            at = draw.randrange(len(original))
            change = bytes(draw.choices(b'{}[],:"\\u0e-. \0\nN', k=draw.randrange(3)))
            text = (
                original[:at]
                + change
                + draw.choice([original[at + draw.randrange(2) :]] * 5 + [b""])
            )
            try:
                expected = json.loads(text.decode())
            except ValueError:
                with pytest.raises(ts.TruthsetError, match=r"data\.json"):
                    assert len(parsed(file, text)) == 0
                outcomes.add("refused")
            else:
                spelled = re.sub(
                    "[\ud800-\udfff]",
                    lambda match: f"\\\\u{ord(match[0]):x}",
                    json.dumps(expected, ensure_ascii=False),
                )
                assert parsed(file, text).value(0) == json.loads(spelled)
                outcomes.add("read")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "the file is empty"),
        ('[{"a": 1},\n {"a"', "breaks off at line 2, column 6"),
        ("[1,\n 2,]", "line 2, column 4.*a value should come here"),
        ("{'a': 1}", "a key in double quotes"),
        ('["C:\\data"]', "lone backslash"),
        ("[1] oops", "more text follows"),
        ("[" * 100, "nested more than 32 deep"),
        ("version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"\x1f\x8b\x08\x00", "gzip file is damaged"),
        (b"PK\x03\x04", "ZIP archive"),
    ],
)
def test_a_fault_is_placed(file, text, words):
    with pytest.raises(ts.TruthsetError, match=words):
        parsed(file, text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" ", "the file is empty"),
        ('{"a": 1,\n "b"', "breaks off at line 2, column 5"),
        ('{"a": 1,}', "line 1, column [89].*comma"),
        ("// Notes\n{}", "JSON cannot have comments"),
        ("[" * 33 + "]" * 33, "nested more than 32 deep"),
        ("version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
)
def test_an_error_in_a_small_document_is_placed(tmp_path, text, words):
    (path := tmp_path / "small.json").write_text(text)
    with pytest.raises(ts.TruthsetError, match=words):
        read_document(path)


def test_a_small_document_may_be_nested_32_deep(tmp_path):
    (path := tmp_path / "small.json").write_text(text := "[" * 32 + "]" * 32)
    assert read_document(path) == (json.loads(text), [])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, None, 2**62], "int"),
        ([1, 0.5], "float"),
        ([True, None], "bool"),
        (["2020-01-01", ""], "str"),
        ([[1], [], None], "list"),
        ([{"a": 1}, {"b": [{"c": "x"}]}, None], "record"),
        ([1, "one", [1]], "union"),
        ([2**60 + 1, 0.5], "union"),
    ],
)
def test_undeclared_values_get_a_fitting_type(file, values, kind):
    column = typed_column(parsed(file, json.dumps(values)).elements()[0])
    assert (column.layout.kind, list(column)) == (kind, values)


def test_keys_that_first_appear_late_in_a_long_list_are_all_read(tmp_path):
    records = [{"a": number} for number in range(250_000)]
    late = {1500: "b", 130_000: "c", 130_001: "b", 249_999: "d"}
    for row, key in late.items():
        records[row][key] = row
    (tmp_path / "long.json").write_text(json.dumps(records))
    members = read_json(tmp_path / "long.json").elements()[0].members()
    assert members["a"].payloads().tolist() == list(range(250_000))
    found = {row: key for key in "bcd" for row in np.flatnonzero(members[key].payloads()).tolist()}
    assert found == late


def test_both_parsers_keep_a_lone_surrogate_as_its_escape_and_warn(tmp_path):
    draw, file = random.Random(0), tmp_path / "data.json"
    pieces = [r"\ud83d", r"\uDE00", r"\udce9", r"\\", "ud83d", r"\u00e9", "a"]
    for _ in range(150):
        body = "".join(draw.choices(pieces, k=draw.randrange(4)))
        value = json.loads(f'"{body}"')
        expected = value.encode(errors="backslashreplace").decode()
        for text, whole in [(f'["{body}"]', [expected]), (f'{{"{body}": 1}}', {expected: 1})]:
            values = parsed(file, text.encode())
            document, warnings = read_document(file)
            assert values.value(0) == document == whole
            assert len(values.tape.warnings) == len(warnings) == (expected != value)


def test_a_lone_surrogate_is_noticed_in_any_piece_of_a_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tape, "PIECE_BYTES", 400)
    for position in range(0, 100, 9):
        records = [{"name": "\udce9" if row == position else "😀"} for row in range(100)]
        (warning,) = parsed(tmp_path / "a.json", json.dumps(records).encode()).tape.warnings
        assert r"\udce9 is a lone surrogate" in warning


@pytest.mark.parametrize(
    "text",
    [
        '{"id": "\\udce9", "label": "a\\udce9"}\n{"id": "\\udce8", "label": "a\\udce8"}',
        'id,label\n1,"[""a\\udce9""]"\n2,"[""a\\udce8""]"',
        "id,label\n1,['a\\udce9']\n2,['a\\udce8']",
    ],
)
def test_classes_that_differ_in_a_lone_surrogate_stay_distinct(tmp_path, text):
    (tmp_path / "truth").write_text(text)
    case = ts.formats.read_classification(tmp_path / "truth")
    assert [truth.label for _, truth in case] == [r"a\udce9", r"a\udce8"]
