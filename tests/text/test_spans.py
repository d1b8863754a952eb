"""Entity spans: CoNLL columns, tables and users' own types."""

import json
import sys
from dataclasses import dataclass, make_dataclass
from pathlib import Path

import pytest

import truthset as ts
from support import SHARED, needs_shared, truthset_json
from truthset import analysis, annotation, errors, evaluators, measures
from truthset.annotation import LabeledTextSegment, TextSegment
from truthset.evaluators import SpanEvaluator, TranscriptEvaluator
from truthset.formats import read_span_predictions, read_spans

TRUTH = "Ada B-PER\nByron I-PER\nsaw O\nRome B-LOC\n\nShe O\nleft O\n"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, name="truth.conll", **options):
    Path(name).write_text(text)
    return read_spans(name, **options)


def found(case):
    return [[(one.text[s.start : s.end], s.label) for s in truth.spans] for one, truth in case]


def score(text, name="found.conll", case=None, **options):
    case = case or read(TRUTH)
    Path(name).write_text(text)
    return ts.evaluate(read_span_predictions(name, case, **options), case, SpanEvaluator())


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@needs_shared
@pytest.mark.parametrize("name", ["conll-chunks", "entities-synthetic"])
def test_public_files_give_seqevals_numbers(name):
    folder = SHARED / "data" / "text" / name
    expected = json.loads((folder / "expected.json").read_text())
    result = truthset_json(
        "evaluate", "spans", folder / "truth.conll", folder / "predictions.conll"
    )
    assert {key: result["metrics"][key] for key in expected["values"]} == pytest.approx(
        expected["values"], abs=1e-12
    )
    labels = result["labels"]
    assert labels.keys() == expected["per_type"].keys()
    for label, row in expected["per_type"].items():
        assert {key: labels[label][key] or 0 for key in row} == pytest.approx(row, abs=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        TRUTH.replace(" ", "\t"),
        TRUTH.replace(" ", "   NNP  ").replace("\n", " \n"),
        "-DOCSTART- -X- O\n\n" + TRUTH.replace("\n\n", "\n \n\n"),
        "# id = 1\n" + TRUTH.replace("\n\n", "\n\n# id 2\tdomain=en\n"),
        TRUTH.replace("I-PER", "L-PER").replace("B-LOC", "U-LOC"),
        TRUTH.replace("I-PER", "E-PER").replace("B-LOC", "S-LOC"),
        TRUTH.replace("B-", "I-"),
    ],
)
def test_other_ways_of_writing_columns_give_the_same_spans(text):
    assert found(read(text)) == [[("Ada Byron", "PER"), ("Rome", "LOC")], []]


def test_bilous_last_and_unit_tags_end_a_span():
    case = read("a U-X\nb U-X\nc B-X\nd L-X\ne I-X\n")
    assert found(case) == [[("a", "X"), ("b", "X"), ("c d", "X"), ("e", "X")]]


def test_a_hash_and_a_token_with_a_space_are_tokens():
    assert found(read("# # B-NP\n5 CD I-NP\n")) == [[("# 5", "NP")]]
    assert found(read("New York\tB-LOC\nis\tO\n")) == [[("New\xa0York", "LOC")]]


def test_tags_without_prefixes_keep_their_whole_names():
    bare = TRUTH.replace("B-", "").replace("I-", "")
    with pytest.warns(ts.TruthsetWarning, match="no prefixes"):
        assert score(bare).metrics["f1"] == 1
    assert score(bare, scheme="io").labels.keys() == {"PER", "LOC"}


def test_a_scheme_drops_ill_formed_spans_and_says_so():
    stray = TRUTH.replace("B-LOC", "I-LOC")
    lenient, strict = score(stray), score(stray, scheme="iob2")
    assert (lenient.metrics["recall"], strict.metrics["recall"]) == (1, 0.5)
    assert any(c.assumed and "1 span begun" in c.value for c in lenient.reader_choices)
    assert any("without 1 ill-formed span" in c.value for c in strict.reader_choices)


