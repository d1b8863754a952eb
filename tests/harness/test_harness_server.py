"""What only the server does: the wire, its guards, crashes, and many sessions at once."""

import contextlib
import gzip
import json
import os
import random
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3
from blind_support import (
    BUDGET,
    IDS,
    OTHER,
    ROUNDS,
    TEST,
    TRUTH,
    Agent,
    refused,
    server,
    write_folder,
    write_rows,
)

import truthset as ts
from support import ROOT, python, truthset
from truthset._core.store.store import Store
from truthset.harness import LocalHarness, ParHarness, ProtocolError, RoundError, Rules, ServerError
from truthset.harness._catalog import Sources
from truthset.harness._server import running as serving


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    root = tmp_path_factory.mktemp("server")
    folder = write_folder(root / "data") / "OND" / "notes"
    write_folder(root / "private")
    (folder / "linked_single_df.csv").symlink_to(root / f"private/OND/notes/{TEST}_single_df.csv")
    (folder.parent / "linked").symlink_to(root / "private" / "OND" / "notes")
    write_rows(folder / "broken_single_df.csv", [*TRUTH, ["z.png", "", 1, 1, "secret-class"]])
    assert python(ROOT / "examples" / "blind_agent.py", "--write", root / "data").returncode == 0
    with server(root / "store", root / "data") as process:
        process.root = root
        yield process


@pytest.fixture
def agent(running, tmp_path):
    return Agent(ParHarness(running.url, tmp_path), tmp_path)


def send(running, method, path, **options):
    return urllib3.request(method, running.url + path, retries=False, **options)


def reason_of(response):
    reply = response.json()
    assert (response.status, reply.keys()) == (400, {"reason", "message", "stack_trace"})
    assert reply["stack_trace"] == ""
    return reply["reason"]


def test_it_listens_on_the_loopback_and_documents_itself(running):
    assert running.url.startswith("http://127.0.0.1:")
    assert send(running, "GET", "/docs").status == 200
    paths = send(running, "GET", "/openapi.json").json()["paths"]
    assert "multipart/form-data" in paths["/session/results"]["post"]["requestBody"]["content"]
    assert all(one["description"] for path in paths.values() for one in path.values())
    assert not any("422" in one["responses"] for path in paths.values() for one in path.values())


FORM = {"headers": {"Content-Type": "multipart/form-data; boundary=x"}}


@pytest.mark.parametrize(
    ("method", "path", "options", "reason"),
    [
        ("GET", "/session/status", {}, "UnknownRoute"),  # The reference lists every session here.
        ("GET", "/session/zip?session_id=x", {}, "UnknownRoute"),
        ("PUT", "/session", {}, "UnknownRoute"),
        ("GET", "/session/dataset/", {}, "UnknownRoute"),
        ("GET", "/session/dataset?test_id=x", {}, "MissingParamsError"),
        ("GET", "/session/dataset?session_id=x&test_id=x&round_id=one", {}, "BadParameter"),
        ("GET", "/session/latest?session_id=x", {}, "session_id_invalid"),
        ("GET", "/session/latest?session_id=%00%ff", {}, "BadParameter"),
        ("GET", "/test/ids?protocol=OND&domain=linked", {}, "BadDomain"),
        ("GET", "/test/ids?protocol=..&domain=private", {}, "BadDomain"),
        ("POST", "/session", {}, "MissingParamsError"),
        ("POST", "/session", {"body": b"[" * 100_000}, "BadParameter"),
        ("POST", "/session", {"json": {"configuration": [1]}}, "BadParameter"),
        ("POST", "/session", {"json": {"configuration": {"protocol": "\ud800"}}}, "BadParameter"),
        ("POST", "/session/results", {"body": b"junk", **FORM}, "BadParameter"),
        ("POST", "/session/results", {"fields": {"test_identification": "{}"}}, "BadParameter"),
        ("GET", "/test/ids", {"headers": {"Host": "example.invalid"}}, "Unauthorized"),
        ("POST", "/session", {"headers": {"Origin": "http://example.invalid"}}, "Unauthorized"),
    ],
)
def test_every_refusal_is_a_400_with_three_keys(running, method, path, options, reason):
    if "json" in options:
        options = {"body": json.dumps(options["json"])}
    assert reason_of(send(running, method, path, **options)) == reason


