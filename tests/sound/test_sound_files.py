import csv
import warnings
from pathlib import Path

import pytest

import truthset as ts
from calls import annotation, prediction, score
from support import truthset, truthset_json
from truthset.formats import (
    read_sound_event_predictions,
    read_sound_events,
    write_aoef,
    write_raven_errors,
)
from truthset.sound import SoundEventEvaluator

RAVEN = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t"
    "Low Freq (Hz)\tHigh Freq (Hz)\tSpecies\tNotes\n"
)
CALLS = RAVEN + (
    '1\tSpectrogram 1\t1\t0.5\t1.5\t2000.5\t4000\tEATO\t"far\n'
    "2\tSpectrogram 1\t1\t4\t5\t100\t900\tWOTH\n"
)
EVENTS = [((0.5, 2000.5, 1.5, 4000), "EATO"), ((4, 100, 5, 900), "WOTH")]
BIRDNET = "Start (s),End (s),Scientific name,Common name,Confidence\n"
DCASE = "filename\tonset\toffset\tevent_label\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files, encoding="utf-8"):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode(encoding))


def events_of(side):
    return [(one.sound_event.geometry.coordinates, one.label) for one in side.sound_events]


def scored(truth, found, **options):
    case = read_sound_events(truth, **options)
    predictions = read_sound_event_predictions(found, case, label_map=options.get("label_map"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ts.evaluate(predictions, case, SoundEventEvaluator())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CALLS, "utf-8"),
        (CALLS.replace("\n", "\r\n"), "utf-8-sig"),
        (CALLS.replace(".", ",").replace("\n", "\t\t\r"), "utf-16"),
        (
            "Survey 3\n\n" + CALLS.replace('"', "").replace(".", ",").replace("\t", ";") + ";;;\n",
            "cp1252",
        ),
        (CALLS.replace("\tWOTH", "\tWOTH\n2\tWaveform 1\t1\t4\t5\t0\t9999\tWOTH"), "utf-8"),
        (CALLS.replace("Species\tNotes", "Bird\tDelta Time (s)"), "utf-8"),
        ("0,5\t1,5\tEATO\n\\\t2000,5\t4000\n4\t5\tWOTH\n\\\t100\t900", "utf-8"),
    ],
)
def test_a_table_as_people_save_it_has_the_same_events(text, encoding):
    write({"dawn.Table.1.selections.txt": text}, encoding)
    ((clip, truth),) = read_sound_events("dawn.Table.1.selections.txt")
    assert (clip.id, events_of(truth)) == ("dawn", EVENTS)


@pytest.mark.full
def test_raven_and_birdnet_are_scored_by_species_and_site_in_one_command():
    write(
        {
            "truth/a.Table.1.selections.txt": CALLS,
            "truth/b.Table.1.selections.txt": CALLS,
            "truth/quiet.Table.1.selections.txt": RAVEN,
            "birdnet/a.BirdNET.results.csv": BIRDNET
            + "0,3,Pipilo e,Towhee,0.9\n3,6,Pipilo e,Towhee,0.4\n",
            "birdnet/quiet.BirdNET.selection.table.txt": RAVEN.replace(
                "Species\tNotes", "Common Name\tSpecies Code\tConfidence"
            )
            + "1\tSpectrogram 1\t1\t0\t3\t0\t15000\tnocall\tnocall\t1.0\n",
            "birdnet/BirdNET_analysis_params.csv": "File splitting duration,Segment "
            "length\n600,3\n",
            "codes.csv": "code,name\nEATO,Towhee\nWOTH,Thrush\n",
            "sites.csv": "file;site\na.WAV;north\nb.WAV;south\nquiet.WAV;south\nother.WAV;east\n",
        }
    )
    options = "--label-map", "codes.csv", "--metadata", "sites.csv", "--by", "site", "--store", "s"
    outputs = "--write-aoef", "out.json", "--write-errors", "errors"
    report = truthset_json("evaluate", "sound-events", "truth", "birdnet", *options, *outputs)
    assert [(one["value"], one["metrics"]["misses"]) for one in report["slices"]] == [
        ("north", 0),
        ("south", 2),
    ]
    assert report["labels"]["Towhee"]["window_precision"] == 0.5
    assert (report["metrics"]["window_recall"], report["configuration"]["window"]) == (0.25, 3)
    assert report["warnings"] == [
        "birdnet: it has nothing for 1 clip, whose events count as missed: 'b'"
    ]
    assert (
        truthset_json("show", "birdnet", "--by", "site", "--store", "s")["slices"]
        == report["slices"]
    )
    again = truthset_json(
        "evaluate", "sound-events", "out.json", "out.json", "--no-store", "--by", "site"
    )
    assert again["slices"] == report["slices"]
    errors = read_sound_events("errors", label_column="Error")
    assert [[one.label for one in truth.sound_events] for _, truth in errors][:2] == [
        ["wrong class"],
        ["miss", "miss"],
    ]
    assert "north" in truthset("show", "birdnet", "--by", "site", "--store", "s").stdout


