"""What a release offered and what it stored both keep working."""

import gzip
import json
import re
import shutil
import sys
from pathlib import Path

import duckdb
import ledger
import pytest
from surface import PINNED, is_kept, surface
from write_store import BLIND_TEST, OWN, contents, take_round

import truthset as ts
from support import truthset_json
from truthset._core.store.folder import FORMAT_VERSION
from truthset.evaluators import DetectionEvaluator

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
import api_reference

HERE = Path(__file__).parent


def test_the_public_surface_is_the_pinned_one():
    pinned, offered = PINNED.read_text().splitlines(), surface()
    lost = [line for line in pinned if not is_kept(line, offered)]
    assert lost == [], "programs may rely on these"
    assert set(offered) - set(pinned) == set(), (
        "run tests/released/surface.py if these are meant to be public"
    )


@pytest.mark.parametrize(
    ("now", "is_fine"),
    [
        ("f(a, *, b=1, c=None)", True),
        ("f(a, *, b=1, c)", False),
        ("f(a, *, b=2, c=None)", False),
        ("f(a, c=None, *, b=1)", False),
        ("f(a)", False),
    ],
)
def test_a_signature_may_only_gain_options(now, is_fine):
    assert is_kept("f(a, *, b=1)", [now]) == is_fine
    assert is_kept("f(a, *, b=1, **more)", [f"{now[:-1]}, **more)"]) == is_fine
    assert not is_kept("f(a, *, b=1, **more)", [now])


def test_the_api_reference_is_the_docstrings():
    written = {(page.name, page.read_text()) for page in api_reference.FOLDER.iterdir()}
    stale = {name for name, _ in written ^ set(api_reference.pages())}
    assert not stale, "run scripts/api_reference.py"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def released(request, tmp_path, monkeypatch):
    """A copy of each format's sample."""
    folder = shutil.copytree(HERE / f"format-{request.param}", tmp_path / "released")
    monkeypatch.setenv("TRUTHSET_STORE", str(folder / "store"))
    return folder


def recorded(folder):
    return json.loads(gzip.decompress((folder / "contents.json.gz").read_bytes()))


