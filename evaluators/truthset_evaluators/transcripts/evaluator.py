"""The transcript evaluator. It returns columns, and declares its metrics."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.fields import find_field
from truthset_evaluators.measures.definitions import Ratio, Sum
from truthset_schemas.annotation import TextSegment
from truthset_schemas.errors import InputError, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match import SampleResult
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.results import Batch, BatchResult
from truthset_schemas.settings import FLAG, validate_settings

_EDITS = {"replace": "substitution", "delete": "deletion", "insert": "insertion"}


class _Text(NamedTuple):
    """A transcript as it is compared. `places` has each word's start and end in the original."""

    field: str
    characters: str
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
    measures = FrozenDict(
        wer=Ratio("word_errors", "words", lower_is_better=True),
        cer=Ratio("character_errors", "characters", lower_is_better=True),
        substitutions=Sum("substitutions", lower_is_better=True),
        deletions=Sum("deletions", lower_is_better=True),
        insertions=Sum("insertions", lower_is_better=True),
        words=Sum("words", lower_is_better=False, description="The number of true words"),
        characters=Sum("characters", lower_is_better=False),
    )

    @validate_settings(ignore_case=FLAG, ignore_punctuation=FLAG)
    def __init__(
        self,
        *,
        ignore_case: bool = False,
        ignore_punctuation: bool = False,
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
    ) -> None:
        self.ignore_case, self.ignore_punctuation = ignore_case, ignore_punctuation
        self.ground_truth_field, self.inference_field = ground_truth_field, inference_field

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Align one transcript."""
        return self._evaluate(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Align many transcripts, and return a `BatchResult`."""
        return self._evaluate(batch)

    def _evaluate(self, batch: Batch) -> BatchResult:
        true = self._texts(batch, batch.ground_truths, "ground_truth", self.ground_truth_field)
        heard = self._texts(batch, batch.inferences, "inference", self.inference_field)
        edits = list(map(_align, true, heard))
        rows = [edit for own in edits for edit in own]
        kinds, sources, source_words, targets, target_words = (
            [row[column] for row in rows] for column in range(5)
        )
        matches = MatchColumns(
            source_value=sources,
            source_label=source_words,
            target_value=targets,
            target_label=target_words,
            affinity=[kind == "substitution" for kind in kinds],
            score=[0] * len(rows),
            metrics={"edit": kinds},
        )
        pairs, counts = list(zip(true, heard, strict=True)), list(map(len, edits))
        metrics = {
            "words": [len(text.words) for text in true],
            "word_errors": counts,
            "characters": [len(text.characters) for text in true],
            "character_errors": [
                Levenshtein.distance(a.characters, b.characters) for a, b in pairs
            ],
        }
        for kind in _EDITS.values():
            metrics[f"{kind}s"] = [sum(edit[0] == kind for edit in own) for own in edits]
        scores = [Levenshtein.normalized_similarity(a.words, b.words) for a, b in pairs]
        return BatchResult.from_arrays(
            batch, scores=scores, metrics=metrics, matches=matches, match_counts=counts
        )

    def _texts(self, batch: Batch, objects: Any, side: str, name: str | None) -> list[_Text]:
        field = find_field(objects, str, name, option=f"{side}_field")
        texts = list(map(attrgetter(field), objects))
        for sample_id, text in zip(batch.sample_ids, texts, strict=True):
            if not isinstance(text, str):
                raise InputError(
                    f"{side}.{field} of sample {sample_id} cannot be {shown(text)}: it takes "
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


def _align(true: _Text, heard: _Text) -> list[tuple[Any, ...]]:
    """Return each edit's kind, then the place and the text of the heard and of the true word."""
    edits: Any = Levenshtein.editops(true.words, heard.words).as_list()
    return [
        (
            _EDITS[tag],
            *((None, None) if tag == "delete" else heard.word(heard_index)),
            *((None, None) if tag == "insert" else true.word(true_index)),
        )
        for tag, true_index, heard_index in edits
    ]


@functools.lru_cache(maxsize=2**16)
def _without_punctuation(word: str) -> str:
    return "".join(letter for letter in word if unicodedata.category(letter)[0] != "P")
