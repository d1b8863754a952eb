import codecs
import random
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from trials import classified, of_task, with_losses

import truthset as ts
from support import python, truthset, truthset_json
from truthset.analysis import Gate, check, read_gates

NIGHT = np.arange(100) >= 50
RIGHT = np.arange(100) % np.where(NIGHT, 5, 10) > 0  # 0.9 by day and 0.8 by night.
FILE = """# Für die Freigabe
[[gate]]
metric = "accuracy"
min = 0.85

[[gate]]
name = "größer bei Nacht"
where = '''
night'''
max_regression = 0
mode = "lenient"
"""
GATES = [
    Gate("accuracy", min=0.85),
    Gate(name="größer bei Nacht", where="night", max_regression=0, mode="lenient"),
]


@pytest.fixture(scope="module")
def model():
    return classified(RIGHT, night=NIGHT)


@pytest.mark.parametrize(
    ("gate", "passed"),
    [
        (Gate(min=0.85), [True]),
        (Gate(min=0.851), [False]),
        (Gate(min=0.5, max=0.84), [False]),
        (Gate(min=0.85, where="night"), [False]),
        (Gate(min=0.85, by="night"), [True, False]),
        (Gate("recall", min=0.85, label="cat"), [False]),
        (Gate(min=0.85, label="dog", case="trial"), [True]),
        (Gate(min=0.5, where="night", min_samples=51), [False]),
        (Gate(min=0.84, mode="strict"), [False]),
        (Gate(min=0.7, mode="strict"), [True]),
        (Gate(min=0.88, mode="lenient"), [True]),
        (Gate(min=0.95, mode="lenient"), [False]),
        (Gate(max=0.88, mode="strict"), [False]),
        (Gate(max=0.82, mode="lenient"), [True]),
    ],
)
def test_floors_and_ceilings(model, gate, passed):
    verdict = check(model, gate)
    assert [one.passed for one in verdict.outcomes] == passed
    assert bool(verdict) == verdict.passed == all(passed)


@pytest.mark.parametrize("limit", [{"min": -1}, {"max": 9}, {"max_regression": 9}])
@pytest.mark.parametrize("mode", ["value", "lenient"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "id < 0"}, "the slice has 0 samples"),
        ({"where": "id < 0", "by": "site"}, "the slice has 0 samples"),
        ({"where": "id < 0", "metric": "false_positives"}, "the slice has 0 samples"),
        ({"metric": "mAP"}, "no metric 'mAP'"),
        ({"label": "cow"}, "no class 'cow'"),
        ({"case": "other"}, "no test case 'other'"),
        ({"metric": "map_small", "where": "len(ground_truth.objects) = 0"}, "undefined"),
    ],
)
@pytest.mark.filterwarnings("ignore:no gate has a max_regression")
def test_what_cannot_be_measured_never_passes(detectors, options, message, mode, limit):
    (outcome,) = check(
        detectors[0], Gate(**options, **limit, mode=mode), baseline=detectors[1]
    ).failures
    assert message in outcome.message


@pytest.fixture(scope="module")
def detectors():
    return of_task("detection", 0), of_task("detection", 1)


def test_a_regression_is_measured_from_the_baseline_on_the_slice(model):
    baseline = classified(np.arange(100) % 10 > 0)  # It lacks the field.

    def passes(**options):
        return check(model, Gate(**options), baseline=baseline).passed

    assert passes(max_regression=0, where="NOT night")
    assert not passes(max_regression=0.09, where="night")
    assert passes(max_regression=0.1, where="night")  # Although 0.8 - 0.9 < -0.1 in floats.
    assert not passes(max_regression=0.06, mode="strict")
    assert passes(max_regression=0.03, mode="lenient")
    assert not passes(max_regression=0, mode="lenient")


def test_a_rise_in_a_loss_is_a_regression():
    low, high = with_losses([1, 2, 3]), with_losses([2, 3, 4])
    assert check(low, Gate(max_regression=0), baseline=high)
    assert not check(high, Gate(max_regression=0.9), baseline=low)
    assert check(high, Gate(max_regression=0, lower_is_better=False), baseline=low)


def test_a_check_that_could_not_fail_is_refused_or_warned_of(model):
    for gates, message in [([], "one Gate or more"), (Gate(max_regression=0), "needs a baseline")]:
        with pytest.raises(ts.TruthsetError, match=message):
            check(model, gates)
    with pytest.warns(ts.TruthsetWarning, match="the evaluation being checked"):
        check(model, Gate(max_regression=0), baseline=model)
    with pytest.warns(ts.TruthsetWarning, match="baseline was not used"):
        check(model, Gate(min=0), baseline=model)