def test_times_that_run_on_through_files_are_those_of_each_file():
    header = "Selection\tBegin Time (s)\tEnd Time (s)\tBegin Path\tFile Offset (s)\tSpecies\n"
    write(
        {
            "all.txt": header + "1\t1\t2\tC:\\n\\1.wav\t1\ta\n2\t61.5\t62\tC:\\s\\1.wav\t1.5\ta\n",
            "found/s/1.txt": "1.5\t2\tb c, a\t0.7\n",
            "found/n/1.txt": "",
        }
    )
    assert [(one.sample_id, one.score) for one in scored("all.txt", "found")] == [
        ("C:/n/1.wav", 0),
        ("C:/s/1.wav", 0.7),
    ]


def test_silent_files_count_and_other_classes_can_be_left_out():
    write(
        {
            "truth.tsv": DCASE + "1.wav\t1\t2\tdog\n2.wav\n3.wav\t\t\t\n",
            "found.tsv": "1.wav\t1\t2\tdog\n2.wav\t1\t2\tdog\n2.wav\t1\t2\tcat\n",
            "none.tsv": DCASE,
            "lengths.tsv": "filename\tduration\n1.wav\t10\n1.wav\t10\n2.wav\t10\n3.wav\t3580\n",
        }
    )
    everything = scored("truth.tsv", "found.tsv", durations="lengths.tsv")
    assert (len(everything), everything.metrics["false_alarms"]) == (3, 2)
    assert everything.metrics["psds"] == pytest.approx(0.99)
    assert "'cat'" in everything.warnings[0]
    assert scored("truth.tsv", "found.tsv", classes=["dog"]).metrics["false_alarms"] == 1
    write({"cats.tsv": "1.wav\t1\t2\tcat\n"})
    unfound = scored("truth.tsv", "cats.tsv", classes=["dog"])
    assert (unfound.metrics["recall"], "left out: 'cat'" in unfound.warnings[0]) == (0, True)
    assert scored("truth.tsv", "none.tsv").metrics["misses"] == 1


def test_a_table_meets_the_clips_of_an_aoef_file():
    recording = ts.sound.Recording("audio/1.wav", duration=30)
    pairs = [
        (
            ts.sound.Clip(recording, start_time=start, end_time=start + 10),
            annotation(((start + 1, start + 2), "a")),
        )
        for start in (0, 10)
    ]
    write_aoef(
        ts.sound.EvaluationSet("set", pairs, tags=[ts.sound.Tag("dwc:scientificName", "a")]),
        "set.json",
    )
    write({"1.csv": "start,end,label\n11,12,a\n25,26,a\n"})
    evaluation = scored("set.json", "1.csv")
    assert [one.score for one in evaluation] == [0, 1]
    assert "1.csv: row 3 lies outside" in evaluation.warnings[0]


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (
            DCASE + "1.wav\t1\t2\tdog\n9.wav\t1\t2\tdog\n",
            "row 3: it has predictions for the recording '9.wav'",
        ),
        (DCASE + "\n1.wav\t2\t1\tdog\n", "row 3 has its end, 1, before its start, 2"),
        (DCASE + "1.wav\t1\t2\tHund\n", "row 2 has the label 'Hund'.*nothing in common"),
        (DCASE + "1.wav\t1\t\tdog\n", "row 2 needs both"),
        (DCASE + "1.wav\t0:01\t2\tdog\n", "row 2 has '0:01' for 'onset'"),
        ("file,start,end,label\n1.wav,1,5,2,5,dog\n", "row 2 has more cells"),
        ("file,start,end,label,score\n1.wav,1,2,dog,87\n", "row 2 has the confidence 87"),
        (
            "file,start,end,label,score\n1.wav,1,2,dog,1\n1.wav,1,2,dog\n",
            "row 3 has the confidence nan",
        ),
        ("id,label\n1,dog\n", "not a table of sound events"),
        ('{"version": "1.1.0", "data": {"collection_type": "dataset"}}', "predictions are in"),
    ],
)
def test_bad_predictions_are_refused_with_their_place(found, message):
    write({"truth.tsv": DCASE + "1.wav\t1\t2\tdog\n", "found.tsv": found})
    with pytest.raises(ts.TruthsetError, match=f"found.tsv: .*{message}"):
        scored("truth.tsv", "found.tsv")


