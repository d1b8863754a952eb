"""What both harnesses must do. Every test runs on each."""

import contextlib
import itertools
from pathlib import Path

import pytest
from blind_support import (
    BUDGET,
    CHANGE,
    IDS,
    KNOWN,
    LABELS,
    OTHER,
    PUBLISHED_TESTS,
    ROUNDS,
    SAIL_ON,
    TEST,
    Agent,
    canned,
    flat,
    published,
    published_metrics,
    read_rows,
    refused,
    server,
    write_folder,
    write_rows,
)

import truthset as ts
from support import needs_shared
from truthset.harness import LocalHarness, ParHarness, RoundError, Rules

HINTS = ["red_light", "feedback_max_ids=3", "round_size=8"]
SETTINGS = {
    "plain": (Rules(), []),
    "generous": (
        Rules(hints=HINTS, opaque_ids=True),
        ["--opaque-ids", *(f"--allow-hint={hint}" for hint in HINTS)],
    ),
    "strict": (
        Rules(attempts=1, scores="none", whole_set=False),
        ["--attempts", "1", "--scores", "none", "--rounds-only"],
    ),
    "published": (Rules(unknown_column=1), ["--unknown-column", "1"]),
}


@pytest.fixture(scope="module", params=["local", "rest"])
def harnesses(request, tmp_path_factory):
    """Makes a harness for each of the settings, once. Each has its `store`."""
    root, made = tmp_path_factory.mktemp(request.param), {}
    write_folder(root / "data")

    def harness(name):
        if name not in made:
            data = SAIL_ON if name == "published" else root / "data"
            rules, flags = SETTINGS[name]
            if request.param == "local":
                made[name] = LocalHarness(data, result_dir=root / name, rules=rules)
            else:
                url = stack.enter_context(server(root / name, data, *flags)).url
                made[name] = ParHarness(url, root / "saved")
            made[name].store = ts.Store(root / name)
        return made[name]

    with contextlib.ExitStack() as stack:
        yield harness


@pytest.fixture
def start(harnesses, tmp_path):
    return lambda name="plain", **options: Agent(harnesses(name), tmp_path, **options)


def stored(agent):
    (found,) = (
        one for one in agent.harness.store.evaluations() if one.model_version == agent.session
    )
    return found


def test_a_whole_session_becomes_an_evaluation_to_slice(start):
    agent = start()
    harness, session = agent.harness, agent.session
    assert Path(harness.test_ids_request("OND", "notes", "1")).read_text() == f"{TEST}\n"
    assert Path(harness.test_ids_request("CONDDA", "notes", "1")).read_text().split() == [
        TEST,
        OTHER,
    ]
    assert harness.get_test_metadata(session, TEST) == {
        "protocol": "OND",
        "known_classes": KNOWN,
        "round_size": 6,
        "feedback_max_ids": BUDGET,
    }
    for number, ids in enumerate(ROUNDS):
        assert agent.fetch(number) == ids
        agent.post(number, "detection")
        agent.post(number, "classification", "transcription")
        agent.send(number, spans=[[ids[1], "0.5", "2"], [ids[1], "3", "4"]])
    with pytest.raises(RoundError):
        agent.fetch(3)
    agent.send(0, characterization=agent.rows("characterization", None))
    assert harness.evaluate_round_wise(TEST, 0, session) == {
        "m_acc_round_0": {"top1_accuracy_round_0": 1.0, "top3_accuracy_round_0": 1.0}
    }
    assert harness.resume_session(session) == []
    scores = agent.finish()
    assert harness.resume_session(session) == [TEST]
    assert scores["m_acc"]["full_top1"] == 8 / 16
    assert (scores["m_num_stats"]["GT_indx"], scores["m_num_stats"]["P_indx_0.5"]) == (10, 11)
    assert scores["m_is_cdt_and_is_early"]["Is CDT"] is True
    harness.terminate_session(session, logs="all went well ✓")
    assert harness.evaluate(TEST, 0, session) == scores
    logs = harness.store.path / "harness" / "logs" / f"{session}.log"
    assert logs.read_text("utf-8") == "all went well ✓"

    evaluation = stored(agent)
    assert (evaluation.model, evaluation.tests, evaluation.task) == ("fixed", TEST, "novelty")
    assert 0 < evaluation.metrics["nmi"] == scores["nmi"] < 1
    assert [one.score for one in evaluation.by("round").values()] == [1, 0.33333, 0]
    assert {key: len(one) for key, one in evaluation.by("novelty").items()} == {False: 12, True: 4}
    assert len(evaluation.where("ground_truth.metadata.loud = 0")) == 6
    assert evaluation[7].inference.annotations == {"spans": [["0.5", "2"], ["3", "4"]]}
    assert evaluation[7].inference.transcription == "line 7 , it's  he"


