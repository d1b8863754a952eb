import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truthset as ts
from support import truthset, truthset_json
from truthset.evaluators import ClassificationEvaluator
from truthset.formats import read_classification, read_classification_predictions

TRUTH = "id,label,site,age\n1,cat,Orléans,1.5\n2,dog,Oslo,2\n3,fox,Oslo,\n4,dog,Oslo,4\n"
SCORES = (
    "id,cat,dog,fox,batch\n4,0.2,0.6,0.2,b\n1,0.7,0.2,0.1,a\n2,0.5,0.4,0.1,a\n3,0.1,0.1,0.8,b\n"
)
NAMES = ["cat", "dog", "fox"]
ARRAY = np.array([[0.7, 0.2, 0.1], [0.5, 0.4, 0.1], [0.1, 0.1, 0.8], [0.2, 0.6, 0.2]])


@pytest.fixture
def score(tmp_path):
    def saved(name, content):
        path = tmp_path / name
        with path.open("wb") as file:
            if isinstance(content, np.ndarray):
                np.save(file, content)
            elif isinstance(content, pd.DataFrame):
                content.to_parquet(file)
            else:
                file.write(content.encode() if isinstance(content, str) else content)
        return path

    def score(
        truth=TRUTH, predictions=SCORES, *, score_column=None, positive_label=None, **options
    ):
        case = read_classification(saved("truth", truth), **options)
        found = read_classification_predictions(
            saved("found", predictions), case, score_column=score_column
        )
        return ts.evaluate(
            found, case, ClassificationEvaluator(positive_label=positive_label), store=ts.Store()
        )

    return score


def lines(records):
    return "\n".join(map(json.dumps, records))


def test_rows_are_joined_by_id_and_the_other_columns_of_both_files_are_sliceable(score):
    evaluation = score()
    assert (evaluation.score, evaluation.labels["cat"]["precision"]) == (0.75, 0.5)
    assert evaluation.where("age >= 2 AND site = 'Oslo' AND id < 3").score == 0
    assert {name: part.score for name, part in evaluation.by("batch").items()} == {"a": 0.5, "b": 1}
    assert evaluation.sql(
        "SELECT inference.scores.dog FROM samples WHERE sample_id = '4'"
    ).fetchall() == [(0.6,)]
    again = ts.TestCase("again", [(one.sample, one.ground_truth) for one in evaluation])
    predictions = ts.Predictions("again", [one.inference for one in evaluation])
    assert ts.evaluate(predictions, again, ClassificationEvaluator()).metrics == evaluation.metrics


