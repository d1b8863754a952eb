"""An ordinary variant of a file gives the clean file's result, and an ambiguous one a message."""

import gzip
import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from specimens import ARCHIVED, FINCH, OWL, SPECIMENS, contents, save, table, tabs, zipped

import truthset as ts
from support import truthset
from truthset._io.files import read_string
from truthset._io.numbers import parse_numbers
from truthset._io.tables.table import read_table
from truthset._tasks.class_lists import read_classes
from truthset_schemas.cases import content_of
from truthset_schemas.models import predicted_content


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(title, files=None):
    save(SPECIMENS[title].files | (files or {}))
    return SPECIMENS[title].read()


def warnings_of(case, predictions):
    sides = content_of(case), predicted_content(predictions)
    return " ".join(one for side in sides for one in side.provenance.warnings)


def assert_same(title, files, warning=""):
    clean = contents(*read(title))
    found = read(title, files)
    assert contents(*found) == clean
    assert re.search(warning, warnings_of(*found)) if warning else not warnings_of(*found)


def decomposed(text):
    return unicodedata.normalize("NFD", text)


OF_ANY_TEXT = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "old mac line ends": lambda text: text.replace("\n", "\r"),
    "doubled line ends": lambda text: text.replace("\n", "\r\r\n"),
    "no last line end": str.rstrip,
    "blank last lines": lambda text: text + "\n \n\n",
    "separate accents": decomposed,
}


@pytest.mark.full
@pytest.mark.parametrize("title", SPECIMENS)
def test_any_text_file_may_have_any_encoding_and_line_end(title):
    clean = contents(*read(title))
    for name, text in SPECIMENS[title].files.items():
        for variant, change in OF_ANY_TEXT.items() if isinstance(text, str) else ():
            assert contents(*read(title, {name: change(text)})) == clean, (name, variant)


@pytest.mark.parametrize("text", ["", "a\n", "café", "€5", "ñu\n", "Größe", "a~{b~}", "BM“x”"])
def test_a_short_file_has_the_same_text_in_every_encoding(text, caplog):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"):
        Path("a.txt").write_bytes(text.encode(encoding))
        decoded, warnings = read_string(Path("a.txt"))
        assert decoded == text
        assert bool(warnings) == (encoding == "cp1252" and not text.isascii())
    assert not caplog.records


@pytest.mark.parametrize(
    ("declared", "encoding", "name"),
    [
        ("GBK", "gbk", "狗"),
        ("GBK", "utf-8", "猫"),
        ("windows-1251", "cp1251", "кошка"),
        ("UTF-16", "cp1252", "café"),
        ("UTF-16", "cp1252", "búhos"),
        ("unknown", "cp1252", "café"),
    ],
)
def test_xml_that_is_not_unicode_has_the_encoding_that_it_declares(declared, encoding, name):
    text = f'<?xml version="1.0" encoding="{declared}"?><name>{name}</name>'
    Path("a.xml").write_bytes(text.encode(encoding))
    assert read_string(Path("a.xml"))[0] == text


def test_truncated_utf16_is_refused():
    Path("a.txt").write_bytes("café\n".encode("utf-16")[:-1])
    with pytest.raises(ts.TruthsetError, match="cut short"):
        read_string(Path("a.txt"))


def written(rows, separator=",", number=str, quote=""):
    def cell(text):
        return quote + (number(text) if re.fullmatch(r"\d+\.\d+", text) else text) + quote

    return "".join(separator.join(map(cell, row)) + "\n" for row in rows)


def grouped(separator, mark):
    return lambda text: f"{float(text):,}".translate({44: separator, 46: mark})


def padded(rows, *above):
    return [[*one, *[""] * (len(rows[0]) - len(one))] for one in above] + rows