def test_condda_posts_clusters_each_round(start):
    agent = start(protocol="CONDDA").play(0, 1, kinds=["detection", "characterization"])
    assert agent.feedback("characterization")[0][0] == "nmi"
    assert agent.feedback("label", [IDS[6]]) == [[IDS[6], "2"]]
    scores = agent.play(2, kinds=["detection", "characterization"]).finish()
    assert (scores["m_num"]["0.5"], scores["nmi_samples"]) == (2, 16)
    assert "m_ndp" not in scores


def test_a_test_taken_at_once_scores_the_same_and_says_so(start):
    agent = start()
    assert agent.fetch(None) == IDS
    agent.post(None)
    with pytest.raises(RoundError):
        agent.fetch(1)
    assert agent.finish() == start().play().finish()
    assert "whole test at once" in stored(agent).warnings[0]
    with refused("RoundOutOfOrder", "begun in rounds"):
        start().play(0).fetch(None)


def test_rows_join_by_id(start):
    agent = start()
    for number in range(3):
        agent.fetch(number)
        kinds = "detection", "classification"
        agent.send(number, **{kind: agent.rows(kind, number)[::-1] for kind in kinds})
    assert agent.finish() == start().play().finish()


def test_each_type_of_feedback(start):
    agent = start().play(0, kinds=["detection", "classification", "transcription"])
    assert agent.feedback("classification") == agent.feedback("score") == []  # No alarm yet.
    agent.play(1, kinds=["detection", "classification", "transcription"])
    asked = [IDS[11], "no such id", IDS[6]]
    assert agent.feedback("classification", asked) == [[IDS[6], "2"], [IDS[11], str(KNOWN)]]
    assert agent.feedback("detection", asked) == [[IDS[6], "0"], [IDS[11], "1"]]
    assert agent.feedback("transcription", asked) == [[IDS[6], "3"], [IDS[11], "3"]]
    assert agent.feedback("score") == [["accuracy", str(8 / 12)]]
    with refused("InvalidFeedbackType", "'detection', 'classification'"):
        agent.feedback("answers")


def test_no_feedback_outside_the_round_last_posted(start):
    agent = start().play(0, 1)
    agent.fetch(2)
    messages = set()
    for one in (IDS[0], IDS[12], IDS[15], "known/1/é99.png"):
        with pytest.raises(ts.harness.ProtocolError) as caught:
            agent.feedback("classification", [one])
        messages.add(str(caught.value).replace(one, ""))
    assert len(messages) == 1  # It does not even say which ids exist.
    assert [row[0] for row in agent.feedback("classification")] == IDS[6:8]


def test_nothing_renews_the_budget(start):
    agent = start().play(0, 1)
    given = agent.feedback("classification", ROUNDS[1])
    assert len(given) == BUDGET
    assert agent.feedback("classification", ROUNDS[1]) == given

    def junk():
        with refused("RoundOutOfOrder", "not been fetched"):
            agent.send(9, detection=[["junk", 1]])

    for attempt in (junk, lambda: agent.play(0), lambda: agent.play(1), lambda: agent.fetch(2)):
        attempt()
        for kind in ("classification", "labels"):
            with refused("FeedbackBudgetExceeded"):
                agent.feedback(kind, ROUNDS[1][BUDGET:])
    agent.post(2)
    assert len(agent.feedback("classification")) == BUDGET


