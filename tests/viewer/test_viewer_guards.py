"""What the viewer refuses, on a store, a server and files of the tests' own."""

import html
import http.client
import io
import re
import signal
import subprocess
import sys
import urllib.parse

import numpy as np
import pytest
import soundfile
from PIL import Image
from shown_store import viewer

import truthset as ts
from support import BLANK, ROOT, WorstCountError, highway, python, started, truthset
from truthset._viewer.routes import front
from truthset._viewer.server import HEADERS
from truthset._viewer.state import ViewerState

SECRET = "a-word-from-outside"


def get(url, path, method="GET", headers=None, **query):
    """The status, the headers and the content of an answer."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)
    connection.request(method, f"{path}?{urllib.parse.urlencode(query)}", headers=headers or {})
    response = connection.getresponse()
    answer = response.status, response.headers, response.read()
    connection.close()
    return answer


def text(url, path, **query):
    return html.unescape(get(url, path, **query)[2].decode())


def problem(url, path, **query):
    return re.search(r'id="problem"[^>]*>(.*?)</p>', text(url, path, **query), re.DOTALL)[1]


def captions(url, model, **query):
    return re.findall(r'class="caption"[^>]*>(.*?)<', text(url, f"/evaluations/{model}", **query))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A viewer whose samples name files inside and outside the one folder that it may show."""
    home = tmp_path_factory.mktemp("guards")
    (home / "allowed").mkdir()
    (home / "allowed-too").mkdir()
    for name in ("allowed/in.png", "allowed/unnamed.png", "allowed-too/out.png", "out.png"):
        Image.new("RGB", (40, 20), "red").save(home / name)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (40, 20)).save(home / "allowed/turned.jpg", exif=turned)
    (home / "allowed/link.png").symlink_to(home / "out.png")
    (home / "allowed/words.png").write_text(SECRET)
    (home / "secret.csv").write_text(f"word\n{SECRET}\n")
    locators = ["in.png", f"file://{home}/allowed/in.png", "turned.jpg", "words.png", "link.png"]
    locators += [
        "../out.png",
        "out.png",
        f"{home}/allowed-too/out.png",
        "s3://bucket/in.png",
        "a\0",
        "val/absent.png",
        f"{home}/allowed/absent.png",
    ]
    case = ts.TestCase("files", [(ts.Image(one), ts.GroundTruth()) for one in locators])
    found = ts.Predictions("files", [ts.Inference()] * len(case))
    ts.evaluate(found, case, BLANK, store=ts.Store(home / "store"))
    with viewer(home / "store", "--media", "allowed", "--time-limit", 3, cwd=home) as url:
        yield url, home


def test_only_what_a_sample_names_within_an_allowed_folder_is_served(small):
    url, home = small
    answers = [get(url, f"/evaluations/files/samples/{row}/media/0/full") for row in range(13)]
    assert [status for status, _, _ in answers] == [200] * 3 + [400] + [404] * 9
    sizes = [Image.open(io.BytesIO(content)).size for _, _, content in answers[:3]]
    assert sizes == [(40, 20), (40, 20), (20, 40)]
    assert SECRET.encode() not in answers[3][2]
    for row, advice in [
        (6, f"out.png is outside the allowed folders. To show it, run again with --media {home}<"),
        (7, f"run again with --media {home / 'allowed-too'}<"),
        (10, "--media DIR, where DIR is the folder that holds val/<"),
        (11, "absent.png is not on this computer<"),
    ]:
        assert advice in text(url, f"/evaluations/files/samples/{row}")
    for path in (
        "/evaluations/files/samples/0/media/1/full",
        "/evaluations/files/samples/-10/media/0/full",
        "/evaluations/files/samples/0/media/0/unnamed.png",
        "/evaluations/files/samples/x",
        "/evaluations/files/panels/metrics",
        "/evaluations/nobody",
        "/static/..%2Fserver.py",
        "/docs",
    ):
        assert get(url, path)[0] == 404, path


