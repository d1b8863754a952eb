"""A live file shows a store's present contents to DuckDB alone."""

import dataclasses
import datetime
import json
import shutil

import duckdb
import pytest

import truthset as ts
from support import BLANK, ROOT, highway
from truthset._cli.sql import export
from truthset._core.sql.schema import COLUMNS, DERIVED
from truthset.evaluators import DetectionEvaluator
from truthset.formats import ReaderChoice
from truthset.measures import Mean

UNSEEN = ("_empty", "crc32")
BY_WEATHER = """
    WITH groups AS (SELECT evaluation_id, sample_id, sample.weather AS slice FROM samples)
    SELECT slice, value FROM metrics_by('groups') WHERE name = 'map' AND label IS NULL
"""


@pytest.fixture
def store(tmp_path):
    return ts.Store(tmp_path / "it's [a]*" / "key=value")


def connect(store):
    """Export the store now, and attach the file under a name of our own."""
    file = store.path.parent / "live.duckdb"
    file.parent.mkdir(exist_ok=True)
    store.export(file, live=True, overwrite=True)
    connection = duckdb.connect()
    path = str(file).replace("'", "''")
    return connection.execute(f"ATTACH '{path}' AS runs (READ_ONLY); USE runs")


def add(store, model, *values, evaluator=BLANK):
    """Store an evaluation whose samples have these metadata."""
    pairs = [(ts.Text(str(number)), Notes(notes)) for number, notes in enumerate(values)]
    predictions = ts.Predictions(model, [ts.Inference()] * len(values))
    return ts.evaluate(predictions, ts.TestCase(model, pairs), evaluator, store=store)


@dataclasses.dataclass(frozen=True)
class Notes(ts.GroundTruth):
    notes: ts.Metadata


def values(connection, field):
    rows = connection.sql(
        f"SELECT model, list(ground_truth.notes.{field} ORDER BY sample.text) FROM samples "
        "JOIN evaluations USING (evaluation_id) GROUP BY 1"
    )
    return dict(rows.fetchall())


def test_a_file_of_an_empty_store_sees_what_is_stored_later(store, tmp_path, monkeypatch):
    live = connect(store)
    monkeypatch.chdir(tmp_path)
    for view in COLUMNS.keys() - DERIVED:
        assert live.sql(f"FROM {view}").fetchall() == []
    assert store.evaluations() == store.versions() == []

    evaluation = ts.evaluate(*highway(9)[::-1], DetectionEvaluator(), store=store)
    expected = {name: part.metrics["map"] for name, part in evaluation.by("weather").items()}
    assert dict(live.sql(BY_WEATHER).fetchall()) == pytest.approx(expected)
    store.delete(evaluation)
    assert live.sql("FROM runs.matches").fetchall() == []


@pytest.mark.full
def test_an_evaluation_is_seen_only_when_it_is_whole(store, tmp_path):
    first = add(store, "first", {})
    live = connect(store)
    other = ts.Store(tmp_path / "other")
    source = other.path / "evaluations" / ts.evaluate(*highway(3)[::-1], BLANK, store=other).id
    shutil.copytree(other.path / "cases", store.path / "cases", dirs_exist_ok=True)
    shutil.copytree(source, store.path / "staging" / "writer" / "0")
    shutil.copytree(store.path / "evaluations" / first.id, store.path / "evaluations" / "a copy")
    (store.path / "evaluations" / source.name).mkdir()
    query = "SELECT count(*) FROM evaluations UNION ALL SELECT count(*) FROM samples"
    (part,) = (other.path / "parts").iterdir()
    (store.path / "parts" / part.name).mkdir()
    names = ("samples.parquet", "manifest.json", "matches.parquet", "metrics.parquet")
    for file in (*(source / name for name in names), *sorted(part.iterdir())):
        assert live.sql(query).fetchall() == [(1,), (1,)]
        shutil.copy(file, store.path / file.relative_to(other.path))
    assert live.sql(query).fetchall() == [(2,), (4,)]


