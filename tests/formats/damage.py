"""Damages the specimens at random. As a script, it runs for longer: `damage.py ROUNDS SEED`."""

import contextlib
import gzip
import io
import json
import random
import re
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

from specimens import SPECIMENS, contents, save, zipped

import truthset as ts

NUMBERS = [
    *("0", "-1", "1", "2", "3", "7", "0.5", "-0.0", "1e308", "-1e308", "1e-320", "1e999", "255"),
    *("262143", "262144", "2147483647", "2147483648", "9007199254740993", "9223372036854775807"),
    *("-9223372036854775808", "9" * 25, "9" * 5000, "NaN", "Infinity"),
]
WORDS = [
    *("", " ", "\n", "\r", "\t", ",", ";", "|", '"', "'", "\\", "/", "..", "#", "# ", ":", "- "),
    *("[", "]", "{", "}", "<", ">", "&", "*", "=", "\0", "²", "٣", "1,234", "1.234,5", "1_0"),
    *("nan", "inf", "NA", "true", "null", "\\ud800", "x" * 300, "[[1], 2]", "{1: 2}", "\x85"),
]
VALUES = [None, True, "", "x", "\ud800", "\0", [], {}, [[]], [None], [{}], {"a": []}, [0, 1], "1"]


def damaged_json(data, draw):
    """The same but for one value, which is replaced, removed or repeated."""
    if not isinstance(data, dict | list) or not data or draw.random() < 0.12:
        if isinstance(data, str) and data and draw.random() < 0.5:
            at = draw.randrange(len(data))
            return data[:at] + chr(draw.randrange(32, 128)) * draw.choice([0, 1, 1, 12]) + data[at:]
        is_number = draw.random() < (0.8 if isinstance(data, int | float) else 0.2)
        return json.loads(draw.choice(NUMBERS)[:30]) if is_number else draw.choice(VALUES)
    keys = list(data) if isinstance(data, dict) else range(len(data))
    sizes = [len(str(data[key])) ** 0.7 for key in keys]
    key, data, roll = draw.choices(keys, sizes)[0], data.copy(), draw.random()
    if roll < 0.06:
        del data[key]
    elif roll < 0.12 and isinstance(data, list):
        data.append(data[key])
    else:
        data[key] = damaged_json(data[key], draw)
    return data


def damaged_text(text, draw):
    """Words and numbers are replaced, and lines are lost, repeated or swapped."""
    if draw.random() < 0.25:
        lines = text.splitlines(keepends=True)
        return "".join(draw.choices(lines, k=draw.randrange(len(lines) + 2))) if lines else ""
    parts = re.split(r"([\w.]+)", text)
    at = draw.randrange(len(parts))
    new = draw.choice(draw.choice([NUMBERS, WORDS, parts]))
    parts[at] = draw.choice([new, new, parts[at] + new])
    return "".join(parts)


def damaged_bytes(data, draw):
    at = draw.randrange(len(data) + 1)
    new = draw.choice([draw.randbytes(1), draw.randbytes(4), b"\xff\xff\xff\x7f", b"\0", b"9"])
    return data[:at] + draw.choice([new + data[at + len(new) :]] * 6 + [new + data[at:], b""])


def damaged(name, content, draw):
    if isinstance(content, bytes):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as file:
            if draw.random() < 0.7:
                inside = {one: file.read(one) for one in file.namelist()}
                one = draw.choice(list(inside))
                own = inside[one].decode() if one.endswith(".json") else inside[one]
                return zipped(inside | {one: damaged(one, own, draw)})
        return damaged_bytes(content, draw)
    roll = draw.random()
    if roll < 0.1:
        encoded = content.encode(draw.choice(["utf-8", "utf-16"]))
        return damaged_bytes(draw.choice([bytes, bytes, gzip.compress])(encoded), draw)
    if name.endswith(".json") and roll < 0.85:
        return json.dumps(damaged_json(json.loads(content), draw)).encode()
    for _ in range(draw.choice([1, 1, 2, 3])):
        content = damaged_text(content, draw)
    return content.encode()


def trials(title, rounds, seed, folder):
    """Read and score damaged copies in the current `folder`. Yields how each one ends."""
    specimen, draw = SPECIMENS[title], random.Random(f"{title} {seed}")
    save(specimen.files, folder)
    for _ in range(rounds):
        name = draw.choice(list(specimen.files))
        content = damaged(name, specimen.files[name], draw)
        save({name: content}, folder)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                warnings.simplefilter("error", RuntimeWarning)  # As when NumPy overflows.
                case, predictions = specimen.read()
                contents(case, predictions)
                ts.evaluate(predictions, case, draw.choice(specimen.evaluators))
            yield "read"
        except ts.TruthsetError:
            yield "refused"
        except Exception:
            yield f"{name} = {content[:1500]!r}\n{traceback.format_exc(-3)}"
        save({name: specimen.files[name]}, folder)


if __name__ == "__main__":
    import logging
    import os

    logging.disable()  # tifffile logs each fault that it meets.

    failed = False
    for title in sys.argv[3:] or SPECIMENS:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            ends = Counter(trials(title, int(sys.argv[1]), sys.argv[2], Path(scratch)))
            os.chdir("..")
        print(f"{title}: {ends.pop('read', 0)} read, {ends.pop('refused', 0)} refused", flush=True)
        for fault in {tuple(one.splitlines()[-4:-1]): one for one in ends}.values():
            print(fault)
            failed = True
    sys.exit(failed)