OF_A_TABLE = {
    "tabs": lambda rows: written(rows, "\t"),
    "bars": lambda rows: written(rows, "|"),
    "spaces after commas": lambda rows: written(rows, ", "),
    "quotes": lambda rows: written(rows, quote='"'),
    "decimal commas": lambda rows: written(rows, ";", grouped("", ",")),
    "quoted decimal commas": lambda rows: written(rows, ",", grouped("", ","), '"'),
    "1,234.5": lambda rows: written(rows, "\t", grouped(",", ".")),
    "1.234,5": lambda rows: written(rows, ";", grouped(".", ",")),
    "1 234,5": lambda rows: written(rows, ";", grouped("\u202f", ",")),
    "1'234.5": lambda rows: written(rows, ";", grouped("'", ".")),
    "exponents": lambda rows: written(rows, number=lambda text: f"{float(text):.6E}"),
    "capitals": lambda rows: written([[one.upper() for one in rows[0]], *rows[1:]]),
    "a title": lambda rows: written([["Survey of 2024"], [], *rows]),
    "a spreadsheet's title": lambda rows: written(padded(rows, ["Survey"], []), ";"),
    "sep=": lambda rows: "sep=;\n" + written(rows, ";"),
    "comments": lambda rows: f"# Exported today\n{written(rows)}# End\n",
    "empty rows": lambda rows: written(
        [*rows[:2], [], *padded(rows[2:] or rows, [])[: len(rows) - 1]]
    ),
    "an empty column": lambda rows: written([[*row, ""] for row in rows]),
}


@pytest.mark.parametrize("title", [title for title, one in SPECIMENS.items() if one.tables])
def test_any_table_may_be_saved_as_spreadsheets_do(title):
    clean = contents(*read(title))
    for name in SPECIMENS[title].tables:
        rows = [re.split("[,\t]", line) for line in SPECIMENS[title].files[name].splitlines()]
        for variant, change in OF_A_TABLE.items():
            assert contents(*read(title, {name: change(rows)})) == clean, (name, variant)


@pytest.mark.parametrize("title", SPECIMENS)
def test_files_may_be_named_as_on_macos(title):
    clean = contents(*read(title))
    for path in sorted(Path().rglob("*"), reverse=True):
        path.rename(path.with_name(decomposed(path.name)))
    assert contents(*SPECIMENS[title].read()) == clean


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("id;x\na;2.878,2\nb;1.500", [2878.2, 1500]),
        ("id;x\na;2,878.2\nb;1,500", [2878.2, 1500]),
        ("id;x\na;0,5\nb;1,500", [0.5, 1.5]),
        ("id;x\na;1,250\nb;1,500", [1.25, 1.5]),
        ("id\tx\ty\na\t1,250\t0,5\nb\t1,500\t1", [1.25, 1.5]),
        ("id\tx\ty\na\t1,250\t1,000.5\nb\t1,500\t1", [1250, 1500]),
        ("id;x;y\na;1.250;1.000,5\nb;1.500;1", [1250, 1500]),
        ("id;x;y\na;1.250;0,5\nb;0.5;1", [1.25, 0.5]),
        ("id,x\na,1.250\nb,1.500", [1.25, 1.5]),
        ("id;x\na;-inf\nb;1,5e+02", [-np.inf, 150]),
        ("id\tx\na\t1,250\nb\t1,500", None),
        ("id\tx\na\t1,250\nb\t0.5", None),
        ("id;x\na;1.250\nb;0,5", None),
        ("id;x;y\na;1.250;0,5\nb;2;1", None),
    ],
)
def test_other_cells_settle_what_a_lone_point_or_comma_is(text, numbers):
    save({"t.csv": text})
    found = read_table(Path("t.csv"))
    if numbers:
        assert found.numbers("x").tolist() == list(found["x"]) == numbers
        return
    with pytest.raises(ts.TruthsetError, match=r"'x' has '1[.,]250', which can be read as two"):
        found.numbers("x")
    found.others(["id"])
    assert "'x' is kept as text" in found.warnings[0]


@given(
    st.lists(st.decimals(-(10**7), 10**7, places=3), min_size=1, max_size=4),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
)
def test_numbers_with_decimals_are_read_rightly_or_refused(values, marks):
    cells = [f"{one:,}".translate({44: marks[0], 46: marks[1]}) for one in values]
    save({"t.tsv": tabs("id|x", *(f"a|{cell}" for cell in cells))})
    if all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in cells):
        with pytest.raises(ts.TruthsetError, match="two numbers"):
            read_table(Path("t.tsv")).numbers("x")
    else:
        assert read_table(Path("t.tsv")).numbers("x").tolist() == list(map(float, values))


@pytest.mark.parametrize(
    ("line", "numbers"),
    [
        ("0 0,5 0,25", [0, 0.5, 0.25]),
        ("0;0,5;0,25", [0, 0.5, 0.25]),
        ("0,0.5,0.25", [0, 0.5, 0.25]),
        ("0, 0.5, 0.25", [0, 0.5, 0.25]),
        ("0 0.5,0.25", [0, 0.5, 0.25]),
        ("0,9 2.878,2 3", [0.9, 2878.2, 3]),
        ("0.9 2,878.2 3", [0.9, 2878.2, 3]),
        ("0.9 2,878 3", [np.nan]),
        ("1_0", [np.nan]),
    ],
)
def test_a_row_of_numbers_is_split_where_they_end(line, numbers):
    np.testing.assert_array_equal(parse_numbers(line), numbers)