def test_an_agent_that_only_detects_has_feedback_too(start):
    agent = start()
    told = [agent.play(at, kinds=["detection"]).feedback("classification") for at in range(2)]
    assert told == [[], [[IDS[6], "2"], [IDS[7], "3"]]]


@pytest.mark.parametrize("kind", ["detection", "classification"])
def test_no_answer_can_follow_what_was_told(start, kind):
    agent = start()
    with refused("DetectionPostRequired"):
        agent.feedback("detection")
    agent.fetch(0)
    agent.send(0, detection=[[one, 1] for one in ROUNDS[0]])
    with refused("ResultsRequired", "no classification"):
        agent.feedback("score")
    assert agent.feedback(kind)
    with refused("RoundOutOfOrder", "has had feedback"):
        agent.post(0, "classification")

    agent = start().play(0)
    agent.fetch(1)
    agent.post(1, "detection")
    with refused("ResultsRequired", "round 1 has no classification"):
        agent.feedback(kind)

    agent = start().play(0)
    agent.fetch(1)
    agent.post(1, "classification")
    with refused("DetectionPostRequired"):
        agent.harness.evaluate_round_wise(TEST, 1, agent.session)
    with refused("RoundOutOfOrder"):
        agent.harness.evaluate_round_wise(TEST, 2, agent.session)


def test_rounds_come_in_order_and_only_of_the_sessions_tests(start):
    agent = start()
    for number in (1, 3, 99):
        with refused("RoundOutOfOrder", "round 0 comes first"):
            agent.fetch(number)
    with refused("BadParameter", "round_id cannot be -1"):
        agent.fetch(-1)
    with refused("test_id_invalid"):
        agent.harness.dataset_request(OTHER, 0, agent.session)
    with refused("RoundOutOfOrder", "not been fetched"):
        agent.post(0)
    agent.fetch(0)
    with refused("RoundOutOfOrder", "no results yet"):
        agent.fetch(1)
    agent.post(0)
    agent.fetch(1)
    agent.post(1, "detection")
    with refused("RoundOutOfOrder", "round 1 has no classification"):
        agent.fetch(2)
    with refused("RoundOutOfOrder", "takes no more results"):
        agent.post(0, "transcription")


def test_a_resumed_run_repeats_from_round_0_and_is_told_the_same(start):
    def run(agent, numbers):
        kinds = "classification", "score"
        return [agent.play(number).feedback(kind) for number in numbers for kind in kinds]

    clean, crashed = start(), start()
    told = run(clean, range(3))
    assert run(crashed, range(3)) == run(crashed, range(3)) == told
    assert crashed.finish() == clean.finish()


BAD_POSTS = {
    "short": (
        lambda rows: rows[:-1],
        "5 rows, but round 0 has 6 ids: there is no row for 'known/1/é5",
    ),
    "empty": (lambda rows: [], "0 rows"),
    "doubled": (lambda rows: rows + rows, "row 7: .* is also in row 1"),
    "later id": (lambda rows: [*rows, [IDS[9], *rows[0][1:]]], "row 7: .* is not an id of round 0"),
    "first id": (lambda rows: [["x.png", *rows[0][1:]], *rows], "row 1: 'x.png' is not an id"),
    "fused": (lambda rows: [rows[0] + rows[1], *rows[1:]], "row 1: it has 11 scores"),
    "narrow": (lambda rows: [row[:3] for row in rows], "2 scores, but score 5 is the unknown"),
    "word": (lambda rows: [*rows[:5], [*rows[5][:5], "high"]], "row 6: column 5 .* 'high'"),
    "nan": (lambda rows: [*rows[:5], [*rows[5][:5], "nan"]], "row 6: column 5 .* 'nan'"),
    "logit": (lambda rows: [[*rows[0][:5], 1.5], *rows[1:]], "row 1: .* a number from 0 to 1"),
}