def test_one_file_may_have_both_sides_and_predictions_may_have_only_tags():
    both = "Ada B-PER B-PER\nRome B-LOC O\n"
    assert score(both, case=read(both, tag_column=2)).metrics["recall"] == 0.5
    assert score("B-PER\nI-PER\nO\nO\n\nO\nO\n").metrics["recall"] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRUTH.replace("saw O\n", ""), "sentence at line 1 has 3 tokens, but sentence 1 .* has 4"),
        (TRUTH.replace("\n\n", "\n"), "line 1 has 6 tokens"),
        (TRUTH.partition("\n\n")[0], "no sentence for 1 sample"),
        (TRUTH + "\nmore O\n", "1 id that 'truth' lacks"),
        ("a O\nb O\nc O\nd O\n\nShe O\nleft O\n", "line 1 is not sentence 1"),
        (TRUTH.replace("saw O", "saw"), "line 3 is 'saw', which lacks"),
        (TRUTH.replace("saw O", "saw 0"), "line 3 has the tag '0'"),
        (TRUTH.replace("B-LOC", "LOC"), "line 4 has the tag 'LOC'"),
        (TRUTH.replace("-", "_"), "line 1 has the tag 'B_PER'"),
        ("\n\n", "no tokens"),
        ("id,start,end,label\n1,0,2,PER\n", "tags for tokens and the other has spans"),
    ],
)
def test_predictions_that_do_not_fit_are_refused_with_their_place(text, message):
    with pytest.raises(ts.TruthsetError, match=f"found.conll: .*{message}"):
        score(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRUTH.replace("Byron", "[UNK]"), "1 token, which were paired by position"),
        (TRUTH.replace("LOC", "loc"), "'loc' count as other than the truth's 'LOC'"),
        (TRUTH.replace("LOC", "1").replace("PER", "2"), "none of its classes"),
    ],
)
def test_doubtful_predictions_are_scored_with_a_warning(text, message):
    with pytest.warns(ts.TruthsetWarning, match=message):
        score(text)


ADA = {"id": "a", "text": "Ada saw Rome"}
NOBODY = {"id": "b", "text": "Nobody"}
SPANS = [{"start": 0, "end": 3, "label": "PER"}, {"start": 8, "end": 12, "label": "LOC"}]
TABLES = {
    "dicts.jsonl": lines(ADA | {"spans": SPANS}, NOBODY | {"spans": []}),
    "triples.jsonl": lines(
        ADA | {"label": [[0, 3, "PER"], [8, 12, "LOC"]]}, NOBODY | {"label": []}
    ),
    "cells.csv": "id,text,ents\na,Ada saw Rome,\"[(0, 3, 'PER'), (8, 12, 'LOC')]\"\nb,Nobody,\n",
    "rows.tsv": "doc_id\ttext\tstart\tend\ttype\na\tAda saw Rome\t0\t3\tPER\n"
    "b\tNobody\t\t\t\na\tAda saw Rome\t8\t12\tLOC\n",
}


@pytest.mark.parametrize("name", TABLES)
def test_every_kind_of_table_gives_the_same_spans(name):
    case = read(TABLES[name], name)
    assert found(case) == [[("Ada", "PER"), ("Rome", "LOC")], []]
    assert score(TABLES[name], name, read(TABLES["dicts.jsonl"], "t.jsonl")).score == 1


def test_a_table_of_tags_pairs_with_columns():
    rows = [row.split() for row in TRUTH.split("\n\n")]
    table = lines(*({"tokens": row[::2], "ner_tags": row[1::2]} for row in rows))
    assert score(table, "found.jsonl").score == 1
    with pytest.raises(ts.TruthsetError, match="row 1 has the tag '3'"):
        read(lines({"tokens": ["Ada"], "ner_tags": [3]}), "numbers.jsonl")