@pytest.mark.parametrize(
    ("title", "name", "old", "new", "words"),
    [
        ("dcase", "durations.tsv", "3600", "3,600", "'3,600', which can be read as two numbers"),
        ("dcase", "truth.tsv", "1204.5", "1,204", "row 3 has '1,204' for 'onset', which can be"),
        ("classification", "found.csv", ".", ",", "line 2 has 5 cells.*as with a decimal comma"),
        ("darknet", "set/obj.names", f"{FINCH}\n", f"{FINCH}\n\n", "an empty line among its names"),
        ("segmentation", "classes.txt", "0 ", "Birds\n0 ", "a class's number but 'Birds'"),
        ("coco", "found.json", "[\n {", "// Results\n[{", "JSON cannot have comments"),
        ("coco", "found.json", "}\n]", "},\n]", "the comma before it should go"),
        ("segmentation", "sites.csv", "id,", "mask,", "call it 'id'$"),
    ],
)
def test_an_ambiguous_or_faulty_file_is_refused_with_the_cause(title, name, old, new, words):
    with pytest.raises(ts.TruthsetError, match=words):
        read(title, {name: SPECIMENS[title].files[name].replace(old, new)})


def changed(title, name, old, new):
    assert old in SPECIMENS[title].files[name]
    return {name: SPECIMENS[title].files[name].replace(old, new)}


@pytest.mark.parametrize(
    ("title", "name", "old", "new"),
    [
        ("classification", "found.csv", "007", "7"),
        ("classification", "truth.csv", "id,", "Exported:,today,,\nAbout,,,Scale\nid,"),
        ("classification by number", "truth.csv", ",1\n", ",1E+00\n"),
        ("classification by number", "truth.csv", "1001,", "1001.0,"),
        ("class folders", "found.csv", "b.png", "B.PNG"),
        ("coco by name", "found.json", "café.png", "Café.PNG"),
        ("dcase", "found.tsv", "forêt.wav", "Forêt.WAV"),
        ("audacity", "set/forêt.txt", "\t", ";"),
        ("audacity", "set/forêt.txt", ".", ","),
        ("audacity", "found/forêt.txt", "\t", ","),
        ("audacity", "found/forêt.txt", "0.5\t", "Labels\n\n0.5\t"),
        ("yolo", "set/data.yaml", "names:", "Names:\xa0"),
        ("yolo", "set/labels/val/café.txt", "\n1", "\n\ufeff1"),
        ("yolo", "found/café.txt", ".", ","),
        ("yolo", "found/café.txt", " ", ";"),
        ("yolo poses", "set/data.yaml", "kpt_shape: [2, 3]\n", ""),
        ("darknet", "set/obj.names", f"{FINCH}\n{OWL}", f"# Birds\n0 {FINCH}\n1 {OWL}"),
        ("voc", "set/Annotations/b.xml", "object>", "Object>"),
        ("voc", "set/Annotations/b.xml", "<annotation>", '<annotation xmlns="urn:voc">'),
        ("voc", "set/Annotations/b.xml", "2.5", "2,5"),
        ("voc", f"found/{FINCH}.txt", " ", ","),
        ("voc", f"found/{FINCH}.txt", " ", ", "),
        ("voc", f"found/{FINCH}.txt", " 0.875 1 2.5 5 6", ";0,875;1;2,5;5;6"),
        ("scene graph boxes", "found.json", '"id": "1"', '"id": "001"'),
    ],
)
def test_an_ordinary_variant_is_read_as_the_clean_file(title, name, old, new):
    assert_same(title, changed(title, name, old, new))


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("coco by name", "found.json"),
        ("classification by number", "found.jsonl"),
        ("class folders", "found.csv"),
        ("dcase", "found.tsv"),
        ("audacity", "found/forêt.txt"),
    ],
)
def test_a_predicted_class_may_be_in_other_letter_case(title, name):
    assert_same(title, changed(title, name, "pinz", "PINZ"), f"'PINZón' were taken to be '{FINCH}'")