@pytest.mark.parametrize("fault", BAD_POSTS)
def test_a_bad_post_is_refused_with_its_row_and_changes_nothing(start, fault):
    agent, (spoil, words) = start(), BAD_POSTS[fault]
    agent.fetch(0)
    other = [[one, 1] for one in ROUNDS[0]]
    with refused("MalformedResults", words):
        agent.send(0, detection=other, classification=spoil(agent.rows("classification", 0)))
    agent.play(0, 1)


def test_a_post_may_be_repeated_but_not_changed(start):
    agent = start().play(0, 0)
    changed = agent.rows("classification", 0)
    changed[3][1] = 0.11
    with refused("ResultsRepost", "row of 'known/3/é3.png' differs"):
        agent.send(0, transcription=[[one, "x"] for one in ROUNDS[0]], classification=changed)
    with refused("DetectionRepost"):
        agent.send(0, detection=[[one, 1] for one in ROUNDS[0]])
    with refused("BadParameter", "did you mean 'classification'"):
        agent.send(0, clasification=changed)
    agent.post(0, "transcription")
    agent.fetch(1)
    with refused("MalformedResults", "6 scores, but those of round 0 have 5"):
        agent.send(1, classification=[[*row, 0] for row in agent.rows("classification", 1)])
    assert agent.play(1, 2).finish() == start().play().finish()


def test_an_oversized_post_is_refused(start, tmp_path):
    agent = start()
    agent.fetch(0)
    (path := tmp_path / "big.csv").write_bytes(b"0" * (64 * 2**20 + 1))
    with refused("TooLarge", "64 MiB"):
        agent.harness.post_results({"detection": path}, TEST, 0, agent.session)
    path.write_bytes(b"a\n" * 1_000_001)
    with refused("TooLarge", "1,000,000 lines"):
        agent.harness.post_results({"detection": path}, TEST, 0, agent.session)
    with refused("TooLarge", "at most 16 types"):
        for number in range(17):
            agent.send(0, **{f"note{number}": [[IDS[0], "x"]]})


def test_only_a_whole_completed_test_is_scored(start):
    agent = start().play()
    with refused("TestInProcess"):
        agent.harness.evaluate(TEST, 0, agent.session)
    assert agent.finish() == agent.finish()
    assert len(stored(agent)) == len(IDS)
    for request in (lambda: agent.fetch(0), lambda: agent.post(2), lambda: agent.feedback("score")):
        with refused("TestCompleted"):
            request()
    with refused("TestAbandoned", "round 2 was not fetched"):
        start().play(0, 1).finish()


def test_a_session_ends_for_good_and_an_unknown_one_is_refused(start):
    agent = start().play(0)
    harness = agent.harness
    for _ in range(2):
        harness.terminate_session(agent.session, "logs")
    for request in (
        lambda: agent.fetch(1),
        lambda: harness.resume_session(agent.session),
        lambda: harness.terminate_session(agent.session, "other logs"),
    ):
        with refused("SessionEnded"):
            request()
    with refused("session_id_invalid"):
        harness.terminate_session("nobody")


def test_a_baseline_adds_the_reaction(start):
    agent, baseline = start().play(), start().play()
    agent.finish()
    with refused("TestInProcess", "baseline"):
        agent.harness.evaluate(TEST, 0, agent.session, baseline.session)
    accuracy = baseline.finish()["m_acc"]
    reaction = agent.harness.evaluate(TEST, 0, agent.session, baseline.session)["m_nrp"]
    assert reaction["M_nrp_post_top3"] == 100 * accuracy["post_top3"] / accuracy["pre_top3"] > 0


@pytest.mark.parametrize(
    ("test", "protocol", "domain", "reason"),
    [
        (f"../../CONDDA/notes/{TEST}", "OND", "notes", "test_id_invalid"),
        (TEST, "OND", "../CONDDA/notes", "BadDomain"),
        (TEST, "..", "data", "BadDomain"),
        (TEST, "OND\0", "notes", "BadParameter"),
        (" ", "OND", "notes", "EmptyFile"),
    ],
)
def test_names_are_never_paths(harnesses, test, protocol, domain, reason):
    with refused(reason):
        harnesses("plain").session_request([test], protocol, domain, "agent", [], 0.5)