def test_a_post_from_another_program_is_read_in_any_encoding_and_bounded(running, agent):
    def post(content):
        named = {"session_id": agent.session, "test_id": TEST, "round_id": 0}
        fields = {
            "test_identification": json.dumps(named | {"result_types": "detection"}),
            "detection_file": ("detection_file", content),
        }
        return send(running, "POST", "/session/results", fields=fields)

    agent.fetch(0)
    text = "\r\n".join(f"{one};0,1" for one in ROUNDS[0])
    assert reason_of(post(gzip.compress(text.encode()))) == "MalformedResults"
    assert reason_of(post(bytes(2**26))) == "TooLarge"
    endless = (bytes(2**20) for _ in range(70))
    assert reason_of(send(running, "POST", "/session", body=endless)) == "TooLarge"
    assert [post(text.encode(code)).data for code in ("utf-16", "cp1252")] == [b"OK"] * 2
    agent.post(0)


def test_devmode_skips_no_check(running, agent):
    path = f"/session/evaluations?session_id={agent.play().session}&test_id={TEST}&devmode=1"
    assert reason_of(send(running, "GET", path)) == "TestInProcess"


def test_no_link_leads_out_and_the_operators_faults_are_not_told(running, agent, tmp_path):
    with refused("test_id_invalid"):
        Agent(agent.harness, tmp_path, test="linked")
    with pytest.raises(ServerError) as caught:
        Agent(agent.harness, tmp_path, test="broken").fetch(0)
    assert "secret" not in str(caught.value)
    assert str(running.root) not in str(caught.value)
    assert "broken_single_df.csv, row 18: classification" in running.log()


def test_the_example_agent_does_the_same_on_both_harnesses(running):
    example = ROOT / "examples" / "blind_agent.py"
    local, remote = python(example), python(example, "--url", running.url)
    assert "top-1 accuracy 0.9" in local.stdout
    assert remote.stdout == local.stdout, remote.stderr


def test_sessions_at_once_do_not_disturb_each_other(running, tmp_path):
    def run(number):
        folder, kind = tmp_path / str(number), ["classification", "detection"][number % 2]
        own = Agent(ParHarness(running.url, folder), folder, test=[TEST, OTHER][number % 3 == 0])
        return [own.play(at).feedback(kind) for at in range(3)], own.finish()

    alone = [run(0), run(1)]
    assert alone[0] != alone[1]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(run, range(12))) == alone * 6


def test_a_request_that_races_its_own_retry_counts_once(running, agent, tmp_path):
    twins = [Agent(agent.harness, tmp_path / str(n), session=agent.session) for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        for number in range(3):
            list(pool.map(lambda twin, number=number: twin.play(number), twins))
        assert all(one["m_acc"]["full_top1"] == 0.5 for one in pool.map(Agent.finish, twins))
    stored = ts.Store(running.root / "store").evaluations()
    assert [one.model_version for one in stored].count(agent.session) == 1


@pytest.mark.full
def test_an_acknowledged_post_survives_a_kill_and_the_token_guards_it(tmp_path):
    data, store = write_folder(tmp_path / "data"), tmp_path / "store"
    environment = os.environ | {"TRUTHSET_HARNESS_TOKEN": "se:same"}
    with server(store, data, "--opaque-ids", env=environment) as first:
        for token in (None, "guess"):
            with refused("Unauthorized"):
                Agent(ParHarness(first.url, tmp_path, token=token), tmp_path)
        bearer = {"Authorization": "Bearer se:same"}
        assert (
            send(first, "GET", "/test/ids?protocol=OND&domain=notes", headers=bearer).status == 200
        )
        agent = Agent(ParHarness(first.url, tmp_path, token="se:same"), tmp_path).play(0, 1)
        served = agent.fetch(1)
        told = agent.feedback("classification")
        first.kill()
    port = first.url.rpartition(":")[2]
    with server(store, data, "--opaque-ids", "--port", port, env=environment):
        assert agent.harness.resume_session(agent.session) == []
        assert agent.feedback("classification") == told
        with refused("FeedbackBudgetExceeded"):
            agent.feedback("classification", served[2:])
        scores = agent.play(2).finish()
    assert scores == Agent(LocalHarness(data), tmp_path).play().finish()


@pytest.mark.full
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_crash_while_scoring_leaves_one_evaluation(tmp_path, monkeypatch, is_stored):
    data, store, add = write_folder(tmp_path / "data"), tmp_path / "store", Store.add

    def crash(self, evaluation):
        if is_stored:
            add(self, evaluation)
        raise KeyboardInterrupt

    agent = Agent(LocalHarness(data, result_dir=store), tmp_path).play()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Store, "add", crash)
        agent.finish()
    with server(store, data):
        assert [one.score for one in ts.Store(store).evaluations()] == [0.5]


