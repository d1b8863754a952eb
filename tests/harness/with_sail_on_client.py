"""Runs in sail-on-client's environment: whole sessions, in the order that its protocols call.

Arguments: the server's URL, the data folder, and a scratch folder.
"""

import csv
import gzip
import itertools
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sail_on_client.errors import ProtocolError, RoundError
from sail_on_client.harness.par_harness import ParHarness

URL, DATA, SCRATCH = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])


def canned(test, kind):
    for path in (DATA / "canned").glob(f"{test}_{kind}.csv*"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
            return list(csv.reader(file))
    return []


def post(harness, session, test, number, kind, rows):
    path = SCRATCH / f"{session}.{kind}.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    harness.post_results({kind: str(path)}, test, number, session)


def take(harness, session, test, kinds, last=None):
    answers, told = {kind: iter(canned(test, kind)) for kind in kinds}, []
    for number in itertools.islice(itertools.count(), last):
        try:
            ids = Path(harness.dataset_request(test, number, session)).read_text().split()
        except RoundError:
            break
        for kind, rows in answers.items():
            post(harness, session, test, number, kind, itertools.islice(rows, len(ids)))
        for kind in ("classification", "score", *kinds[2:]):
            path = harness.get_feedback_request(ids[:5], kind, test, number, session)
            told.append([kind, Path(path).read_text()])
    return told


def run(domain, place):
    harness = ParHarness(URL, str(SCRATCH))
    (assumptions := SCRATCH / f"{domain}.{place}.json").write_text("{}")
    listed = harness.test_ids_request("OND", domain, str(place), str(assumptions))
    test = Path(listed).read_text().split()[place]
    session = harness.session_request([test], "OND", domain, "0.30.0", [], 0.5)
    kinds = ["detection", "classification", *["transcription"] * (domain == "transcripts")]
    take(harness, session, test, kinds, last=2)  # It is cut off here, and resumed.
    found = {
        "before": harness.resume_session(session),
        "metadata": harness.get_test_metadata(session, test),
        "told": take(harness, session, test, kinds),
    }
    if rows := canned(test, "characterization"):
        post(harness, session, test, 0, "characterization", rows)
    harness.complete_test(session, test)
    found |= {
        "after": harness.resume_session(session),
        "scores": harness.evaluate(test, 0, session),
    }
    harness.terminate_session(session)
    return test, found


def cheat():
    try:
        ParHarness(URL, str(SCRATCH)).session_request(
            ["OND.1.1.1234"], "OND", "image_classification", "cheat", ["red_light"], 0.5
        )
    except ProtocolError as error:
        return "refusal", error.reason
    return "refusal", None


# The client sleeps for 8 seconds at the end of each test, and after each refusal.
with ThreadPoolExecutor(5) as pool:
    tests = [("image_classification", 1), ("activity_recognition", 0), ("transcripts", 0)]
    jobs = [pool.submit(run, *one) for one in [*tests, ("image_classification", 0)]]
    print(json.dumps(dict(job.result() for job in [*jobs, pool.submit(cheat)])))