def test_a_foreign_host_or_origin_is_refused(small):
    url, _ = small
    port = url.rpartition(":")[2]
    for headers in (
        {"Host": "example.test"},
        {"Host": f"localhost.example.test:{port}"},
        {"Host": "localhost:1@example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    ):
        assert get(url, "/sql", headers=headers)[0] == 403, headers
    for headers in ({"Host": f"localhost:{port}"}, {"Origin": url}):
        status, sent, _ = get(url, "/", headers=headers)
        assert (status, sent["Content-Security-Policy"]) == (
            200,
            HEADERS["Content-Security-Policy"],
        )
    assert "unsafe" not in HEADERS["Content-Security-Policy"]
    assert get(url, "/sql", "POST")[0] == 405


def test_sql_reads_the_store_and_nothing_else_and_writes_nothing(small):
    url, home = small
    before, own = contents(home), next(home.glob("store/evaluations/*/samples.parquet"))
    assert text(url, "/sql.csv", query="SELECT count(*) FROM samples;").split()[-1] == "12"
    reads = [
        "FROM 'secret.csv'",
        f"FROM '{home}/secret.csv'",
        f"FROM read_text('{own.parent}/../../../secret.csv')",
        "FROM metrics_by('secret.csv')",
        "FROM metrics_by('secret' || '.csv')",
        f"FROM glob('{home}/*')",
        "FROM query('FROM read_csv(''secret.csv'')')",
    ]
    writes = [
        f"COPY (SELECT 1) TO '{own}'",
        f"SELECT 1; COPY (SELECT 1) TO '{own.parent}/new.csv'",
        f"WITH a AS (COPY (SELECT 1) TO '{own.parent}/new.csv') SELECT 1",
        f"EXPLAIN ANALYZE COPY (SELECT 1) TO '{own.parent}/new.csv'",
        f"ATTACH '{own.parent}/new.duckdb'",
        f"FROM enable_logging(storage := 'file', storage_path := '{own.parent}/log.csv')",
        "SET enable_external_access = true",
        "DROP VIEW samples",
    ]
    for query in reads + writes:
        # DuckDB 1.5's parser refuses a COPY inside WITH in words of its own.
        refusal = "reads|syntax|needs a SELECT" if query.startswith("WITH") else "reads|syntax"
        assert re.search(refusal, problem(url, "/sql", query=query)), query
        status, _, content = get(url, "/sql.csv", query=query)
        assert (status, SECRET.encode() in content) == (400, False), query
        assert problem(url, "/evaluations/files", where=f"EXISTS ({query})"), query
    assert problem(url, "/evaluations/files", where="true); COPY (SELECT 1) TO 'x.csv'; SELECT (1")
    assert contents(home) == before


@pytest.mark.full
def test_a_slow_filter_or_query_is_stopped_and_the_next_one_runs(small):
    url, _ = small
    # One call of a function, which DuckDB itself cannot interrupt.
    slow = "levenshtein(repeat('a', 900000), repeat('b', 900000)) > 0"
    assert "time limit of 3 s" in problem(url, "/evaluations/files", where=slow)
    assert "time limit of 3 s" in problem(url, "/sql", query=f"SELECT {slow}")
    assert captions(url, "files", where="locator = 'turned.jpg'") == ["turned.jpg"]
    assert "The first 500 rows" in text(url, "/sql", query="FROM range(100000000000)")
    assert len(text(url, "/sql.csv", query="FROM range(600)").split()) == 601


def test_sql_has_the_derived_views_and_warns_of_a_name_with_two_types(url, store):
    query = (
        "SELECT count(*) FROM errors JOIN evaluations USING (evaluation_id) WHERE model = 'boxes'"
    )
    assert text(url, "/sql.csv", query=query).split()[-1] == str(store.sql(query).fetchall()[0][0])
    assert "different types" not in text(url, "/sql", query=query)
    assert "id different types" in text(url, "/sql", query="SELECT sample.id FROM samples")


def test_sql_has_metrics_by_and_the_test_cases(url, store):
    groups = (
        "WITH g AS (SELECT evaluation_id, sample_id, 1 AS slice FROM samples "
        "JOIN evaluations USING (evaluation_id) WHERE model = 'boxes') "
        "SELECT value FROM metrics_by('g') WHERE name = 'map' AND label IS NULL"
    )
    value = float(text(url, "/sql.csv", query=groups).split()[-1])
    assert value == pytest.approx(store.evaluation("boxes").score)
    sizes = sum(version.size for version in store.versions() if version.kind == "case")
    assert text(url, "/sql.csv", query="SELECT count(*) FROM test_samples").split()[-1] == str(
        sizes
    )


def test_a_recording_is_a_spectrogram_with_its_tone_in_place(url):
    sample = "/evaluations/sounds/samples"
    shades = np.asarray(Image.open(io.BytesIO(get(url, f"{sample}/0/media/0/full")[2])), float)
    height, width = shades.shape
    assert shades.mean(axis=1).argmax() / height == pytest.approx(0.5, abs=0.01)
    loud = np.flatnonzero(shades[height // 2] > 200) / width * 4
    assert (loud.min(), loud.max()) == pytest.approx((1, 2), abs=0.05)
    assert soundfile.info(io.BytesIO(get(url, f"{sample}/0/media/0/audio")[2])).duration == 4
    absent = text(url, f"{sample}/1")
    assert ("<image" in absent, 'class="mark truth matched"' in absent) == (False, True)


def test_cells_of_an_evaluators_own_matrix_lead_to_their_samples(url, store):
    assert captions(url, "pixels", true="car", predicted="bus") == ["2"]
    assert sorted(captions(url, "pixels", true="car", predicted="road")) == ["1", "2", "3"]
    assert sorted(captions(url, "pixels", true="car", predicted="car")) == ["0", "1", "3"]
    confused = ts.analysis.confusion_matrix(store.evaluation("classes")).samples("dog", "cat")
    query = "SELECT sample_id FROM matches ORDER BY confidence DESC"
    surest_first = [sample_id for (sample_id,) in confused.sql(query).fetchall()]
    assert captions(url, "classes", true="dog", predicted="cat") == surest_first


def test_the_list_says_which_evaluations_are_damaged(tmp_path):
    case, found = highway()
    damaged = ts.evaluate(found, case, BLANK, store=ts.Store(tmp_path))
    next(tmp_path.glob("evaluations/*/samples.parquet")).unlink()
    with pytest.warns(ts.TruthsetWarning):
        page = front.index(ViewerState(ts.Store(tmp_path)))
    assert f"evaluation {damaged.id} is left out, because" in page
    assert "no evaluations yet" not in page


def test_a_suites_cases_can_be_picked_and_filtered(url, store):
    wet = store.evaluation("suite").cases["wet"]
    assert "?case=wet" in text(url, "/evaluations/suite")
    for part, query in (wet, {}), (wet.where("lane < 2"), {"where": "lane < 2"}):
        page = text(url, "/evaluations/suite", case="wet", **query)
        assert f'class="value">{part.score:.3f}<' in page
        assert f"{len(part)} of 40 samples" in page
    assert "no test case 'damp'" in problem(url, "/evaluations/suite", case="damp")
    assert "cannot be compared" in problem(url, "/evaluations/suite", baseline="classes")


def test_your_own_evaluator_gives_a_slice_its_numbers(store):
    part = store.evaluation("own-aggregate", evaluator=WorstCountError()).where("lane = 1")
    with viewer(store.path, "--evaluator", "support:WorstCountError", cwd=ROOT / "tests") as url:
        page = text(url, "/evaluations/own-aggregate", where="lane = 1")
        assert re.search(rf'"worst".*?class="value">{part.metrics["worst"]}<', page, re.DOTALL)
        assert 'data-metric="map"' in text(url, "/evaluations/suite", where="lane = 1")


def test_ctrl_c_ends_the_viewer_quietly(small):
    command = [
        sys.executable,
        "-m",
        "truthset",
        "view",
        "--port",
        "0",
        "--store",
        small[1] / "store",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with started(command, **pipes, preexec_fn=_hear_ctrl_c) as process:
        try:
            url = re.search(r"http://\S+\d", process.stdout.readline())[0]
            assert captions(url, "files", where="locator = 'in.png'") == ["in.png"]
        finally:
            process.send_signal(signal.SIGINT)
        # The pipes close only once the process that ran the filter has ended too.
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)


def _hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A job in the background would ignore it.


@pytest.mark.full
def test_bad_options_get_one_message(small, tmp_path):
    url, home = small
    for arguments, cause in [
        (["view", "--port", url.rpartition(":")[2]], "--port"),
        (["view", "--media", home / "absent"], "--media"),
        (["view", "--time-limit", "nan"], "--time-limit"),
        (["report", "files", "-o", home / "secret.csv"], "report.html"),
        (["report", "files", "-o", tmp_path / "absent" / "a.html"], "cannot be written"),
        (["report", "files", "-o", tmp_path / "a.html", "--where", "false"], "no sample"),
    ]:
        done = truthset(*arguments, "--store", home / "store")
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
        assert len(done.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_a_base_install_writes_reports_and_says_what_the_viewer_needs(store, folder, tmp_path):
    script = (
        "import sys; sys.modules.update(fastapi=None, uvicorn=None, soundfile=None); "
        "from truthset._cli.app import main; main()"
    )
    done = python("-c", script, "view")
    assert (done.returncode, "truthset[server]" in done.stderr) == (2, True)
    options = "--store", store.path, "--media", folder / "media"
    done = python("-c", script, "report", "sounds", "-o", tmp_path / "a.html", *options)
    assert (done.returncode, "truthset[server]" in done.stderr) == (0, True), done.stderr
    assert "mark truth matched" in (tmp_path / "a.html").read_text()
