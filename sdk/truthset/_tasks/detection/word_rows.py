"""Rows of a word and some numbers, from many text files, as one table."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from truthset._io.limits import MAX_COORDINATE
from truthset._tasks.detection.reading import Reading
from truthset._tasks.detection.text_rows import lines_of, refuse_other_format
from truthset_native import FloatGrid, Ints
from truthset_schemas.errors import InputError, shown

# Given a row's text, returns its word and its numbers, or None if it is not a row of objects.
Parser = Callable[[str], tuple[str, list[float]] | None]


@dataclass(frozen=True)
class WordRows:
    """For each row: its file among `paths`, its line, its word among `words`, and its numbers."""

    paths: list[Path]
    words: list[str]
    files: Ints
    lines: Ints
    codes: Ints
    numbers: FloatGrid

    @classmethod
    def read(
        cls, paths: Iterable[Path], parse: Parser, width: int, kind: str, form: str
    ) -> WordRows:
        """Read files of a `kind`. A row without `width` finite numbers "should be `form`"."""
        paths, codes = list(paths), dict[str, int]()
        keys, tables = [], [np.zeros((0, width))]
        for index, path in enumerate(paths):
            lines, values = [], []
            for number, text in lines_of(path):
                if row := parse(text):
                    lines.append((number, text))
                    keys.append((index, number, codes.setdefault(row[0], len(codes))))
                    values += row[1] if row[0] and len(row[1]) == width else [np.nan] * width
            tables.append(np.array(values, np.float64).reshape(-1, width))
            if not (is_valid := (np.abs(tables[-1]) < MAX_COORDINATE).all(axis=1)).all():
                refuse_other_format(path, kind)
                number, text = lines[is_valid.argmin()]
                raise InputError(f"{path}: line {number} is {shown(text)}, but should be {form}")
        columns = np.array(keys, np.int64).reshape(-1, 3).T
        return cls(paths, list(codes), columns[0], columns[1], columns[2], np.concatenate(tables))

    def __len__(self) -> int:
        return len(self.files)

    def place(self, row: int) -> str:
        """Describe where a row is, for a message."""
        return f"{self.paths[self.files[row]]}: line {self.lines[row]}"

    def take(self, rows: Ints) -> WordRows:
        """Select rows by index."""
        parts = {name: getattr(self, name)[rows] for name in ("files", "lines", "codes", "numbers")}
        return replace(self, **parts)

    def settle_repeats(self, reading: Reading) -> WordRows:
        """Report rows that repeat others of their file, and leave them out if asked to."""
        table = np.column_stack([self.files, self.codes, self.numbers + 0.0])
        keys = table.view(np.dtype((np.void, 8 * table.shape[1]))).ravel()
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        repeated = np.delete(np.arange(len(self)), firsts)
        if len(repeated) and reading.drops_repeats(len(repeated), self.place(repeated[0])):
            return self.take(firsts)
        return self

    def by_sample(self, samples: Ints, count: int) -> tuple[WordRows, Ints]:
        """Sort the rows stably, given each one's sample. Returns each sample's offset too."""
        order = np.argsort(samples, kind="stable")
        return self.take(order), np.searchsorted(samples[order], np.arange(count + 1))
