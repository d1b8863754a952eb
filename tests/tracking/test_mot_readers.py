"""Reading MOTChallenge's files: the benchmark, the layouts, and bad rows."""

import pytest

import truthset as ts
from mot_files import score, write_sequence
from support import truthset
from truthset.formats import read_mot, read_mot_predictions

PERSON, VEHICLE = "1,1,0,0,10,10,1,1,1", "1,2,50,0,10,10,0,6,1"
FOUND = ["1,1,0,0,10,10,0.9,-1,-1,-1", "1,2,50,0,10,10,0.8,-1,-1,-1"]


def benchmark_of(evaluation):
    (choice,) = (choice for choice in evaluation.reader_choices if choice.subject == "benchmark")
    return choice.value, choice.assumed


def test_a_guess_that_changes_a_number_is_warned_of(tmp_path):
    write_sequence(tmp_path, "street", [PERSON, VEHICLE], FOUND, 1)
    with pytest.warns(ts.TruthsetWarning, match=r"gt.txt: scored as MOT17.*Row 2.*MOT20"):
        guessed = score(tmp_path)
    assert (guessed.metrics["mota"], benchmark_of(guessed)) == (0, ("MOT17", True))
    declared = score(tmp_path, "mot20")
    assert (declared.metrics["mota"], declared.warnings) == (1, [])


@pytest.mark.parametrize(("name", "mota"), [("MOT17-02-DPM", 0), ("MOT20-01", 1)])
def test_a_sequences_name_declares_its_benchmark(tmp_path, name, mota):
    write_sequence(tmp_path, name, [PERSON, VEHICLE], FOUND, 1)
    evaluation = score(tmp_path)
    assert (evaluation.metrics["mota"], benchmark_of(evaluation)) == (mota, (name[:5], False))


def test_classes_of_another_dataset_are_not_left_out_silently(tmp_path):
    write_sequence(tmp_path, "farm", [PERSON, "1,2,50,0,10,10,1,3,1"], FOUND, 1)
    with pytest.warns(ts.TruthsetWarning, match="Row 2 has class 3: MOT15 would count it"):
        score(tmp_path)
    assert score(tmp_path, "MOT15").metrics["mota"] == 1
    write_sequence(tmp_path, "farm", ["1,1,0,0,10,10,1,0,1,-1", "1,2,50,0,10,10,1,3,1,-1"], FOUND)
    with pytest.warns(ts.TruthsetWarning, match="its eighth column may have classes"):
        assert score(tmp_path).metrics["mota"] == 1


@pytest.mark.parametrize("rest", ["", ",1", ",1,-1,-1,-1", ",1,7.25,2,0", ",1,-1,-1"])
def test_truth_with_no_classes_is_mot15_and_six_columns_are_enough(tmp_path, rest):
    write_sequence(tmp_path, "street", [f"1,1,0,0,10,10{rest}"], ["1,1,0,0,10,10"], 1)
    evaluation = score(tmp_path)
    assert (evaluation.score, benchmark_of(evaluation)[0]) == (1, "MOT15")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,1,5,5,10,10,1,-1,-1,-1", "row 3 has the id 1 in frame 1, and so does row 1"),
        ("4,1,0,0,10,10,1,-1,-1,-1", "row 3 has the frame 4, past the sequence's end at frame 3"),
        ("0,1,0,0,10,10,1,-1,-1,-1", "row 3 has the frame 0, but frames count from 1"),
        ("1.5,1,0,0,10,10,1,-1,-1,-1", "row 3 has the frame 1.5"),
        ("2,-1,0,0,10,10,1,-1,-1,-1", r"row 3 has the id -1.*--untracked"),
        ("2,1,0,0,-10,10,1,-1,-1,-1", "row 3 has the negative width -10"),
        ("2,1,0,nan,10,10,1,-1,-1,-1", "row 3 has 'nan' in column 4"),
        ("2,1,0,0,10,10,1,2,-1,-1", "row 3 has the class 2"),
        ("2,1,0,0,10", "row 3 is '2,1,0,0,10', but a row begins"),
        ("2,1,0,0,10,1", "row 3 has 6 cells, but row 1 has 10"),
        ("\n\n2,x,0,0,10,10,1,-1,-1,-1", "row 5 has 'x' in column 2"),
    ],
)
def test_a_bad_row_is_refused_with_its_file_and_number(tmp_path, row, message):
    write_sequence(tmp_path, "street", [PERSON], [*FOUND, row], 3)
    with pytest.raises(ts.TruthsetError, match=f"street.txt: {message}"):
        score(tmp_path)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,1,0,0,10,10,1,14,1", "row 2 has the class 14, but MOT17's are 1 to 13"),
        ("2,1,0,0,10,10,0.8,1,1", "row 2 has the flag 0.8"),
        ("2,-1,0,0,10,10,1,1,1", "row 2 has the id -1"),
    ],
)
def test_a_bad_true_row_is_refused(tmp_path, row, message):
    write_sequence(tmp_path, "street", [PERSON, row], FOUND, 3)
    with pytest.raises(ts.TruthsetError, match=f"gt.txt: {message}"):
        score(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "1 1  0.5 0 10 10 0.9\n",
        "1;1;0,5;0;10;10;0,9\r\n\r\n",
        "frame,id,bb_left,bb_top,bb_width,bb_height,conf\n1,1,0.5,0,10,10,0.9,\n",
        ",frame,track_id,x,y,w,h,score\n0,1.0,1.0,5e-1,0,10,10,0.9\n",
        "# My tracker\n1, 1, 0.5, 0, 10, 10, 0.9",
    ],
)
def test_files_as_people_write_them_read_as_the_clean_one(tmp_path, text):
    write_sequence(tmp_path, "street", [PERSON], ["1,1,0.5,0,10,10,0.9"], 1)
    case, path = read_mot(tmp_path / "truth"), tmp_path / "predictions" / "street.txt"
    clean = list(read_mot_predictions(path, case))
    path.write_text(text, "utf-16")
    assert list(read_mot_predictions(path, case)) == clean


def test_a_header_of_corners_is_refused(tmp_path):
    write_sequence(tmp_path, "street", [PERSON], ["frame,id,x1,y1,x2,y2", "1,1,0,0,10,10"], 1)
    with pytest.raises(ts.TruthsetError, match="row 1 names the columns"):
        score(tmp_path)


@pytest.mark.parametrize(
    "path", ["truth", "truth/street", "truth/street/gt", "truth/street/gt/gt.txt"]
)
def test_one_sequence_can_be_named_at_any_depth(tmp_path, path):
    write_sequence(tmp_path, "street", [PERSON], FOUND, 3)
    ((video, _),) = read_mot(tmp_path / path)
    assert (video.id, video.frame_count, video.frame_rate) == ("street", 3, 25)


def test_a_missing_file_is_refused_and_an_empty_one_found_nothing(tmp_path):
    write_sequence(tmp_path, "a", [PERSON], FOUND[:1], 1)
    write_sequence(tmp_path, "b", [PERSON], [], 1)
    with pytest.warns(ts.TruthsetWarning, match=r"b\.txt: it has no rows"):
        assert score(tmp_path).metrics["mota"] == 0.5
    (tmp_path / "predictions" / "b.txt").rename(tmp_path / "predictions" / "c.txt")
    with pytest.raises(ts.TruthsetError, match=r"no file for 1 sequence: 'b\.txt'"):
        score(tmp_path)
    done = truthset("evaluate", "tracking", "truth", "predictions", "--sequence", "a", cwd=tmp_path)
    assert "hota 1.0000" in done.stdout
    assert "left out 'c.txt'" in done.stderr