def test_rows_of_spans_may_leave_out_a_text_and_end_inclusively():
    case = read(TABLES["dicts.jsonl"], "truth.jsonl")
    rows = "id,start,end,label,text,score\na,0,2,PER,Ada,0.9\na,8,11,ORG,Rome,0.4\n"
    assert score(rows, "found.csv", case).score == 0
    evaluation = score(rows, "found.csv", case, inclusive_ends=True)
    assert evaluation.score == 0.5
    confused = "SELECT target_label, source_label, confidence FROM matches WHERE score = 0"
    assert evaluation.sql(confused).fetchall() == [("LOC", "ORG", 0.4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,start,end,label\na,0,3,PER\na,5,4,PER\n", "row 2: .*start < end"),
        ("id,start,end,label\na,0.5,3,PER\n", "row 1 has the span"),
        ("id,start,end,label\na,0,3,\n", "row 1 has the span"),
        ("id,start,end,label\nc,0,3,PER\n", "1 id that 'truth' lacks: 'c'"),
        ("id,text,spans\na,Another text,[]\nb,Nobody,[]\n", "its text 'a' is 'Another text'"),
        ("id,spans\na,[]\n", "no row for 1 sample"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(text, message):
    with pytest.raises(ts.TruthsetError, match=f"found.csv: .*{message}"):
        score(text, "found.csv", read(TABLES["dicts.jsonl"], "truth.jsonl"))


@dataclass(frozen=True)
class Mention(ts.DataObject):
    start: int
    end: int
    label: str
    ignore: bool = False


@dataclass(frozen=True)
class Mentions(ts.GroundTruth):
    mentions: list[Mention]


@dataclass(frozen=True)
class Found(ts.Inference):
    spans: list[TextSegment]


def own(true, predicted, store=None):
    case = ts.TestCase("own", [(ts.Text("abcdef"), Mentions(true))])
    return ts.evaluate(ts.Predictions("m", [Found(predicted)]), case, SpanEvaluator(), store=store)


def test_users_spans_may_nest_repeat_or_be_ignored():
    true = [Mention(0, 2, "A"), Mention(0, 2, "B"), Mention(0, 5, "A"), Mention(5, 6, "A", True)]
    places = [(0, 2, "B"), (0, 2, "B"), (0, 5, "A"), (5, 6, "A")]
    own(true, [LabeledTextSegment("text", *place) for place in places], ts.Store())
    stored = ts.Store().evaluation("m")
    assert (stored.score, stored.where("true").metrics["support"]) == (2 / 3, 3)
    assert stored[0].score == 2 / 3
    assert analysis.confusion_matrix(stored).plot


def test_a_span_without_a_label_fits_any_and_no_spans_are_undefined():
    assert own([Mention(0, 2, "A")], [TextSegment("text", 0, 2)]).labels["A"]["recall"] == 1
    assert own([Mention(0, 2, "A")], []).metrics["precision"] is None
    assert own([], []).score is None


def test_an_ignored_span_takes_no_prediction_from_one_that_counts():
    true = [Mention(0, 2, "A", ignore=True), Mention(0, 2, "A")]
    assert own(true, [LabeledTextSegment("text", 0, 2, "A")]).score == 1
    flagged = LabeledTextSegment("text", 0, 2, "B", ignore=True)
    assert own(true[1:], [flagged]).metrics["recall"] == 0


def score_types(true, predicted):
    truth = make_dataclass(
        "Truth", [("items", list[type(true)])], bases=(ts.GroundTruth,), frozen=True
    )
    guess = make_dataclass(
        "Guess", [("items", list[type(predicted)])], bases=(ts.Inference,), frozen=True
    )
    case = ts.TestCase("own", [(ts.Text("abcdef"), truth([true]))])
    return ts.evaluate(ts.Predictions("m", [guess([predicted])]), case, SpanEvaluator())


@dataclass(frozen=True)
class Linked(ts.DataObject):
    span: TextSegment | None
    label: str


@dataclass(frozen=True)
class Typed(ts.DataObject):
    start: int
    end: int
    type: str


def test_a_span_may_be_wrapped_in_an_object_that_has_its_class():
    true = Linked(TextSegment("text", 0, 2), "A")
    assert [score_types(true, Mention(0, 2, label)).score for label in "AB"] == [1, 0]
    with pytest.raises(ts.TruthsetError, match=r"Linked\(span=None.* needs a start and an end"):
        score_types(Linked(None, "A"), true)


def test_a_class_under_another_name_than_label_gives_a_warning():
    with pytest.warns(ts.TruthsetWarning, match="Typed has a `type` but no `label`"):
        evaluation = score_types(Typed(0, 2, "B"), Mention(0, 2, "A"))
    assert (evaluation.labels["A"]["support"], evaluation.labels["A"]["recall"]) == (1, 1)


def test_a_table_may_have_a_title():
    case = read("Entities\n\n" + TABLES["rows.tsv"], "rows.tsv")
    assert found(case) == [[("Ada", "PER"), ("Rome", "LOC")], []]


def test_the_table_of_classes_is_sorted_and_does_not_repeat_f1():
    evaluation = score(TRUTH)
    assert list(evaluation.labels) == ["LOC", "PER"]
    overall, classes = evaluation._repr_html_().split("Classes")
    assert ("f1_macro" in overall, "f1_macro" in classes, "f1" in classes) == (True, False, True)


@pytest.mark.parametrize("evaluator", [SpanEvaluator, TranscriptEvaluator])
def test_the_example_evaluators_use_only_public_names(evaluator):
    modules = ts, annotation, errors, evaluators, measures
    public = [getattr(module, name) for module in modules for name in module.__all__]
    used = [
        value
        for value in vars(sys.modules[evaluator.__module__]).values()
        if str(getattr(value, "__module__", "")).startswith("truthset")
        if value.__module__ != evaluator.__module__
    ]
    assert used
    assert [value for value in used if not any(value is one for one in public)] == []
