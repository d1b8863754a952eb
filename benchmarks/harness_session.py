"""One session of SAIL-ON's 2,560-row test, on the LocalHarness of truthset or of sail-on-client.

Arguments: `truthset` or `sail-on-client`, the data folder, and a folder of each round's files.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

TEST, DOMAIN, ROUNDS = "OND.54011215.0000.1236", "image_classification", 26
KINDS = "detection", "classification"


def take_round(harness, session, test, number, files):
    """Fetch it, post both results, and ask for labels. Returns the labels."""
    ids = Path(harness.dataset_request(test, number, session)).read_text().split()
    for kind in KINDS:
        harness.post_results({kind: f"{files}/{kind}.{number}.csv"}, test, number, session)
    path = harness.get_feedback_request(ids[:10], "classification", test, number, session)
    return Path(path).read_text()


def take_test(harness, files):
    """Returns all the feedback, and the scores."""
    session = harness.session_request([TEST], "OND", DOMAIN, "canned", [], 0.5)
    harness.get_test_metadata(session, TEST)
    told = [take_round(harness, session, TEST, number, files) for number in range(ROUNDS)]
    harness.complete_test(session, TEST)
    scores = harness.evaluate(TEST, 0, session)
    harness.terminate_session(session)
    return told, scores


if __name__ == "__main__":
    name, data, files = sys.argv[1:]
    if name == "truthset":
        import pyarrow.parquet  # noqa: F401  Neither side's imports are timed, and this one is lazy.

        from truthset.harness import LocalHarness
    else:
        from sail_on_client.harness.local_harness import LocalHarness

    with tempfile.TemporaryDirectory() as results:
        start, truth = time.perf_counter(), f"{data}/OND/{DOMAIN}"
        harness = LocalHarness(
            data_dir=data, gt_dir=truth, gt_config=f"{truth}/{DOMAIN}.json", result_dir=results
        )
        told, scores = take_test(harness, files)
        seconds = time.perf_counter() - start
    stats = [
        scores[key][name] for key in ("m_acc", "m_ndp", "m_num") for name in sorted(scores[key])
    ]
    stats += [int(line.rpartition(",")[2]) for text in told for line in text.split()]
    print(json.dumps({"seconds": seconds, "stats": list(map(float, stats))}))