AS_SAVED = {
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r"),
    "utf-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "decimal commas": lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
    "a title and blank rows": lambda text: (
        "Results, final\n\n" + text.replace("\n", "\n,,,\n\n", 2) + "  \n"
    ),
    "quoted": lambda text: "\n".join(
        '"' + line.replace(",", '","') + '"' for line in text.splitlines()
    ),
    "padded": lambda text: text.replace(",", " , ").replace("\n", ",\n"),
    "capitals": lambda text: text.replace("id,label", "ID,Label").replace(
        "id,cat,dog", "Id,Cat,DOG"
    ),
    "ids as floats": lambda text: text.replace("\n1,", "\n1.0,"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("save", AS_SAVED.values(), ids=list(AS_SAVED))
def test_a_csv_as_people_save_it_gives_the_clean_files_result(score, save):
    evaluation = score(save(TRUTH), save(SCORES))
    assert evaluation.metrics == score().metrics
    assert len(evaluation.where("site = 'Orléans' AND age = 1.5")) == 1


IDS = [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("truth", "predictions", "options"),
    [
        (TRUTH, SCORES.replace("cat,dog,fox", "prob_cat,prob_dog,prob_fox"), {}),
        (TRUTH, SCORES.replace("cat,dog,fox", "cat score,dog score,fox score"), {}),
        (TRUTH, SCORES.replace("cat,dog,fox", "p0,p1,p2"), {"classes": NAMES}),
        (TRUTH, SCORES.replace("cat,dog,fox", "y.cat,y.dog,y.fox"), {"score_column": "y.*"}),
        (TRUTH, pd.DataFrame({"id": IDS, "scores": list(ARRAY)}), {"classes": NAMES}),
        (TRUTH, pd.DataFrame({"id": IDS, "probs": ARRAY.tolist()}).to_csv(), {"classes": NAMES}),
        (
            TRUTH,
            lines(
                {"id": str(n), "scores": dict(zip(NAMES, row, strict=True))}
                for n, row in zip(IDS, ARRAY, strict=True)
            ),
            {},
        ),
        (
            pd.DataFrame(
                {"id": np.uint8(IDS), "y_true": pd.Categorical(["cat", "dog", "fox", "dog"])}
            ),
            SCORES,
            {},
        ),
        (
            json.dumps(
                [{"id": n, "label": label} for n, label in zip(IDS, [0, 1, 2, 1], strict=True)]
            ),
            SCORES,
            {"classes": NAMES},
        ),
        (
            TRUTH.replace("label", "labels"),
            SCORES.replace("cat,dog,fox", ".pred_cat,.pred_dog,.pred_fox"),
            {},
        ),
        (TRUTH, pd.DataFrame({"id": IDS, "scores": list(ARRAY)}).to_csv(), {"classes": NAMES}),
        (
            TRUTH,
            lines(
                {
                    "id": n,
                    "scores": [
                        {"label": name, "score": one} for name, one in zip(NAMES, row, strict=True)
                    ],
                }
                for n, row in zip(IDS, ARRAY, strict=True)
            ),
            {},
        ),
        (
            pd.DataFrame({"id": IDS, "label": np.eye(3, dtype=int)[[0, 1, 2, 1]].tolist()}),
            SCORES,
            {"classes": NAMES},
        ),
        (
            "# id,label\n"
            + "".join(
                f"{n:.18e},{label:.18e}\n" for n, label in zip(IDS, [0, 1, 2, 1], strict=True)
            ),
            SCORES,
            {"classes": NAMES},
        ),
        (TRUTH.replace("fox", "fo\u0308x"), SCORES.replace("fox", "f\xf6x"), {}),
        (np.uint16([0, 1, 2, 1]), ARRAY, {}),
        (np.float32([[0], [1], [2], [1]]), np.asfortranarray(ARRAY.astype(">f8")), {}),
        (np.eye(3)[[0, 1, 2, 1]], ARRAY, {"classes": NAMES}),
        (np.array([1, 2, 3, 2]), ARRAY, {"classes": dict(enumerate(NAMES, 1))}),
        (np.array(["cat", "dog", "fox", "dog"]), ARRAY, {"classes": NAMES}),
    ],
)
def test_every_layout_gives_the_same_numbers(score, truth, predictions, options):
    assert score(truth, predictions, **options).metrics == score().metrics


def test_a_column_of_a_class_that_no_sample_is_of_still_competes(score):
    truth = "id,label\n1,cat\n2,dog\n"
    for header in ("cat,dog,fox,seconds", "p_cat,p_dog,p_fox,seconds"):
        assert score(truth, f"id,{header}\n1,0.3,0.1,0.6,1.5\n2,0.1,0.8,0.1,2.5\n").score == 0.5
    with pytest.warns(ts.TruthsetWarning, match="'fox' are not taken as class scores"):
        score(truth, "id,cat,dog,fox\n1,3.5,1.5,6.5\n2,1.5,8.5,1.5\n")


def test_a_copy_of_the_true_label_beside_the_scores_is_not_taken_for_the_prediction(score):
    both = "id,label,cat,dog\n1,cat,0.1,0.9\n2,dog,0.2,0.8\n"
    assert score(both, both).score == 0.5
    both = "id,label,score\n1,0,0.9\n2,1,0.2\n3,1,0.8\n4,0,0.7\n"
    assert score(both, both).score == 0.25
    both = "id,label,similarity\n1,0,0.9\n2,1,0.6\n3,0,0.8\n4,1,0.7\n"
    assert score(both, both).metrics["roc_auc"] == 0


def test_a_score_beside_one_predicted_class_is_the_named_positives(score):
    predictions = "id,prediction,score\n1,cat,.1\n2,cat,.2\n3,cat,.3\n"
    metrics = score("id,label\n1,cat\n2,cat\n3,dog\n", predictions, positive_label="dog").metrics
    assert (metrics["roc_auc"], metrics["recall"]) == (1, 0)


def test_an_array_beside_a_shuffled_table_is_warned_of(score):
    with pytest.warns(ts.TruthsetWarning, match="in order, not by id"):
        score("id,label\n2,2\n0,0\n1,1\n", np.eye(3))


@pytest.mark.parametrize(
    "predictions",
    [
        "id,score\na,0.9\nb,0.6\nc,0.25\nd,0.1\n",
        "id,prediction\na,0.9\nb,0.6\nc,0.25\nd,0.1\n",
        "id,prediction,probability\na,1,0.9\nb,1,0.6\nc,0,0.25\nd,0,0.1\n",
        "id,label,confidence\na,True,0.9\nb,True,0.6\nc,False,0.75\nd,False,0.9\n",
        "id,p_0,p_1\na,0.1,0.9\nb,0.4,0.6\nc,0.75,0.25\nd,0.9,0.1\n",
        np.array([0.9, 0.6, 0.25, 0.1]),
    ],
)
@pytest.mark.parametrize(
    "truth", ["id,label\na,1\nb,0\nc,1\nd,0\n", "id,label\na,TRUE\nb,FALSE\nc,TRUE\nd,FALSE\n"]
)
def test_every_binary_layout_gives_the_same_rates(score, truth, predictions):
    metrics = score(truth, predictions).metrics
    assert (metrics["false_match_rate"], metrics["recall"], metrics["roc_auc"]) == (0.5, 0.5, 0.75)


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        ("id,labels\n1,cat;dog\n2,\n3,fox\n4,dog\n", {}),
        ('id,label\n1,"cat, dog"\n2,\n3,fox\n4,dog\n', {"multilabel": True}),
        ("id,label\n1,\"['cat', 'dog']\"\n2,[]\n3,['fox']\n4,['dog']\n", {}),
        ("id,cat,dog,fox\n1,1,1,0\n2,0,0,0\n3,0,0,1\n4,0,1,0\n", {"classes": NAMES}),
        (
            lines(
                {"id": n, "labels": one} for n, one in zip(IDS, [[0, 1], [], [2], [1]], strict=True)
            ),
            {"classes": NAMES},
        ),
    ],
)
def test_every_multilabel_layout_gives_the_same_numbers(score, truth, options):
    metrics = score(truth, **options).metrics
    assert (metrics["accuracy"], metrics["precision_micro"], metrics["recall_micro"]) == (
        0.5,
        0.75,
        0.75,
    )


