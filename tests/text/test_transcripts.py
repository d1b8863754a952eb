"""Word and character error rates: files, edits and users' own types."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import truthset as ts
from support import SHARED, needs_shared, truthset_json
from truthset.evaluators import TranscriptEvaluator
from truthset.formats import read_transcript_predictions, read_transcripts

TRUTH = "007 call me, Ishmael\n2 NA\n3\n"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@dataclass(frozen=True)
class Said(ts.GroundTruth):
    words: str
    speaker: str


@dataclass(frozen=True)
class Heard(ts.Inference):
    guess: str | None


def align(true, heard, **options):
    evaluator = TranscriptEvaluator(ground_truth_field="words", **options)
    case = ts.TestCase("call", [(ts.Audio("1.wav"), Said(true, "Ada"))])
    return ts.evaluate(ts.Predictions("asr", [Heard(heard)]), case, evaluator)


def heard_in(name, text, **options):
    Path("truth.txt").write_text(TRUTH)
    Path(name).write_text(text)
    predictions = read_transcript_predictions(name, read_transcripts("truth.txt"), **options)
    return [inference.text for inference in predictions]


@needs_shared
def test_public_files_give_jiwers_numbers_and_each_edit_in_sql():
    folder = SHARED / "data" / "text" / "transcripts-synthetic"
    stated = json.loads((folder / "expected.json").read_text())
    expected = stated["values"]
    result = truthset_json(
        "evaluate", "transcripts", folder / "truth.txt", folder / "predictions.txt"
    )
    totals = {"words": stated["reference_words"], "characters": stated["reference_characters"]}
    assert result["metrics"] == pytest.approx(expected | totals, abs=1e-12)
    edits = ts.Store().sql("SELECT metrics.edit || 's', count(*) FROM matches GROUP BY ALL")
    assert dict(edits.fetchall()).items() == {
        (name, count) for name, count in expected.items() if name.endswith("s")
    }


def test_an_edit_has_its_words_and_their_places_in_the_texts_as_written():
    evaluation = align(
        "Well — so Call me NOW", "so cull me, now please", ignore_punctuation=True, ignore_case=True
    )
    query = "SELECT metrics.edit, target_label, source_label FROM matches"
    assert sorted(evaluation.sql(query).fetchall()) == [
        ("deletion", "well", None),
        ("insertion", None, "please"),
        ("substitution", "call", "cull"),
    ]
    places = [(m.target.start, m.target.end) for m in evaluation[0].matches if m.target]
    assert places == [(0, 4), (10, 14)]


@given(*[st.text("ab \t\n,A\u3000İ", max_size=20)] * 2, st.booleans())
def test_the_words_outside_the_edits_are_the_same_on_both_sides(true, heard, ignore_case):
    evaluator = TranscriptEvaluator(ground_truth_field="words", ignore_case=ignore_case)
    result = evaluator.evaluate_sample(ts.Audio("1.wav"), Said(true, ""), Heard(heard))

    def rest(text, side):
        for span in filter(None, (getattr(match, side) for match in result.matches)):
            text = text[: span.start] + " " * (span.end - span.start) + text[span.end :]
        return (text.lower() if ignore_case else text).split()

    assert rest(true, "target") == rest(heard, "source")
    assert 0 <= result.score <= 1


def test_a_tab_separates_words_and_no_true_words_give_no_rate():
    assert align("a\tb", "a b").metrics["wer"] == 0
    assert align("", "um um").metrics == {
        "wer": None,
        "cer": None,
        "substitutions": 0,
        "deletions": 0,
        "insertions": 2,
        "words": 0,
        "characters": 0,
    }


def test_a_missing_text_and_an_unclear_field_are_refused():
    with pytest.raises(ts.TruthsetError, match=r"inference.guess of sample .* cannot be None"):
        align("a", None)
    with pytest.raises(ts.TruthsetError, match="choose one, as in ground_truth_field='words'"):
        TranscriptEvaluator().evaluate_sample(ts.Audio("1.wav"), Said("a", "b"), Heard("a"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("heard.txt", "3\n\n2\tNA \n  007  call me, Ishmael"),
        ("heard.txt", "id text\n" + TRUTH),
        ("heard.txt", "utt_id transcript\n" + TRUTH),
        ("heard.tsv", "Results\n\nid\ttext\tby\n007\tcall me, Ishmael\ta\n2\tNA\ta\n3\t\ta\n"),
        ("heard.trn", "call me, Ishmael (007)\nNA (2)\n (3)\n"),
        ("heard.tsv", "007\tcall me, Ishmael\n2\tNA\n3\t\n"),
        ("heard.txt", "utt_id\ttext\n007\tcall me, Ishmael\n2\tNA\n3\t\n"),
        ("heard.csv", 'id,reference,hypothesis\n7,x,"call me, Ishmael"\n2,x,NA\n3,x,\n'),
        (
            "manifest.json",
            "".join(
                json.dumps({"audio_filepath": key, "text": "x", "pred_text": text}) + "\n"
                for key, text in (("007", "call me, Ishmael"), ("2", "NA"), ("3", ""))
            ),
        ),
    ],
)
def test_every_layout_gives_the_same_texts(name, text):
    assert heard_in(name, text) == ["call me, Ishmael", "NA", ""]


def test_plain_lines_pair_in_order_and_keep_empty_ones():
    Path("plain.txt").write_text("the cat\n\nthe dog\n")
    with pytest.raises(ts.TruthsetError, match=r"lines 1 and 3 both have the id 'the'.*--layout"):
        read_transcripts("plain.txt")
    case = read_transcripts("plain.txt", layout="plain")
    assert [truth.text for _, truth in case] == ["the cat", "", "the dog"]


def test_a_table_with_both_sides_is_the_same_case_for_every_model():
    cases = []
    for said in ("a", "b"):
        Path("both.csv").write_text(f"id,accent,text,prediction\n1,welsh,a,{said}\n")
        cases.append(read_transcripts("both.csv"))
    assert cases[0] == cases[1]
    assert cases[0][0][0].metadata == {"accent": "welsh"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("heard.txt", "007 call\n2 NA\n", "no transcript for 1 sample of 'truth': '3'"),
        ("heard.txt", TRUTH + "4 more\n", "1 id that 'truth' lacks: '4'"),
        ("heard.txt", "", "the file is empty"),
        ("heard.csv", "id,words\n2,NA\n", "is known as the text.*--predicted-text-column"),
        ("heard.tsv", "id\twords\n2\tNA\n", "is known as the text.*--predicted-text-column"),
        ("heard.jsonl", '{"id": 2, "text": null}\n', "should have text.* id '2'"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(name, text, message):
    with pytest.raises(ts.TruthsetError, match=f"{name}: .*{message}"):
        heard_in(name, text)


def test_columns_with_no_header_give_a_warning_since_all_count_as_words():
    Path("timed.tsv").write_text("a\t1.5\tcall me\nb\t0.5\tnow\n")
    case = read_transcripts("timed.tsv")
    heard = read_transcript_predictions("timed.tsv", case, layout="ids")
    with pytest.warns(ts.TruthsetWarning, match="several columns and no header") as caught:
        assert ts.evaluate(heard, case, TranscriptEvaluator()).metrics["words"] == 5
    assert len(caught) == 1


@dataclass(frozen=True)
class Decoded(ts.Inference):
    best: ts.Text | None


def test_a_text_whose_holder_is_missing_and_a_flag_that_is_text_are_refused():
    case = ts.TestCase("calls", [(ts.Audio(f"{at}.wav"), Said("a", "Ada")) for at in range(2)])
    heard = ts.Predictions("asr", [Decoded(ts.Text("a")), Decoded(None)])
    with pytest.raises(ts.TruthsetError, match=r"inference.best.text of sample .* cannot be None"):
        ts.evaluate(heard, case, TranscriptEvaluator(ground_truth_field="words"))
    with pytest.raises(ts.TruthsetError, match="ignore_case cannot be 'no'"):
        TranscriptEvaluator(ignore_case="no")