def test_classes_that_one_file_spells_in_two_ways_are_not_merged():
    one_of_two = changed("class folders", "found.csv", "b.png,pinz", "b.png,Pinz")
    with pytest.raises(ts.TruthsetError, match="the class 'Pinzón', which is not among"):
        read("class folders", one_of_two)
    for title, name in (("voc", "set/Annotations/b.xml"), ("dcase", "truth.tsv")):
        found = read(title, changed(title, name, OWL, "Pinzón"))
        assert f"'Pinzón', '{FINCH}' count as different classes" in warnings_of(*found)
    save({"truth.csv": table("id|label", "1|a", "2|A")})
    assert (
        "'a', 'A' count as"
        in content_of(ts.formats.read_classification("truth.csv")).provenance.warnings[0]
    )


@pytest.mark.parametrize(
    ("name", "text", "classes"),
    [
        ("c.txt", "id name\n1 cat\n5 dog\n", {1: "cat", 5: "dog"}),
        ("c.txt", "label\nbarcode\n", {0: "label", 1: "barcode"}),
        ("c.txt", "tench, Tinca tinca\nfox\n", {0: "tench, Tinca tinca", 1: "fox"}),
        ("c.csv", "Class name\ncat\ndog\n", {0: "cat", 1: "dog"}),
        ("c.csv", "new\nold\n", {0: "new", 1: "old"}),
        ("c.csv", "cat,dog\n", {0: "cat", 1: "dog"}),
        ("c.csv", ",name\n0,cat\n1,dog\n", {0: "cat", 1: "dog"}),
        ("c.csv", 'Pets;\nname;id;\n"cat; wild";1.0;\ndog;5.0;\n', {1: "cat; wild", 5: "dog"}),
        ("c.csv", "index,mid,display_name\n0,/m/1,cat\n1,/m/2,dog\n", {0: "cat", 1: "dog"}),
    ],
)
def test_a_list_of_classes_may_be_a_table(name, text, classes):
    save({name: text})
    assert read_classes(name) == classes


@pytest.mark.parametrize("name", ["classes.txt", "Labels.txt", "model.names"])
def test_a_list_of_classes_among_yolo_predictions_numbers_them(name):
    swapped = {
        one: re.sub("(?m)^[01]", lambda found: str(1 - int(found[0])), text)
        for one, text in SPECIMENS["yolo"].files.items()
        if one.startswith("found")
    }
    notes = {f"found/{name}": f"{OWL}\n{FINCH}\n", "found/README.txt": "Run 12\n"}
    assert_same("yolo", swapped | notes)


@pytest.mark.parametrize(
    ("title", "warning"), [("yolo", "classes.txt: it was not used"), ("voc", "")]
)
def test_a_list_of_other_classes_among_predictions_is_left_alone(title, warning):
    assert_same(title, {"found/classes.txt": "cat\ndog\n"}, warning)


def test_other_notes_among_yolo_predictions_are_left_out_but_a_faulty_file_is_not():
    assert_same("yolo", {"found/my birds.txt": f"{FINCH}\n"}, "left out 'my birds.txt'")
    with pytest.raises(ts.TruthsetError, match=r"b\.txt: line 1"):
        read("yolo", {"found/b.txt": f"{FINCH}\n"})


def test_an_image_may_be_called_as_a_list_of_classes_is():
    files = {name.replace("/b.", "/labels."): one for name, one in SPECIMENS["yolo"].files.items()}
    save(files)
    case, predictions = SPECIMENS["yolo"].read()
    assert [len(truth.objects) for _, truth in case] == [2, 1]
    assert [len(one.objects) for one in predicted_content(predictions).inferences] == [2, 1]


def random_rows(kind, seed):
    """Rows of equal length: a box with 4 points in it, or an outline of 6 points."""
    draw = np.random.default_rng(seed)
    for _ in range(12):
        size = draw.uniform(0.05, 0.8, 2)
        centre = draw.uniform(size / 2, 1 - size / 2)
        angles = np.sort(draw.uniform(0, 2 * np.pi, 6)) + draw.uniform(0, 6)
        outline = centre + size / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
        pose = [centre, size, *(centre + size * draw.uniform(-0.5, 0.5, (4, 2)))]
        yield " ".join(["0", *map("{:.4f}".format, np.ravel(pose if kind == "pose" else outline))])


