"""Reads CoNLL columns, and turns sequences of tags into spans of tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from truthset._tasks.reading import FileReading
from truthset_schemas.errors import InputError, counted, listed, option, shown

# The prefixes of a well-formed span in each scheme. In `io`, a tag may be a bare class.
SCHEMES = {"iob2": "BI*", "bioes": "S|BI*E", "bilou": "U|BI*L", "io": "I+"}
_TAG = re.compile(r"([BIMELSU])(?:-(.+))?")
_MISSPELT = re.compile(r"(?i)[biesul][-_].+|.+[-_][biesul]|o|\d+")
_CONTINUES, _LEAVES_OPEN = "IMEL", "BIM"


class Sentence(NamedTuple):
    """`place` is where it starts in its file. A file of tags alone has no `tokens`."""

    id: str
    place: str
    tokens: list[str] | None
    tags: list[str]
    metadata: dict[str, object]
    lines: list[int] | None = None


def read_columns(
    file: FileReading, lines: list[str], column: int | None, flag: str
) -> list[Sentence]:
    """Return the sentences of a file with a token on each line. `column` counts from 1."""
    sentences: list[Sentence] = []
    rows: list[tuple[int, list[str]]] = []
    document = width = 0
    for number, line in enumerate([*lines, ""], 1):
        cells = [cell.strip(" ") for cell in line.strip(" \t").split("\t" if "\t" in line else " ")]
        cells = list(filter(None, cells))
        starts_document = cells[:1] == ["-DOCSTART-"]
        if cells and not starts_document:
            if not rows and _is_comment(line, cells[-1]):
                continue
            width = width or len(cells)
            if len(cells) < (column or min(width, 2)):
                raise InputError(
                    f"{file.path}: line {number} is {shown(line)}, which lacks a token or its tag"
                )
            rows.append((number, cells))
        elif rows:
            tokens = [row[0] for _, row in rows] if width > 1 else None
            tags, numbers = [row[(column or 0) - 1] for _, row in rows], [at for at, _ in rows]
            metadata: dict[str, object] = {"document": document} if document else {}
            key, place = str(len(sentences) + 1), f"line {numbers[0]}"
            sentences.append(Sentence(key, place, tokens, tags, metadata, numbers))
            rows = []
        document += starts_document
    if not sentences:
        raise InputError(f"{file.path}: the file has no tokens")
    is_assumed = column is None and width > 2
    file.record("tag column", str(column or "the last"), flag, assumed=is_assumed)
    return sentences


def _is_comment(line: str, last_cell: str) -> bool:
    """`#` can be a token too."""
    is_tagged = last_cell == "O" or ("-" in last_cell and _TAG.fullmatch(last_cell))
    return line.startswith("# ") and not is_tagged and len(line.split()) > 2


def spans_of_tags(
    file: FileReading, sentences: list[Sentence], scheme: str | None
) -> list[list[tuple[int, int, str]]]:
    """Return each sentence's spans, as the first and the last token's index and the class."""
    parsed = _parse_tags(file, sentences, scheme)
    found = [list(_runs([parsed[tag] for tag in sentence.tags])) for sentence in sentences]
    pattern = re.compile(SCHEMES[scheme] if scheme else ".*")
    kept = [[run[:3] for run in runs if pattern.fullmatch(run[3])] for runs in found]
    if scheme:
        dropped = counted(sum(map(len, found)) - sum(map(len, kept)), "ill-formed span")
        file.record("tags", f"{scheme}, without {dropped}", "--scheme", assumed=False)
    else:
        strays = sum(run[3][0] in _CONTINUES for runs in found for run in runs)
        value = f"any scheme, with {counted(strays, 'span')} begun by an inside or end tag"
        file.record("tags", value, "--scheme", assumed=strays > 0)
    return kept


def _parse_tags(
    file: FileReading, sentences: list[Sentence], scheme: str | None
) -> dict[str, tuple[str, str]]:
    """Return the prefix and the class of each distinct tag."""
    tags = dict.fromkeys(tag for sentence in sentences for tag in sentence.tags if tag != "O")
    are_bare = not any("-" in tag and _TAG.fullmatch(tag) for tag in tags) and (
        scheme == "io" or (scheme is None and not all(map(_TAG.fullmatch, tags)))
    )
    parsed = {"O": ("O", "")}
    for tag in tags:
        parts = _TAG.fullmatch(tag)
        if are_bare and not _MISSPELT.fullmatch(tag):
            parsed[tag] = "I", tag
        elif parts and (scheme is None or parts[1] in SCHEMES[scheme]):
            parsed[tag] = parts[1], parts[2] or "span"
        else:
            sentence = next(sentence for sentence in sentences if tag in sentence.tags)
            at = sentence.tags.index(tag)
            place = f"line {sentence.lines[at]}" if sentence.lines else sentence.place
            raise InputError(
                f"{file.path}: {place} has the tag {shown(tag)}, which is not of "
                f"{scheme or 'any scheme'}. A tag is O, or a prefix and a class, as in B-PER"
            )
    if are_bare and scheme is None:
        file.warnings.append(
            f"{file.path}: its tags, {listed(tags)}, have no prefixes, so each run of one tag is a "
            f"span. If that is meant, set {option('scheme')} to io"
        )
    return parsed


def _runs(tags: list[tuple[str, str]]) -> Iterator[tuple[int, int, str, str]]:
    """Yield each span's first and last index, class and prefixes, as conlleval finds them."""
    first = 0
    for index, (prefix, label) in enumerate(tags):
        following, its_label = tags[index + 1] if index + 1 < len(tags) else ("O", "")
        if not (prefix in _LEAVES_OPEN and following in _CONTINUES and its_label == label):
            if prefix != "O":
                yield first, index, label, "".join(tag[0] for tag in tags[first : index + 1])
            first = index + 1