@pytest.mark.parametrize(
    ("truth", "predictions", "options", "message"),
    [
        (
            TRUTH,
            SCORES.replace("\n4,", "\n9,"),
            {},
            "no row for 1 sample of 'truth': '4'; and it has 1 id that 'truth' lacks: '9'",
        ),
        (TRUTH, SCORES.replace("\n4,", "\n1,"), {}, "found: it has 1 id more than once: '1'"),
        (
            TRUTH,
            SCORES.replace("0.6", "high"),
            {},
            "'dog' should have a number.*id '4'. The first has 'high'",
        ),
        (TRUTH, SCORES.replace("0.6", ""), {}, "id '4'. The first has nothing"),
        (TRUTH.replace("fox", "owl"), SCORES, {}, r"\('3'\) has the class 'owl'"),
        (TRUTH.replace("fox", "NA"), SCORES, {}, "should have a label.*id '3'"),
        (
            TRUTH,
            "id,label,answer\n1,cat,dog\n2,dog,dog\n3,fox,cat\n4,dog,cat\n",
            {},
            "may be in 'answer'",
        ),
        ("id,label\n1,0\n2,1\n", "id,label,score\n1,0,0.9\n2,1,0.6\n", {}, "may be in 'score'"),
        ("id,label\n1,0\n2,1\n", "id,pred,confidence\n1,0,90\n2,1,60\n", {}, "from 0 to 1"),
        ("id,label\n1,0\n2,1\n", "id,pred,score\n1,0,0.9\n2,1,0.35\n", {}, "Name it `confidence`"),
        ("id,label\n1,a\n2,b\n", "id,pred,score\n1,a,0.1\n2,a,0.3\n", {}, "--positive-label"),
        (TRUTH.replace("fox", ""), SCORES, {}, "should have a label.*id '3'"),
        (
            TRUTH,
            "id,label\n1,cat\n2,wolf\n3,fox\n4,wolf\n",
            {},
            r"\('2', '4'\) have the class 'wolf'",
        ),
        (TRUTH, SCORES, {"classes": NAMES[:2]}, "class 'fox', which is not among"),
        (TRUTH.replace("id,", "name,"), SCORES, {}, "is known as the id"),
        (TRUTH, "id,x\n1,a\n2,a\n3,a\n4,a\n", {}, "is known as a label or a score"),
        (TRUTH, SCORES + "5,0.1\n", {}, "the row '5,0.1' on line 6 has 2 cells"),
        (TRUTH.replace("age", "site"), SCORES, {}, "more than one column is named 'site'"),
        (TRUTH.partition("\n")[0], SCORES, {}, "a header and no rows"),
        ("", SCORES, {}, "empty"),
        (b"PAR1 cut short", SCORES, {}, "Parquet file is damaged"),
        (np.array([0, 1, 2]), ARRAY, {}, "4 rows, but 'truth' has 3 samples, so the row numbers 3"),
        (np.array([1, 2, 3, 2]), ARRAY, {}, r"\('2'\) has the class '3'"),
        (np.array([0, 1, 2, 1]), np.where(ARRAY == 0.8, np.nan, ARRAY), {}, "NaN in 1 sample: '2'"),
        (np.array([0, 1, 2, 1]), ARRAY[:, 0], {}, "one score per sample"),
        (
            np.array([0, 1, 2, 1]),
            ARRAY,
            {"classes": [*NAMES, "owl"]},
            "3 scores per sample, but there are 4",
        ),
        (np.array(["cat", "dog", "fox", "dog"]), ARRAY, {}, "in the order of the scores"),
        (ARRAY, np.array([0, 1, 2, 1]), {}, "Are these the predictions"),
        (np.array([{}, {}]), ARRAY, {}, "Python objects are never loaded"),
        (np.zeros((2, 2, 2)), ARRAY, {}, "its shape is"),
    ],
)
def test_files_that_are_faulty_or_do_not_go_together_are_refused(
    score, truth, predictions, options, message
):
    with pytest.raises(ts.TruthsetError, match=message):
        score(truth, predictions, **options)
    assert ts.Store().evaluations() == []