def test_a_test_that_changes_under_a_session_is_refused(tmp_path):
    data = write_folder(tmp_path / "data")
    agent = Agent(LocalHarness(data), tmp_path).play(0)
    path = data / "OND" / "notes" / f"{TEST}_single_df.csv"
    write_rows(path, [TRUTH[0], *TRUTH[:0:-1], []], quotechar="|")
    with pytest.raises(ts.TruthsetError, match="has changed since the session"):
        agent.fetch(1)
    assert Agent(agent.harness, tmp_path).fetch(0) == IDS[:-7:-1]
    write_rows(path, TRUTH, quotechar="|")
    with pytest.raises(RoundError):
        agent.play(1, 2, 3)
    agent.finish()
    assert agent.harness.evaluation(TEST, agent.session).by("round")[0].score == 1


def test_sessions_of_a_newer_format_or_a_damaged_file_are_refused(tmp_path):
    path = tmp_path / "harness" / "sessions.sqlite"
    LocalHarness(result_dir=tmp_path)
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchall() == [(1,)]
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(ts.TruthsetError, match=r"format 2, .* upgrade truthset"):
        LocalHarness(result_dir=tmp_path)
    (damaged := tmp_path / "damaged" / "harness").mkdir(parents=True)
    (damaged / path.name).write_bytes(b"not a database" * 100)
    with pytest.raises(ts.TruthsetError, match=r"sessions\.sqlite cannot be used"):
        LocalHarness(result_dir=damaged.parent)


def test_a_bad_command_ends_with_one_message(running, tmp_path):
    data, taken = running.root / "data", running.url.rpartition(":")[2]
    for arguments, words in [
        ([tmp_path, "--port", 0], "has no test"),
        ([data, "--port", taken], "cannot listen"),
        ([data, "--allow-hint", "answers"], "red_light"),
        ([], "nothing to serve"),
    ]:
        done = truthset("harness", "serve", *arguments)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert words in done.stderr


def test_a_server_that_others_can_reach_warns_of_what_is_open(tmp_path, monkeypatch):
    monkeypatch.setattr(serving, "_is_loopback", lambda address: False)
    monkeypatch.setattr("uvicorn.Server.run", lambda self, sockets: None)
    sources, store = Sources(write_folder(tmp_path / "data")), ts.Store(tmp_path / "store")
    for attempts, token, flag in (None, "sesame", "--attempts"), (1, None, "--token"):
        with pytest.warns(ts.TruthsetWarning) as caught:
            serving.serve(sources, Rules(attempts=attempts), store, "127.0.0.1", 0, token)
        assert [str(one.message).split()[-1] for one in caught] == [flag]


def test_only_serving_needs_the_extra(running):
    absent = "import sys; sys.modules.update(fastapi=None, starlette=None, uvicorn=None); "
    client = f"from truthset.harness import *; ParHarness({running.url!r}, '.'); LocalHarness(); "
    done = python(
        "-c", f"{absent}{client}from truthset._cli.app import main; main()", "harness", "serve", "."
    )
    assert done.returncode == 2
    assert "pip install 'truthset[server]'" in done.stderr


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["OND", "CONDDA"])
def test_requests_in_any_order_leak_nothing_and_leave_a_test_that_can_be_scored(tmp_path, protocol):
    harness, chance = LocalHarness(write_folder(tmp_path / "data")), random.Random(0)
    kinds, scored = ["detection", "classification", "characterization", "transcription"], 0
    for _ in range(15):
        agent, told, posted = Agent(harness, tmp_path, protocol=protocol), set(), set()
        for _ in range(200):
            number, kind = chance.randrange(3), chance.choice(kinds)
            with contextlib.suppress(ProtocolError):
                if (move := chance.random()) < 0.2:
                    agent.fetch(number)
                elif move < 0.75:
                    agent.post(number, kind)
                    is_late = any(one in ROUNDS[number] for one, _ in told)
                    assert kind not in kinds[:2] or (number, kind) in posted or not is_late
                    posted.add((number, kind))
                else:
                    rows = agent.feedback(kind, chance.sample(IDS, 5))
                    told |= {(row[0], kind) for row in rows if row[0] in IDS}
        counts = Counter((IDS.index(one) // len(ROUNDS[0]), kind) for one, kind in told)
        assert all(
            count <= BUDGET and (at, "detection") in posted for (at, _), count in counts.items()
        )
        with contextlib.suppress(ProtocolError):
            scored += bool(agent.finish() and told)
    assert scored > 3