DAY = datetime.date(2020, 1, 2)
OTHERS = {
    "text": "7",
    "flag": True,
    "list": [7],
    "nested": {"inner": 7},
    "day": DAY,
    "moment": datetime.datetime(2020, 1, 2, 3),
}


def test_a_later_clash_is_null_and_leaves_a_known_field_as_it_was(store):
    known = {"number": 7} | OTHERS
    add(store, "known", known)
    live = connect(store)
    for model, value in known.items():
        add(store, model, dict.fromkeys(known, value))
    rows = live.sql(
        "SELECT model, ground_truth.notes FROM samples JOIN evaluations USING (evaluation_id)"
    )
    found = {model: plain(notes) for model, notes in rows.fetchall()}
    expected = {model: {model: value} for model, value in known.items()} | {"known": known}
    for model in ("day", "moment"):  # They are text in JSON.
        expected[model]["text"] = str(known[model])
    assert found == {model: plain(notes) for model, notes in expected.items()}


@pytest.mark.full
def test_clashes_that_are_known_get_a_field_for_each_type(store):
    for model, value in ({"number": 7} | OTHERS).items():
        add(store, model, {"x": value})
    live = connect(store)
    query = (
        "SELECT ground_truth.* FROM samples JOIN evaluations USING (evaluation_id) ORDER BY model"
    )
    found, expected = (
        [notes for (notes,) in source.sql(query).fetchall()] for source in (live, store)
    )
    for notes in expected:  # Dates are text in JSON.
        if moment := notes["x__date"] or notes["x__timestamp"]:
            notes["x__varchar"] = str(moment)
    assert found == expected


@pytest.mark.full
def test_later_fields_appear_whatever_their_names_and_case(store):
    add(store, "known", {"Size": 1, "items": [{"a": 1}]})
    live = connect(store)
    odd = {
        'it\'s "odd", (a) b[]': "yes",
        "select": None,
        "É": 1,
        "é\n": 2,
        "": 3,
        "struct": 4,
        "#": 5,
    }
    add(store, "later", {"size": 2.5, "Mood": "calm", "items": [{"a": 2, "b": "new"}]} | odd)
    add(store, "last", {"SIZE": 2**53 + 1, "mood": "wild", "é": 4})
    assert values(live, "size") == {"known": [1], "later": [2.5], "last": [None]}
    assert values(live, "mood") == {"known": [None], "later": ["calm"], "last": ["wild"]}
    assert values(live, "items[1].b")["later"] == ["new"]
    assert values(live, '"it\'s ""odd"", (a) b[]"')["later"] == ["yes"]
    again = connect(store)
    assert [values(again, name)["later"] for name in ('"É"', "struct", '"#"')] == [[1], [4], [5]]


@pytest.mark.full
def test_later_fields_that_clash_with_each_other_break_nothing(store):
    add(store, "known", {"kept": 1})
    live = connect(store)
    for model, value in ({"number": 7} | OTHERS).items():
        add(store, model, {"x": value, "kept": 2})
    assert len(live.sql("FROM samples").fetchall()) == 8
    assert sum(value for (value,) in values(live, "kept").values()) == 15


@pytest.mark.full
def test_keys_that_differ_only_in_case_are_not_confused(store):
    add(store, "known", {"scores": {"a": 1.0}})
    live = connect(store)
    add(store, "later", {"scores": {"a": 2.0, "A": 3.0}})
    assert values(live, "scores['A']")["later"] in ([None], [3.0])
    assert values(connect(store), "scores['A']")["later"] == [3.0]


@pytest.mark.full
def test_mixed_values_maps_and_times_read_as_in_the_store(store):
    zoned = datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone(datetime.timedelta(hours=9)))
    notes = {
        "at": zoned,
        "by": {f"Key {n}": [n] for n in range(1001)},
        "time": datetime.time(1, 2),
        "big": 2**63 - 1,
    }
    add(store, "m", notes | {"mixed": 1, "count": True}, {"mixed": "one", "count": 2.5})
    live = connect(store)
    for field in (
        "at::TIMESTAMPTZ = '2020-01-01 15:00:00+00'",
        "by",
        "time",
        "big",
        "mixed",
        "count",
    ):
        assert values(live, field) == values(store, field)


