"""The transcript evaluator. It returns columns, and declares its metrics."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.fields import find_field
from truthset_evaluators.measures.definitions import Ratio, Sum
from truthset_schemas.annotation import TextSegment
from truthset_schemas.errors import InputError
from truthset_schemas.match import SampleResult
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.results import Batch, BatchResult

_EDITS = {"replace": "substitution", "delete": "deletion", "insert": "insertion"}
_NO_WORD = None, None


class _Text(NamedTuple):
    """A transcript as it is compared. `places` has each word's start and end in the original."""

    field: str
    letters: str
    words: list[str]
    places: list[tuple[int, int]]

    def word(self, index: int) -> tuple[TextSegment, str]:
        return TextSegment(self.field, *self.places[index]), self.words[index]


class TranscriptEvaluator(Evaluator):
    """Word and character error rates: all edits, divided by all true words or characters.

    Any white space separates words. Each edit of a word is a match, whose labels are the words and
    whose metric `edit` is `substitution`, `deletion` or `insertion`. A sample's score is 1 less
    its edits divided by the number of words in its longer text.

    Parameters
    ----------
    ignore_case
        Compare the texts in lower case.
    ignore_punctuation
        Delete all that Unicode calls punctuation, so that `don't` is `dont`. With either option,
        one space stands between the words whose characters are compared.
    ground_truth_field, inference_field
        The field to score, dotted if it is nested. Needed only if several hold text.
    """

    task = "transcripts"
    score_metric = "wer"
    measures = {  # noqa: RUF012
        "wer": Ratio("word_errors", "words", lower_is_better=True),
        "cer": Ratio("character_errors", "characters", lower_is_better=True),
        **{f"{kind}s": Sum(f"{kind}s", lower_is_better=True) for kind in _EDITS.values()},
        "words": Sum("words", lower_is_better=False, description="The number of true words"),
        "characters": Sum("characters", lower_is_better=False),
    }

    def __init__(
        self,
        *,
        ignore_case: bool = False,
        ignore_punctuation: bool = False,
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
    ) -> None:
        for name, flag in ("ignore_case", ignore_case), ("ignore_punctuation", ignore_punctuation):
            if flag not in (True, False):
                raise InputError(f"{name} cannot be {flag!r}: it takes True or False")
        self.ignore_case, self.ignore_punctuation = ignore_case, ignore_punctuation
        self.ground_truth_field, self.inference_field = ground_truth_field, inference_field

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Align one transcript."""
        return self._evaluate(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Align many transcripts, and return a `BatchResult`."""
        return self._evaluate(batch)

    def for_parts(self, batch: Batch) -> Evaluator:
        """Return this evaluator, since each transcript is scored on its own."""
        return self

    def _evaluate(self, batch: Batch) -> BatchResult:
        true = self._texts(batch, "ground_truth", self.ground_truth_field)
        heard = self._texts(batch, "inference", self.inference_field)
        pairs = list(zip(true, heard, strict=True))
        edits: list[Any] = [Levenshtein.editops(a.words, b.words).as_list() for a, b in pairs]
        counts, tags = list(map(len, edits)), [[edit[0] for edit in own] for own in edits]
        rows = [(pair, edit) for pair, own in zip(pairs, edits, strict=True) for edit in own]
        targets = [_NO_WORD if tag == "insert" else a.word(at) for (a, _), (tag, at, _) in rows]
        sources = [_NO_WORD if tag == "delete" else b.word(at) for (_, b), (tag, _, at) in rows]
        kinds = [_EDITS[tag] for own in tags for tag in own]
        matches = MatchColumns(
            source_value=[place for place, _ in sources],
            source_label=[word for _, word in sources],
            target_value=[place for place, _ in targets],
            target_label=[word for _, word in targets],
            affinity=[kind == "substitution" for kind in kinds],
            score=[0] * len(rows),
            metrics={"edit": kinds},
        )
        metrics = {
            "words": [len(text.words) for text in true],
            "word_errors": counts,
            "characters": [len(text.letters) for text in true],
            "character_errors": [Levenshtein.distance(a.letters, b.letters) for a, b in pairs],
            **{f"{kind}s": [own.count(tag) for own in tags] for tag, kind in _EDITS.items()},
        }
        scores = [Levenshtein.normalized_similarity(a.words, b.words) for a, b in pairs]
        return BatchResult.from_arrays(
            batch, scores=scores, metrics=metrics, matches=matches, match_counts=counts
        )

    def _texts(self, batch: Batch, side: str, name: str | None) -> list[_Text]:
        field, texts = find_field(getattr(batch, f"{side}s"), str, name, option=f"{side}_field")
        for sample_id, text in zip(batch.sample_ids, texts, strict=True):
            if not isinstance(text, str):
                raise InputError(
                    f"{side}.{field} of sample {sample_id} cannot be {text!r:.60}: it takes "
                    "text, which is empty if nothing was said"
                )
        return [self._split(f"{side}.{field}", text) for text in texts]

    def _split(self, field: str, text: str) -> _Text:
        places = [word.span() for word in re.finditer(r"\S+", text)]
        if not (self.ignore_case or self.ignore_punctuation):
            return _Text(field, text.strip(), text.split(), places)
        words = (text.lower() if self.ignore_case else text).split()
        if self.ignore_punctuation:
            words = list(map(_without_punctuation, words))
            places = [place for place, word in zip(places, words, strict=True) if word]
            words = list(filter(None, words))
        return _Text(field, " ".join(words), words, places)


@functools.lru_cache(maxsize=2**16)
def _without_punctuation(word: str) -> str:
    return "".join(letter for letter in word if unicodedata.category(letter)[0] != "P")
