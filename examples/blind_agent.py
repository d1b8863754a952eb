"""An agent that takes a SAIL-ON test, unchanged on either harness.

    python examples/blind_agent.py                  makes a small test, and takes it in this process
    python examples/blind_agent.py --write DIR      writes that test, for `truthset harness serve`
    python examples/blind_agent.py --url URL        takes it from that server

Each sample is a reading of a sensor, and its id holds the reading, so no media are needed. Known
machines hum at 100, 200 and 300 Hz. Partway through, one at 400 Hz joins them.
"""

import argparse
import csv
import itertools
import json
import random
import tempfile
from pathlib import Path

from truthset.harness import LocalHarness, ParHarness, RoundError

PROTOCOL, DOMAIN = "OND", "machine_hum"


def take_tests(harness, scratch):
    """The agent. It does not know where the harness runs."""
    tests = Path(harness.test_ids_request(PROTOCOL, DOMAIN, "1")).read_text().split()
    session = harness.session_request(tests, PROTOCOL, DOMAIN, "nearest-hum", [], 0.5)
    for test in tests:
        known = harness.get_test_metadata(session, test)["known_classes"]
        changed = 0.0
        for number in itertools.count():
            try:
                ids = Path(harness.dataset_request(test, number, session)).read_text().split()
            except RoundError:
                break
            rows = {"detection": [], "classification": []}
            for sample_id in ids:
                hertz = float(sample_id.partition("@")[2])
                class_scores = [max(0, 1 - abs(hertz - 100 * (c + 1)) / 80) for c in range(known)]
                changed = max(changed, float(max(class_scores) == 0))
                rows["detection"].append([sample_id, changed])
                rows["classification"].append([sample_id, *class_scores, 1 - max(class_scores)])
            files = {kind: write_csv(scratch / f"{kind}.csv", rows[kind]) for kind in rows}
            harness.post_results(files, test, number, session)
            feedback = harness.get_feedback_request([], "score", test, number, session)
            print(f"round {number}:", Path(feedback).read_text().strip() or "no feedback yet")
        harness.complete_test(session, test)
        scores = harness.evaluate(test, 0, session)
        first, alarm = (scores["m_num_stats"][key] for key in ("GT_indx", "P_indx_0.5"))
        print(f"{test}: novelty began at sample {first}, and was detected at {alarm}")
        print(f"{test}: top-1 accuracy {scores['m_acc']['full_top1']}")
    harness.terminate_session(session, logs="nothing to report")


def write_test(data_dir):
    """Write the test's files. A new domain needs only a map of its columns."""
    folder = data_dir / PROTOCOL / DOMAIN
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = random.Random(1), [["reading", "novel", "machine"]]
    for number in range(120):
        machine = rng.randrange(3 if number < 70 else 4)
        hertz = rng.gauss(100 * (machine + 1), 22)
        rows.append([f"{number}@{hertz:.1f}", int(machine == 3), machine])
    write_csv(folder / "OND.1.1.1_single_df.csv", rows)
    metadata = {"protocol": PROTOCOL, "known_classes": 3, "round_size": 20, "feedback_max_ids": 5}
    (folder / "OND.1.1.1_metadata.json").write_text(json.dumps(metadata))
    (folder / f"{DOMAIN}.json").write_text(json.dumps({"id": 0, "novel": 1, "classification": 2}))
    return data_dir


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--url")
    parser.add_argument("--write", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if options.write:
            write_test(options.write)
        elif options.url:
            take_tests(ParHarness(options.url, scratch), scratch)
        else:
            take_tests(LocalHarness(write_test(scratch / "tests")), scratch)