@pytest.mark.full
def test_a_measure_reads_the_metric_of_its_exact_name(store):
    class Cased(ts.Evaluator):
        measures = {name: Mean(name, lower_is_better=False) for name in "aA"}

        def evaluate_sample(self, sample, ground_truth, inference):
            return ts.SampleResult(metrics={"a": 1, "A": 2.5 if sample.text == "0" else True})

    add(store, "m", {}, {}, evaluator=Cased())
    groups = "WITH g AS (SELECT evaluation_id, sample_id, 0 AS slice FROM samples)"
    for source in (store, connect(store)):
        found = source.sql(f"{groups} SELECT name, value FROM metrics_by('g')").fetchall()
        assert dict(found) == {"a": 1, "A": 1.75}


@pytest.mark.full
def test_steps_tags_and_choices_are_current(store):
    case, found = highway(3)
    choices = [ReaderChoice("ids", "'file'", "--id-column")]
    predictions = ts.Predictions("m", list(found), reader_choices=choices)
    tags = {"lr": 1e-05, "big": 1e22, "warm": True, "git": "3f2a"}
    evaluation = ts.evaluate(predictions, case, BLANK, store=store, step=2**62 + 1, tags=tags)
    live, query = connect(store), "SELECT step, tags, reader_choices FROM evaluations"
    texts = {"lr": "1e-05", "big": "1e+22", "warm": "true", "git": "3f2a"}
    choice = {"source": "predictions", "subject": "ids", "value": "'file'"}
    expected = [(2**62 + 1, texts, [choice | {"option": "--id-column", "assumed": True}])]
    for source in (evaluation, store, live):
        assert source.sql(query).fetchall() == expected
    for number in range(11):
        store.tag(evaluation, {"round": number})
    for source in (store, live):
        assert source.sql("SELECT tags FROM evaluations").fetchall() == [(texts | {"round": "10"},)]


@pytest.mark.full
def test_the_command_says_what_the_file_cannot_see(store, tmp_path, capsys):
    export(tmp_path / "live.duckdb", live=True, store=store.path)
    assert f"reads the store at {store.path}\nIt cannot see:\n- errors" in capsys.readouterr().out


def plain(value):
    """A value without its nulls, its order of fields, or the last bits of its floats."""
    if isinstance(value, str) and value.startswith("{"):
        return plain(json.loads(value))
    if isinstance(value, dict):
        pairs = ((str(key), plain(item)) for key, item in value.items() if key not in UNSEEN)
        return sorted(pair for pair in pairs if pair[1] is not None) or None
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, datetime.datetime):
        return value.timestamp()
    return round(value, 9) if isinstance(value, float) else value


@pytest.mark.full
def test_the_first_releases_store_reads_the_same_live_and_is_not_written_to(store):
    shutil.copytree(ROOT / "tests/released/format-1/store", store.path)
    files = sorted(store.path.rglob("*"))
    live = connect(store)
    assert sorted(store.path.rglob("*")) == files
    groups = "WITH g AS (SELECT evaluation_id, sample_id, sample_id < '5' AS slice FROM samples)"
    queries = [f"FROM {view}" for view in COLUMNS.keys() - DERIVED - {"_inputs"}]
    for query in (*queries, f"{groups} FROM metrics_by('g')"):
        found, expected = (map(plain, source.sql(query).fetchall()) for source in (live, store))
        assert sorted(map(repr, found)) == sorted(map(repr, expected)), query


def test_a_path_that_duckdb_cannot_search_is_refused(tmp_path):
    with pytest.raises(ts.TruthsetError, match="backslash"):
        ts.Store(tmp_path / "a\\b").export(tmp_path / "live.duckdb", live=True)