def test_pytest_shows_why_an_assertion_failed(tmp_path):
    classified(RIGHT, store=ts.Store())
    (tmp_path / "test_model.py").write_text(
        "import truthset as ts\nfrom truthset.analysis import Gate, check\n"
        "def test_it():\n    assert check(ts.Store().evaluation('model'), Gate(min=0.9))\n"
    )
    done = python("-m", "pytest", "--disable-plugin-autoload", cwd=tmp_path)
    assert "1 of 1 check failed; accuracy >= 0.9: 0.85, on 100 samples" in done.stdout


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, end):
    (path := tmp_path / "gates.toml").write_bytes(FILE.replace("\n", end).encode(encoding))
    assert read_gates(path) == GATES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no gate"),
        ("gate = 3", "holds no gate"),
        ("[[gates]]\nmin = 1", r"'gates' cannot be at the top: each gate goes under a line \[\["),
        (
            "[[gate]]\nmin = 1\n[[gate]]\nmin = 1\nwere = 'x'",
            "gate 2 has the unknown key 'were'. Is it where",
        ),
        ("[[gate]]\nmetric = 'map'", "gate 1: a gate needs a limit"),
        ("[[gate]]\nmin = '0.4'", "min cannot be '0.4'"),
        ("[[gate]]\nmin = nan", "finite number"),
        ("[[gate]]\nmin = true", "finite number"),
        ("[[gate]]\nmin = 0,4", "not valid TOML.*line 2"),
        ("[[gate]]\nmin = 2\nmax = 1", "above its max"),
        ("[[gate]]\nmax_regression = -0.1", "from 0 up"),
        ("[[gate]]\nmin = 1\nmode = 'loose'", "one of 'value'"),
        ("[[gate]]\nmin = 1\nwhere = ''", "not blank"),
        ("[[gate]]\nmin = 1\nlabel = 1.5", "label cannot be 1.5"),
    ],
)
def test_a_faulty_file_is_refused_by_its_place(tmp_path, text, message):
    (path := tmp_path / "gates.toml").write_text(text)
    with pytest.raises(ts.TruthsetError, match=f"gates.toml: .*{message}"):
        read_gates(path)


def test_a_mangled_file_gives_gates_or_one_clear_error(tmp_path, model, recwarn):
    rng, path, baseline, read = random.Random(0), tmp_path / "gates.toml", classified(RIGHT), 0
    pieces = [b"[", b"]]", b'"', b"\n", b"=", b"\0", b"\xff", b"9" * 400, b"-", codecs.BOM_UTF8]
    keys = list(vars(GATES[0]))
    values = ["1", "[1]", "{a = 1}", "'x'", "true", "inf", "1979-05-27", "-1", "9" * 400, "'\t'"]
    for _ in range(500):
        data = bytearray(f"{FILE}{rng.choice(keys)} = {rng.choice(values)}\n".encode())
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(4)] = rng.choice([b"", *pieces])
        path.write_bytes(data)
        try:
            read += bool(check(model, path, baseline=baseline, draws=20).outcomes)
        except ts.TruthsetError as error:
            assert "\n" not in str(error)  # noqa: PT017
    assert 5 < read < 400


@pytest.mark.full
def test_the_command_sets_its_status_and_writes_reports_in_which_text_stays_text(tmp_path):
    odd = "<b>|a`b` \\| & [x](y) @team\n\x1b\uffff]]>"
    classified(np.arange(100) % 10 > 0, name="old", store=ts.Store())
    classified(RIGHT, name="<new>", store=ts.Store(), night=NIGHT, site=np.where(NIGHT, odd, "a"))
    (gates := tmp_path / "gates.toml").write_text(FILE, "utf-8")
    junit, summary = tmp_path / "reports" / "junit.xml", tmp_path / "summary.md"
    flags = "--min", "accuracy=0.85", "--by", "site", "--junit", junit, "--markdown", summary
    done = truthset("check", "<new>", gates, "--baseline", "old", *flags)
    assert (done.returncode, done.stdout.count("FAILED"), "\x1b" in done.stdout) == (1, 2, False)

    (suite,) = ElementTree.parse(junit).getroot()
    assert (suite.get("name"), suite.get("tests"), suite.get("failures")) == (
        "<new> on trial",
        "4",
        "2",
    )
    failed = [one.get("name") for one in suite if one.find("failure") is not None]
    assert failed[0] == "größer bei Nacht"
    assert "<b>|a`b` \\| & [x](y) @team" in failed[1]
    tokens = MarkdownIt().enable("table").parse(summary.read_text("utf-8"))
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text", "code_inline"}
    assert sum(token.type == "td_open" for token in tokens) == 12
    assert any("<b>|a`b` \\| & [x](y) @team" in part.content for part in parts)

    assert truthset_json("check", "old", "--baseline", "<new>")["passed"] is True
    for arguments, status in [
        (["--baseline", "old"], 1),
        (["--min", "mAP=0"], 1),
        (["--min", "0", "--where", "id < 0"], 1),
        (["--min", "high"], 2),
        ([gates, "--baseline", "old", "--where", "night"], 2),
        ([], 2),
    ]:
        done = truthset("check", "<new>", *arguments)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), arguments


def test_a_gate_can_name_a_case_after_a_file_whose_name_is_not_utf_8():
    assert Gate(min=0.5, case="caf\udce9").case == "caf\udce9"