def test_a_hint_needs_the_operators_leave_and_ends_with_its_session(start):
    for name, hint in [
        ("plain", "red_light"),
        ("plain", "feedback_max_ids=5000"),
        ("generous", "feedback_max_ids=4"),
        ("generous", "prop_novel=1"),
        ("generous", "round_size=1"),
    ]:
        with refused("HintNotAllowed"):
            start(name, hints=[hint])
    agent = start("generous", hints=["red_light", "feedback_max_ids=3"])
    red_light = agent.harness.get_test_metadata(agent.session, TEST)["red_light"]
    for number, told in enumerate([0, 3, 3]):
        ids = agent.fetch(number)
        assert (red_light in ids) == (number == CHANGE // 6)
        agent.send(number, detection=[[one, 0] for one in ids])
        assert len(agent.feedback("detection")) == told
    agent.finish()
    assert stored(agent).warnings == ["the agent had the hints red_light, feedback_max_ids=3"]
    later = start("generous").play(0, 1)
    assert "red_light" not in later.harness.get_test_metadata(later.session, TEST)
    assert len(later.feedback("detection")) == BUDGET
    assert len(start("generous", hints=["round_size=8"]).fetch(0)) == 8


def test_opaque_ids_say_nothing_and_only_the_operator_has_their_key(start):
    agent = start("generous")
    served = agent.fetch(None)
    assert not any("no" in one.removesuffix(".png") or "/" in one for one in served)
    assert set(served).isdisjoint(start("generous", test=OTHER).fetch(None))
    key = agent.harness.store.path / "harness" / "opaque-ids" / "OND" / "notes" / f"{TEST}.csv"
    assert read_rows(key)[1:] == [list(pair) for pair in zip(served, IDS, strict=True)]
    with refused("MalformedResults", "is not an id"):
        agent.post(None)
    agent.post(None, ids=served)
    assert agent.feedback("labels", served[2:3]) == [[served[2], str(LABELS[2])]]
    assert agent.finish() == start().play().finish()
    assert [one.sample.id for one in stored(agent)] == IDS


def test_an_operator_can_withhold_scores_and_second_attempts(start):
    agent, scout = start("strict"), start("strict")
    with refused("RoundOutOfOrder", "only in rounds"):
        scout.fetch(None)
    agent.play()
    with refused("NoAttemptsLeft"):
        scout.fetch(0)
    with refused("ScoresWithheld"):
        agent.harness.evaluate_round_wise(TEST, 0, agent.session)
    with refused("InvalidFeedbackType"):
        agent.feedback("score")
    assert agent.finish() == {}
    assert stored(agent).score == 0.5


@needs_shared
@pytest.mark.parametrize("test", PUBLISHED_TESTS)
def test_the_published_tests_give_the_published_numbers(harnesses, tmp_path, test):
    harness, expected, rounds = harnesses("published"), published()[test], {}
    session = harness.session_request([test], "OND", expected["domain"], "canned", [], 0.5)
    assert harness.get_test_metadata(session, test) == expected["metadata"]
    answers = {kind: iter(canned(test, kind)) for kind in ("detection", "classification")}
    for number in range(expected["rounds"]):
        count = len(read_rows(harness.dataset_request(test, number, session)))
        for kind, rows in answers.items():
            path = write_rows(tmp_path / "round.csv", itertools.islice(rows, count))
            harness.post_results({kind: path}, test, number, session)
        rounds |= harness.evaluate_round_wise(test, number, session)
    harness.complete_test(session, test)
    ours = flat(harness.evaluate(test, 0, session) | rounds)
    theirs = published_metrics(test, "evaluate", "evaluate_round_wise", "on_novel")
    # This harness reads column 1 as unknown, as sail-on-client does only for images.
    left_out = ("m_nrp",) if expected["domain"] == "image_classification" else ("m_nrp", "m_ndp")
    names = [name for name in theirs if not name.startswith(left_out)]
    assert [ours[name] for name in names] == pytest.approx(
        [theirs[name] for name in names], abs=1e-9
    )
