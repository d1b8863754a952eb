"""The stored state of a session, and the rules for the order of its requests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from truthset._tasks.novelty.answers import CHARACTERIZATION, CLASSIFICATION, DETECTION, SCORED
from truthset.harness._protocol import MAX_RESULT_TYPES, ProtocolError, RoundError
from truthset_schemas.errors import listed

INFERENCES = "$inferences"  # The one type of result of a blind case. No file can have its name.
WHOLE_TEST = -1  # The round under which results for the whole test are kept.
_EVERY_ROUND = (DETECTION, CLASSIFICATION, INFERENCES)
_COUNTED = (*SCORED, INFERENCES)


@dataclass
class Session:
    """One agent's run of some tests."""

    id: str
    agent: str
    protocol: str
    domain: str
    hints: dict[str, int]
    threshold: float
    ended: bool = False


@dataclass
class Progress:
    """How far a session is in one test. Its size does not grow with the rounds.

    Attributes
    ----------
    fingerprint
        A hash of the test when it was begun, since results are kept by row number.
    served, answered, told
        The highest round that was fetched, that has a scored result, and that had feedback.
    last_posted
        The round of the latest post. It is below `answered` while a resumed run catches up.
    kinds, current, closing
        The types of result that were posted at all, in the round `served`, and for the whole test.
    alarm
        The first round with a detection above the session's threshold.
    classes
        How many scores a row of classification has.
    """

    fingerprint: str
    count: int
    round_size: int
    at_once: bool = False
    served: int = -1
    answered: int = -1
    told: int = -1
    last_posted: int = -1
    kinds: list[str] = field(default_factory=list)
    current: list[str] = field(default_factory=list)
    closing: list[str] = field(default_factory=list)
    alarm: int | None = None
    classes: int | None = None
    completed: bool = False
    evaluation_id: str | None = None

    @property
    def last_round(self) -> int:
        return (self.count - 1) // self.round_size

    def rows(self, number: int) -> slice:
        """The rows of a round."""
        if number == WHOLE_TEST:
            return slice(0, self.count)
        return slice(number * self.round_size, min((number + 1) * self.round_size, self.count))

    def missing_results(self) -> str | None:
        """Why the current round is incomplete, if it is. Each round needs the types of round 0."""
        missing = [kind for kind in self.kinds if kind in _EVERY_ROUND and kind not in self.current]
        if self.answered < self.served:
            return f"round {self.served} has no results yet"
        return f"round {self.served} has no {' and no '.join(missing)} yet" if missing else None

    def unfinished(self) -> str | None:
        """Why the test cannot be scored."""
        if self.served < self.last_round:
            return self.missing_results() or f"round {self.served + 1} was not fetched"
        return self.missing_results()

    def serve(self, number: int) -> None:
        """Open the next round, which closes the one before. An earlier one stays as it is."""
        if number <= self.served:
            return
        if number > self.last_round and not self.unfinished():
            raise RoundError
        if number > self.served + 1 or self.missing_results():  # Hide the test's length.
            why = self.missing_results() or f"round {self.served + 1} comes first"
            raise ProtocolError("RoundOutOfOrder", f"round {number} is not next: {why}")
        self.served, self.current = number, []

    def take_at_once(self, *, allowed: bool) -> None:
        """Make the whole test one round."""
        if self.last_round and (self.served >= 0 or not allowed):
            why = "it was begun in rounds" if allowed else "the operator serves it only in rounds"
            raise ProtocolError("RoundOutOfOrder", f"this test needs a round_id: {why}")
        if self.last_round:
            self.round_size, self.at_once = self.count, True

    def round_posted(self, number: int | None) -> int:
        """The round that a post names, which must have been served."""
        if number is None and self.last_round:
            raise ProtocolError("MissingParamsError", "round_id is missing: this test is in rounds")
        self.require_served(number or 0)
        return number or 0

    def require_served(self, number: int) -> None:
        if number > self.served:
            raise ProtocolError("RoundOutOfOrder", f"round {number} has not been fetched")

    def stored_round(self, kind: str, number: int, protocol: str) -> int:
        """OND posts its characterization of the whole test as round 0, after the last round."""
        is_over = number == 0 and protocol.upper() != "CONDDA" and not self.unfinished()
        is_new = self.last_round and kind not in (*_COUNTED, *self.kinds)
        is_whole = kind in (CHARACTERIZATION, *self.closing) or is_new
        return WHOLE_TEST if is_over and is_whole else number

    def accept(self, kind: str, number: int) -> None:
        """Record a new result, if the order of requests allows it."""
        if number not in (self.served, WHOLE_TEST):
            raise ProtocolError(
                "RoundOutOfOrder",
                f"round {number} takes no more results, since round {self.served} was fetched",
            )
        if kind in _COUNTED and number != WHOLE_TEST and self.told >= number:
            raise ProtocolError(
                "RoundOutOfOrder",
                f"round {number} takes no {kind} now, since it has had feedback or a score: "
                "post a round's results first",
            )
        if kind not in self.kinds:
            if kind in _EVERY_ROUND and number:
                raise ProtocolError(
                    "RoundOutOfOrder", f"round 0 had no {kind}: post it in every round, or in none"
                )
            if len(self.kinds) == MAX_RESULT_TYPES:
                raise ProtocolError(
                    "TooLarge",
                    f"a test takes at most {MAX_RESULT_TYPES} types of result, and has "
                    f"{listed(self.kinds)}",
                )
            self.kinds.append(kind)
        if number == WHOLE_TEST:
            self.closing.append(kind)
        else:
            self.current.append(kind)
            self.answered = number if kind in _COUNTED else self.answered

    def require_posted(self, number: int, kinds: Sequence[str]) -> None:
        """Refuse feedback on a round that is incomplete, or lacks one of these types of result."""
        why = self.missing_results() if number == self.served else None
        for kind in kinds:
            if kind not in self.kinds:
                why = f"no {kind} has been posted"
        if why:
            reason = "DetectionPostRequired" if DETECTION in why else "ResultsRequired"
            raise ProtocolError(reason, f"{why}: post a round's results before asking about it")

    def mark_feedback_given(self, number: int) -> None:
        """Close a round to further results, since they could be copied from the feedback."""
        self.told = max(self.told, number)