def lost(then, now, place=""):
    """Where `now` differs from `then`. It may have more keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from lost(value, now.get(key, ...), f"{place}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for number, pair in enumerate(zip(then, now, strict=True)):
            yield from lost(*pair, f"{place}/{number}")
    elif now != (pytest.approx(then, abs=1e-12) if isinstance(then, float) else then):
        yield f"{place}: {then} is now {now}"


def test_evaluations_open_whole(released):
    then = recorded(released)
    assert len(then) == 10
    assert list(lost(then, json.loads(json.dumps(contents(ts.Store()))))) == []


def test_evaluations_open_without_the_users_classes(released):
    then = recorded(released)
    assert truthset_json("show", "reader")["metrics"] == then["reader"]["metrics"]
    query = "SELECT max(sample.metadata.pages) AS most FROM samples"
    assert truthset_json("sql", query) == [{"most": 4}]


def test_versions_open_as_the_users_objects(released):
    store = ts.Store()
    first = store.test_case("invoices", 1)
    assert (list(first), first.description) == (ledger.invoices(3), "The first few")
    assert [len(case) for case in store.test_suite("books")] == [5, 2]
    assert store.save(ts.TestCase("invoices", ledger.invoices(5))).version == 2


@pytest.mark.parametrize(("model", "saved"), [("reader", 5), ("interrupted", 3)])
def test_inferences_are_reused(released, model, saved):
    case = ts.TestCase("invoices", ledger.invoices(6))
    model = ts.Model(model, ledger.read, version=1)
    evaluation = ts.evaluate(model, case, OWN["reader"], store=ts.Store())
    assert evaluation.reused == saved
    assert [one.inference for one in evaluation] == [ledger.read(sample) for sample, _ in case]


def test_a_workflows_records_load(released):
    _, suite, model = ledger.bound()
    audit, clerk = suite.load("audit"), model.load("clerk")
    assert (audit.tags, clerk.metadata) == ({"q1"}, {"size": 3})
    expected = [(*pair, ledger.read(pair[0])) for pair in ledger.invoices(4)]
    assert clerk.load_inferences(audit.test_cases[0]) == expected


def test_a_blind_session_goes_on(released):
    blind = ts.harness.LocalHarness(released / "blind", result_dir=released / "store")
    session = (released / "session.txt").read_text()
    take_round(blind, session, 1)
    blind.complete_test(session, BLIND_TEST)
    assert [one.score for one in blind.evaluation(BLIND_TEST, session)] == [1, 0, 1, 0]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_reading_a_store_changes_none_of_its_files(released):
    store, before = ts.Store(), files_in(released / "store")
    assert len(list(store.evaluation("box"))) == 6
    assert store.sql("SELECT count(inference) FROM samples").fetchall() == [(57,)]
    store.export(released / "live.duckdb", live=True)
    store.copy_to(released / "copy")
    store.add(store.evaluation("box"))
    store.gc()
    assert files_in(released / "store") == before


@pytest.fixture
def mixed(tmp_path):
    """The sample of format 1, and the ids of the evaluations of format 2 that it has gained."""
    store = ts.Store(shutil.copytree(HERE / "format-1" / "store", tmp_path / "mixed"))
    return store, ts.Store(HERE / "format-2" / "store").copy_to(store)


def test_a_store_of_both_formats_shows_the_same_of_each(mixed):
    store, newer = mixed
    scored = "SELECT evaluation_id, sample_id, right(sample_id, 1) < '8' AS slice FROM samples"
    for rows in (
        "SELECT * EXCLUDE (metrics) FROM matches",  # Some tasks have gained metrics since.
        *(f"FROM {view}" for view in ("samples", "true_objects", "predicted_objects")),
        f"WITH groups AS ({scored}) FROM metrics_by('groups') WHERE name ~ 'map.*|accuracy'",
    ):
        seen = {True: [], False: []}
        for evaluation_id, *row in store.sql(rows).fetchall():
            seen[evaluation_id in newer].append(re.sub(r"(\.\d{9})\d+", r"\1", repr(row)))
        assert sorted(seen[True]) == sorted(seen[False]) != []


@pytest.mark.full
@pytest.mark.parametrize("live", [False, True])
def test_a_store_of_both_formats_is_exported(mixed, tmp_path, live):
    store, _ = mixed
    store.export(tmp_path / "file.duckdb", live=live)
    groups = "WITH groups AS (SELECT evaluation_id, sample_id, 0 AS slice FROM samples)"
    with duckdb.connect(tmp_path / "file.duckdb", read_only=True) as connection:
        for query in (
            "SELECT evaluation_id, sample_id, inference.objects[1].score FROM samples",
            "SELECT evaluation_id, sample_id, confidence, outcome FROM matches",
            "FROM predicted_objects",
            f"{groups} SELECT * REPLACE (round(value, 9) AS value) FROM metrics_by('groups')",
        ):
            ours, theirs = (source.sql(query).fetchall() for source in (store, connection))
            assert sorted(theirs, key=repr) == sorted(ours, key=repr)


def test_a_store_of_both_formats_is_kept_up(mixed, tmp_path):
    store, newer = mixed
    old, new = (one for one in store.evaluations() if one.model == "box")
    case, expected = store.test_case("objects"), list(old)
    again = ts.evaluate(old, case, DetectionEvaluator(), store=store)
    assert store.tag(old, {"format": 1}) == {"format": 1}
    copy = ts.Store(tmp_path / "copy")
    assert len(store.copy_to(copy)) == 21
    store.delete(*newer)
    store.gc(remove=True)
    for kept in (store.evaluation(old.id), store.evaluation(again.id), copy.evaluation(new.id)):
        assert list(kept) == expected
    store.delete(again)
    assert list((store.path / "parts").iterdir()) == []


def test_what_knows_only_format_1_cannot_misread_a_store_that_has_outgrown_it(tmp_path):
    store = ts.Store(shutil.copytree(HERE / "format-1" / "store", tmp_path / "store"))
    marker = store.path / "truthset-store.json"
    manifests = f"SELECT content FROM read_text('{store.path}/evaluations/*/manifest.json')"
    store.tag("box", {"still": 1})
    store.save(ts.TestCase("invoices", ledger.invoices(2)))
    assert json.loads(marker.read_text()) == {"format_version": 1}
    assert len(duckdb.sql(manifests).fetchall()) == 10

    ts.evaluate(
        ts.Model("new", ledger.read), store.test_case("invoices"), OWN["reader"], store=store
    )
    assert json.loads(marker.read_text()) == {"format_version": 2}
    with pytest.raises(duckdb.Error, match="export-the-live-file-again"):
        duckdb.sql(manifests).fetchall()  # As every view of an earlier live file does.
    assert "aggregator" not in store._run(store.evaluation("new").id).entry.manifest["run"]