@given(
    st.lists(
        st.tuples(
            st.integers(0, 90),
            st.sampled_from(['"', ",", ";", "\n", "", "[", "{", "nan", "-", "\0", "1e999"]),
        ),
        max_size=3,
    ),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")
def test_a_damaged_table_is_scored_or_refused_with_our_error(score, edits, in_truth):
    text = TRUTH if in_truth else SCORES
    for position, insert in edits:
        text = text[:position] + insert + text[position + 1 :]
    try:
        evaluation = score(text) if in_truth else score(TRUTH, text)
    except ts.TruthsetError:
        return
    assert len(evaluation) == 4


def test_the_command_takes_other_names_for_the_columns(tmp_path):
    (tmp_path / "t.csv").write_text("pair,verdict,camera\na,same,x\nb,other,x\nc,same,y\n")
    (tmp_path / "p.csv").write_text("pair,cosine\na,0.35\nb,0.31\nc,-0.2\n")
    files = "evaluate", "classification", tmp_path / "t.csv", tmp_path / "p.csv"
    options = [
        "--id-column=pair",
        "--label-column=verdict",
        "--score-column=cosine",
        "--threshold=0.3",
    ]
    done = truthset(*files, *options)
    assert (done.returncode, "--positive-label" in done.stderr) == (2, True)
    report = truthset_json(*files, *options, "--positive-label", "same", "--by", "camera")
    assert [one["metrics"]["false_non_match_rate"] for one in report["slices"]] == [0, 1]
    assert truthset_json("show", "p", "--by", "camera") == report