@pytest.mark.parametrize("seed", range(10))
def test_poses_with_no_kpt_shape_are_not_taken_for_polygons(seed):
    def truth(kind, more=""):
        files = {"set/labels/val/b.txt": "\n".join(random_rows(kind, seed))}
        save(SPECIMENS["yolo poses"].files | files | {"set/data.yaml": f"names: [a]\n{more}"})
        return ts.formats.read_yolo("set")[0][1].objects[0]

    with pytest.raises(
        ts.TruthsetError, match=r"b\.txt.*`kpt_shape: \[4, 2\]`, or `task: segment`"
    ):
        truth("pose")
    assert len(truth("pose", "kpt_shape: [4, 2]").keypoints.points) == 4
    assert truth("pose", "task: segment").mask
    assert truth("polygon").mask


def test_a_pose_model_is_scored_by_its_boxes_where_the_truth_has_only_those():
    files = {"set/labels/val/b.txt": "0 0.5 0.5 0.5 0.5\n"}
    case, predictions = read("yolo poses", files)
    with pytest.warns(ts.TruthsetWarning, match="taken as poses of 2 points"):
        assert ts.evaluate(predictions, case, ts.evaluators.DetectionEvaluator()).score > 0.999


def edited_json(title, name, edit):
    data = json.loads(SPECIMENS[title].files[name])
    edit(data)
    return {name: json.dumps(data)}


def test_a_scene_graph_box_is_read_in_its_bbox_mode():
    def in_mode(mode):
        box = {"bbox": [1, 2, 4, 4.5], "bbox_mode": mode}
        return edited_json(
            "scene graph boxes",
            "truth.json",
            lambda one: one["data"][0]["annotations"][0].update(box),
        )

    assert_same("scene graph boxes", in_mode(1))
    with pytest.raises(ts.TruthsetError, match="bbox_mode is 2, but should be 0 or 1"):
        read("scene graph boxes", in_mode(2))


def test_a_test_image_whose_relations_are_no_list_is_not_dropped():
    def edit(data):
        data["data"].append(data["data"][0] | {"image_id": "2", "relations": "[[0, 1, 1]]"})
        data["test_image_ids"].append("2")

    with pytest.raises(ts.TruthsetError, match=r"data\[1\]\.relations is .*a list of triplets"):
        read("scene graph boxes", edited_json("scene graph boxes", "truth.json", edit))


def test_scene_graphs_that_cannot_match_are_not_just_scored_0():
    shares = {"bboxes": [[0.1, 0.2, 0.5, 0.8], [0, 0, 1, 1]]}
    files = edited_json(
        "scene graph boxes", "found.json", lambda one: one["images"][0].update(shares)
    )
    assert "may be shares of the image's size" in warnings_of(*read("scene graph boxes", files))

    files = changed("scene graph masks", "truth.json", '"id": 2', '"id": 9')
    found = warnings_of(*read("scene graph masks", files))
    assert re.search(r"no pixel of 1 segment.*image '1'\.segments_info\[0\]", found)

    case = read("scene graph boxes")[0]
    own = ts.TestCase("own", list(case), labels=["près de", "on"])
    with pytest.raises(ts.TruthsetError, match=r"number the classes, and 'own' has .* no numbers"):
        ts.formats.read_scene_graph_predictions("found.json", own)


def test_an_archive_may_be_made_on_windows_or_macos():
    assert_same(
        "scene graph masks", {"found.zip": zipped({f"run\\{k}": v for k, v in ARCHIVED.items()})}
    )
    stand_in = (
        "cafe__.tiff"  # As long as the name in UTF-8, which is then written without its flag.
    )
    data = zipped({"triplets.json": ARCHIVED["triplets.json"], stand_in: ARCHIVED["café.tiff"]})
    data = data.replace(stand_in.encode(), decomposed("café.tiff").encode())
    assert_same("scene graph masks", {"found.zip": data})


@pytest.mark.parametrize(
    ("title", "arguments", "words"),
    [
        (
            "coco",
            "detection truth.json found.json --max-detections 0",
            "--max-detections cannot be",
        ),
        (
            "dcase",
            "sound-events truth.tsv found.tsv --set window_hop=1",
            "--set window_hop cannot be 1: it needs",
        ),
        (
            "scene graph masks",
            "scene-graph truth.json found.zip --gt-masks masks --workers -1",
            "--workers cannot",
        ),
    ],
)
def test_the_command_line_names_its_flags(title, arguments, words):
    save(SPECIMENS[title].files)
    done = truthset("evaluate", *arguments.split())
    assert (done.returncode, done.stderr.splitlines()[-1][7:][: len(words)]) == (2, words)
