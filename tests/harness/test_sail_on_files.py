"""SAIL-ON's files as people save them, and as nobody should."""

import contextlib
import csv
import gzip
import io
import json
import random
import unicodedata
import warnings

import pytest
from blind_support import (
    COLUMNS,
    IDS,
    LABELS,
    METADATA,
    TEST,
    TEXTS,
    TRUTH,
    Agent,
    answer,
    read_rows,
    write_folder,
    write_rows,
)

import truthset as ts
from truthset.formats import read_sail_on, read_sail_on_predictions
from truthset.harness import LocalHarness
from truthset.harness._feedback import edit_distance
from truthset_schemas.cases import content_of

KINDS = "detection", "classification", "characterization", "transcription"
RESULTS = {kind: [[one, *answer(kind, row)] for row, one in enumerate(IDS)] for kind in KINDS}


def text_of(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


def with_commas(rows):
    return [
        [str(one).replace(".", ",") if type(one) is float else one for one in row] for row in rows
    ]


def padded(rows):
    return [[*row, *[""] * (9 - len(row))] for row in rows]


# Each takes rows and the quote that the file has at first, and gives text or bytes.
VARIANTS = {
    "windows": lambda rows, q: text_of(rows, quotechar=q, lineterminator="\r\n").encode(
        "utf-8-sig"
    ),
    "doubled line ends": lambda rows, q: text_of(rows, quotechar=q, lineterminator="\r\r\n"),
    "old mac": lambda rows, q: text_of(rows, quotechar=q, lineterminator="\r"),
    "no last line end": lambda rows, q: text_of(rows, quotechar=q).rstrip(),
    "unicode text": lambda rows, q: text_of(rows, delimiter="\t").encode("utf-16"),
    "ansi": lambda rows, q: text_of(rows, quotechar=q).encode("cp1252"),
    "gzip": lambda rows, q: gzip.compress(text_of(rows, quotechar=q).encode()),
    "decomposed": lambda rows, q: unicodedata.normalize("NFD", text_of(rows, quotechar=q)),
    "spreadsheet": lambda rows, q: text_of(padded([["Run 7"], [], *rows[:4], [], *rows[4:], []])),
    "european": lambda rows, q: "sep=;\n" + text_of(with_commas(rows), delimiter=";"),
    "quoted commas": lambda rows, q: text_of(with_commas(rows)),
    "all quoted": lambda rows, q: text_of(rows, quoting=csv.QUOTE_ALL),
    "text quoted": lambda rows, q: text_of(rows, quoting=csv.QUOTE_NONNUMERIC),
    "comment": lambda rows, q: "# saved by hand, at 9\n" + text_of(rows, quotechar=q),
    "spaces": lambda rows, q: text_of(rows, quotechar=q).replace(",0", ",  0").replace(",1", ", 1"),
    "floats": lambda rows, q: text_of(
        [[float(one) if type(one) is int else one for one in row] for row in rows], quotechar=q
    ),
}


@pytest.fixture
def folder(tmp_path):
    folder = write_folder(tmp_path) / "OND" / "notes"
    for kind, rows in RESULTS.items():
        write_rows(folder / f"session.{TEST}_{kind}.csv", rows)
    return folder


def save(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def read(folder):
    case = read_sail_on(folder / f"{TEST}_single_df.csv")
    return list(case), list(read_sail_on_predictions(folder, case))


def test_the_clean_files_are_read(folder):
    pairs, inferences = read(folder)
    assert [(s.id, t.label, t.text) for s, t in pairs] == list(zip(IDS, LABELS, TEXTS, strict=True))
    sample, truth = pairs[8]
    assert (sample.round, sample.novelty, truth.world_changed) == (1, False, True)
    assert (truth.unknown_column, truth.metadata) == (5, {"loud": 2})
    assert (inferences[10].detection, inferences[10].classification[2]) == (0.9, 0.6)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_result(folder, variant):
    clean = read(folder)
    save(folder / f"{TEST}_single_df.csv", VARIANTS[variant](TRUTH, "|"))
    for kind, rows in RESULTS.items():
        save(folder / f"session.{TEST}_{kind}.csv", VARIANTS[variant](rows, '"'))
    assert read(folder) == clean


def test_headers_truth_values_and_letter_case_change_nothing(folder):
    clean = read(folder)
    flagged = [[*row[:2], str(bool(row[2])).upper(), *row[3:]] for row in TRUTH[1:]]
    write_rows(folder / f"{TEST}_single_df.csv", [range(6), *flagged], quotechar="|")
    headers = [["id", "p"], ["", *range(5)], range(5), ["File Name", "text"]]
    for (kind, rows), header in zip(RESULTS.items(), headers, strict=True):
        windows = [[row[0].replace("/", "\\").upper(), *row[1:]] for row in rows]
        write_rows(folder / f"session.{TEST}_{kind}.csv", [header, *windows])
    (folder / f"{TEST}_metadata.json").unlink()
    shouted = {key.upper(): str(value) for key, value in METADATA.items()}
    save(folder / f"{TEST}_METADATA.JSON", json.dumps(shouted).encode("utf-16"))
    assert read(folder) == clean


def test_quotes_in_a_text_stay_text(folder):
    texts = ['" Go', 'home "', '"Now" he said', "a , b", *TEXTS[4:]]
    for given in (texts, [text.replace(",", "") for text in texts]):
        rows = [[row[0], text, *row[2:]] for row, text in zip(TRUTH[1:], given, strict=True)]
        write_rows(folder / f"{TEST}_single_df.csv", [TRUTH[0], *rows], quotechar="|")
        assert [truth.text for _, truth in read(folder)[0]] == given


def test_a_quote_that_swallows_rows_is_warned_of(folder):
    path = folder / f"{TEST}_single_df.csv"
    save(path, "id,text,novel,detection,class\na,|oops,0,0,1\nb,|fine|,1,1,2\n")
    assert "row 2: a cell runs over" in content_of(read_sail_on(path)).provenance.warnings[0]


def test_a_missing_header_loses_no_sample(folder):
    write_rows(folder / f"{TEST}_single_df.csv", TRUTH[1:], quotechar="|")
    case = read_sail_on(folder / f"{TEST}_single_df.csv")
    found = read_sail_on_predictions({"detection": folder / f"session.{TEST}_detection.csv"}, case)
    with pytest.warns(ts.TruthsetWarning, match="no header"):
        ts.evaluate(found, case, ts.evaluators.NoveltyEvaluator())
    assert case.sample_ids == IDS


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("_single_df.csv", text_of(TRUTH[:1]), "no rows"),
        ("_single_df.csv", text_of([*TRUTH, TRUTH[3]]), "1 id more than once"),
        ("_single_df.csv", text_of([TRUTH[0], ["a", "", "?", "?", "?"], *TRUTH[1:]]), "row 2"),
        ("_single_df.csv", text_of([*TRUTH, ["a", "t", 2, 1, 1]]), "row 18: novel, in column 2"),
        ("_single_df.csv", text_of([*TRUTH, ["a", "t", 0, 0, 1, 1, 1]]), "row 18: it has 7 cells"),
        ("_single_df.csv", text_of([*TRUTH, ["", "t", 1, 1, 1]]), "row 18: the id"),
        ("_metadata.json", '{"round_size": 0}', "round_size cannot be 0"),
        ("_metadata.json", "[]", "a JSON object"),
        ("_detection.csv", text_of(RESULTS["detection"]), "several runs"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(folder, name, content, words):
    save(folder / f"{TEST}{name}", content)
    with pytest.raises(ts.TruthsetError, match=words):
        read(folder)


def test_the_ground_truth_may_lie_apart_in_another_order_and_layout(tmp_path):
    data = write_folder(tmp_path / "data")
    expected = Agent(LocalHarness(data), tmp_path).play().finish()
    write_rows(data / "OND" / "notes" / f"{TEST}_single_df.csv", [row[:1] for row in TRUTH])
    moved = [[row[0], row[4], row[2]] for row in [TRUTH[0], *TRUTH[:0:-1]]]
    write_rows(tmp_path / "truth" / f"{TEST}_single_df.csv", moved)
    save(config := tmp_path / "map.json", '{"clip_id": 0, "classification": 1, "novel": 2}')
    harness = LocalHarness(data, tmp_path / "truth", config, tmp_path / "results")
    assert Agent(harness, tmp_path).play().finish() == expected


def test_sail_on_clients_blank_arguments_are_taken_and_its_order_is_refused(tmp_path, monkeypatch):
    data = write_folder(tmp_path / "data")
    truth = data / "OND" / "notes"
    monkeypatch.chdir(tmp_path)
    LocalHarness(data_dir=data, result_dir="", gt_dir="", gt_config="")
    with pytest.raises(ts.TruthsetError, match="not sail-on-client's"):
        LocalHarness(data, "results", truth, truth / "notes.json")
    with pytest.raises(ts.TruthsetError, match="not a folder"):
        LocalHarness("absent", result_dir="results")
    assert list(tmp_path.iterdir()) == [data]


def test_two_types_that_give_the_true_class_share_a_budget(tmp_path):
    folder = tmp_path / "OND" / "activity_recognition"
    rows = [[one, 1, 1, 5, 0, 0] for one in "vw"]
    write_rows(folder / "t_single_df.csv", [list("abcdef"), *rows])
    save(folder / "t_metadata.json", '{"known_classes": 1, "feedback_max_ids": 1}')
    harness = LocalHarness(tmp_path)
    session = harness.session_request(["t"], "OND", folder.name, "agent")
    agent = Agent(harness, tmp_path, test="t", session=session)
    agent.send(0, detection=[[one, 1] for one in agent.fetch(0)])
    assert agent.feedback("classification") == [["v", "1"]]
    assert agent.feedback("labels") == [["v", "5"]]
    with pytest.raises(ts.TruthsetError, match="no classification feedback left"):
        agent.feedback("labels", ["w"])


def test_a_published_domain_needs_no_map_and_keeps_its_feedback(tmp_path):
    folder, nearest = tmp_path / "OND" / "activity_recognition", ["7", "8", "9", "10", "11"]
    write_rows(folder / "t_single_df.csv", [list("abcdefghijk"), ["v", 1, 1, 5, 0, 0, *nearest]])
    save(folder / "t_metadata.json", '{"known_classes": 1, "feedback_max_ids": 1}')
    harness = LocalHarness(tmp_path)
    session = harness.session_request(["t"], "OND", folder.name, "agent")
    agent = Agent(harness, tmp_path, test="t", session=session)
    agent.fetch(0)
    agent.send(0, detection=[["v", 1, 0.5]], classification=[["v", 0, 1]])
    assert agent.feedback("classification") == [["v", *nearest]]
    assert read_rows(harness.get_feedback_request([], "labels", "t", 0, session)) == [["v", "5"]]
    folder.rename(folder.with_name("new"))
    with pytest.raises(ts.TruthsetError, match=r"map them in new\.json"):
        read_sail_on(folder.with_name("new") / "t_single_df.csv")


def test_the_edit_distance_is_levenshteins():
    def plain(first, second):
        costs = list(range(len(second) + 1))
        for row, letter in enumerate(first, 1):
            above, costs = costs, [row]
            for at, other in enumerate(second):
                costs.append(min(above[at] + (letter != other), above[at + 1] + 1, costs[-1] + 1))
        return costs[-1]

    chance = random.Random(0)
    for _ in range(300):
        pair = ["".join(chance.choices("ab é", k=chance.randrange(9))) for _ in range(2)]
        assert edit_distance(*pair) == plain(*pair)


PIECES = [*b',;\t|"\n\r\0 .-e\xff\xc3{}[]:']
WORDS = [
    b"nan",
    b"1e999",
    b"9" * 400,
    b"-1",
    b"null",
    b"true",
    b"\xef\xbb\xbf",
    b"# ",
    b'"\\ud800"',
]


def mutated(content, chance):
    data = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.randrange(len(data) + 1)
        piece = chance.choice([b"", bytes([chance.choice(PIECES)]), chance.choice(WORDS)])
        data[at : at + chance.choice([0, 1, 1, 30, 9999])] = piece
    return bytes(data)


def test_fuzzed_files_fail_only_with_a_truthset_error(folder):
    chance, turns, scored = random.Random(0), 500, 0
    paths = [folder / "notes.json", *sorted(folder.glob(f"*{TEST}_*"))]
    assert json.loads(paths[0].read_text()) == COLUMNS
    for _ in range(turns):
        clean = (path := chance.choice(paths)).read_bytes()
        path.write_bytes(mutated(clean, chance))
        with contextlib.suppress(ts.TruthsetError), warnings.catch_warnings():
            warnings.simplefilter("ignore", ts.TruthsetWarning)
            case = read_sail_on(folder / f"{TEST}_single_df.csv")
            ts.evaluate(
                read_sail_on_predictions(folder, case), case, ts.evaluators.NoveltyEvaluator()
            )
            scored += 1
        path.write_bytes(clean)
    assert turns / 20 < scored < turns * 0.9