def test_labels_stay_text_in_the_table_of_errors():
    names = ["=1+1", "@x\ty", "-2"]
    evaluation = score(
        (
            annotation(((1, 2), names[:1]), ((3, 4), names[1:2])),
            prediction(((1, 2), {"-2": 0.5}), ((3, 4), {names[1]: 1}), ((7, 8), {names[1]: 1})),
        ),
        classes=names,
    )
    write_raven_errors(evaluation, "errors.txt")
    with open("errors.txt", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert [(row["Error"], row["Annotated"], row["Predicted"]) for row in rows] == [
        ("wrong class", "'=1+1", "'-2"),
        ("false alarm", "", "'@x y"),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"t/a.txt": CALLS.replace("Notes", "Confidence")},
        {"t/a.txt": CALLS + "2\tSpectrogram 1\t2\t4\t5\t100\t900\tWOTH\n"},
        {"t/a.txt": CALLS.replace('"far', "").replace("\n2", f"\n# Dusk\n{RAVEN}2")},
        {
            "t/a.txt": CALLS.replace('"far', "")
            .replace("\n2", "\n \t\n2")
            .replace("\t4\t", "\t 4 \t")
        },
        {"t/a.txt": CALLS, "t/BirdNET_SelectionTable.list.txt": "/audio/a.wav\n"},
        {
            "t/a.Table.1.selections.txt": CALLS.partition("\n2")[0],
            "t/more.txt": "Begin Path\tbegin\tend\tlow\thigh\tSpecies\n"
            "C:\\a.wav\t4\t5\t100\t900\tWOTH",
        },
        {
            "t/all.txt": "File\tbegin\tend\tlow\thigh\tSpecies\tFile Offset (s)\n"
            "a\t60.5\t61.5\t2000.5\t4000\tEATO\t0.5\na\t64\t65\t100\t900\tWOTH\t4\n"
        },
    ],
)
def test_one_recording_has_each_of_its_events_once(files):
    write(files)
    assert [events_of(truth) for _, truth in read_sound_events("t")] == [EVENTS]


@pytest.mark.parametrize("names", [("run.results/a", "run.results/b"), ("site_0.1", "site_0.2")])
def test_recordings_with_misleading_names_stay_apart(names):
    write({f"{side}/{name}.txt": CALLS for side in "tp" for name in names})
    evaluation = scored("t", "p")
    assert (len(evaluation), evaluation.metrics["pairs"], list(evaluation.warnings)) == (2, 4, [])


def test_a_table_in_another_folder_is_of_another_recording():
    write({"t/north/1.txt": CALLS, "t/all.tsv": DCASE + "south/1.wav\t1\t2\tdog\n"})
    assert len(read_sound_events("t")) == 2


def test_a_last_line_that_is_no_recording_is_warned_of():
    write({"t.tsv": DCASE + "1.wav\t1\t2\tdog\n2.wav\nTotal\n", "p.tsv": DCASE})
    assert "row 4 was taken as a silent recording" in scored("t.tsv", "p.tsv").warnings[0]


def test_a_constant_band_with_a_name_and_a_confidence_is_birdnets():
    header = (
        "Begin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tCommon Name\tConfidence\n"
    )
    write(
        {"t/a.txt": CALLS, "p/a.txt": header + "0\t3\t0\t15000\tEATO\t1\n3\t6\t0\t15000\tWOTH\t1"}
    )
    assert events_of(scored("t", "p")[0].inference) == [((0, 3), "EATO"), ((3, 6), "WOTH")]


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"p/a.txt": RAVEN}, None),
        ({"p/b.txt": CALLS}, "b.txt: 'b' was taken to be 'a'"),
        ({"p/a.txt": CALLS, "t/a.Table.2.selections.txt": CALLS}, "row 2 repeats an event of"),
        ({"p/a.txt": CALLS, "d.csv": "file,duration\na,1\n"}, "row 3 starts after its recording's"),
    ],
)
def test_likely_mistakes_are_warned_of(files, warning):
    write({"t/a.txt": CALLS, "d.csv": "file,duration\na,60\n"} | files)
    found = scored("t", "p", durations="d.csv").warnings
    assert [warning in one for one in found] == ([True] if warning else [])


@pytest.mark.parametrize("number", ["1_0", "inf", "1e999", "1-2"])
def test_what_only_python_takes_for_a_number_is_refused(number):
    write({"t.tsv": f"{DCASE}1.wav\t1\t2\tdog\n\n1.wav\t1\t{number}\tdog\n"})
    with pytest.raises(ts.TruthsetError, match=f"row 4 has '{number}' for 'offset'"):
        read_sound_events("t.tsv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--metadata", "m.csv"], "among the files that are read"),
        (["--operating-point", "m.csv"], "among the files that are read"),
        (["--task", "clip_classification"], "scores whole clips"),
    ],
)
def test_a_table_of_errors_that_cannot_be_is_refused_first(options, message):
    write({"a.txt": CALLS, "m.csv": "file,site\na,wood\n"})
    arguments = "evaluate", "sound-events", "a.txt", "a.txt", "--write-errors", "m.csv"
    assert message in truthset(*arguments, *options, "--no-store").stderr
    assert Path("m.csv").read_text() == "file,site\na,wood\n"
