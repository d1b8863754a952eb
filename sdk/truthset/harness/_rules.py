"""What the operator allows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from truthset._tasks.novelty.settings import COUNTS
from truthset.harness._protocol import ProtocolError
from truthset_schemas.errors import InputError, listed, shown
from truthset_schemas.settings import COUNT, one_of

RED_LIGHT = "red_light"
VISIBLE = (
    "protocol",
    "known_classes",
    "max_novel_classes",
    "round_size",
    "feedback_max_ids",
    "pre_novelty_batches",
    "pre_novelty_training",
    "max_detection_feedback_ids",
)
_HINT = re.compile(rf"{RED_LIGHT}|({'|'.join(VISIBLE[1:])}) *= *([0-9]{{1,9}})")
_SETTINGS = {
    "scores": one_of("rounds", "final", "none"),
    "attempts": COUNT,
    "unknown_column": COUNT,
}


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What the operator lets agents learn.

    Attributes
    ----------
    hints
        The hints that a session may ask for: `red_light`, or a key of the metadata with the highest
        value allowed, as in `feedback_max_ids=50`. A `round_size` allows just that size.
    opaque_ids
        Serve hashed ids in place of the true ones.
    attempts
        How many sessions may take each test. By default, any number.
    scores
        When an agent may see scores: `rounds` for after each round, `final` for only after the
        test, or `none`. The operator's store always has them.
    whole_set
        Whether a test that has rounds may be taken all at once.
    unknown_column
        Overrides each test's own, as in `NoveltyEvaluator`.
    """

    hints: Sequence[str] = ()
    opaque_ids: bool = False
    attempts: int | None = None
    scores: Literal["rounds", "final", "none"] = "rounds"
    whole_set: bool = True
    unknown_column: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.hints, list | tuple) or not all(map(_parse_hint, self.hints)):
            raise InputError(
                f"the allowed hints cannot be {shown(self.hints)}: it takes a list of red_light, "
                f"and of KEY=NUMBER for any of {listed(VISIBLE[1:], len(VISIBLE))}"
            )
        object.__setattr__(self, "hints", tuple(self.hints))
        for name, setting in _SETTINGS.items():
            if (value := getattr(self, name)) != getattr(Rules, name):
                object.__setattr__(self, name, setting.validate(name, value))


def _parse_hint(hint: object) -> tuple[str, int] | None:
    match = _HINT.fullmatch(hint.strip()) if isinstance(hint, str) else None
    if match is None or not match[1]:
        return match and (RED_LIGHT, 1)
    return (match[1], int(match[2])) if int(match[2]) >= COUNTS.get(match[1], 0) else None


def granted_hints(rules: Rules, requested: Sequence[str]) -> dict[str, int]:
    """Each hint's value by its key. One that is not allowed is refused, not ignored."""
    allowed = sorted(filter(None, map(_parse_hint, rules.hints)))
    # Smaller rounds would multiply the budget, so a size must be just one that is allowed.
    most = {key: value for key, value in allowed if key != "round_size"}
    granted = {}
    for hint in requested:
        key, value = _parse_hint(hint) or ("", 0)
        if (key, value) not in allowed and value > most.get(key, -1):
            raise ProtocolError(
                "HintNotAllowed",
                f"the hint {shown(hint)} is not allowed: the operator allows "
                f"{listed(rules.hints, len(VISIBLE)) or 'none'} (--allow-hint, or Rules.hints)",
            )
        granted[key] = value
    return granted
