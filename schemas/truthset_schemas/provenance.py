"""Where a test case or predictions came from, and how their files were read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from truthset_schemas.errors import ParameterError, require_name, shown
from truthset_schemas.frozen import FrozenDict


@dataclass(frozen=True)
class ReaderChoice:
    """One decision that a reader made about its files, such as which column holds the labels.

    Raises `TruthsetError` if `subject` or `value` is not text, or is blank.

    Attributes
    ----------
    subject
        What was decided.
    value
        The decision, as it is shown to people.
    option
        The command-line flag that settles it. The reader has an argument for the same purpose.
    assumed
        False if the user or the file declared it.
    source
        `ground_truth`, `predictions`, or the evaluator's `rules`. An evaluation fills this in.

    Examples
    --------
    >>> print(ReaderChoice("label column", "'species'", "--label-column"))
    label column: 'species' (--label-column)
    """

    subject: str
    value: str
    option: str | None = None
    _: KW_ONLY
    assumed: bool = True
    source: str | None = None

    def __post_init__(self) -> None:
        require_name("ReaderChoice", self.subject, "subject")
        require_name("ReaderChoice", self.value, "value")
        if self.option is not None:
            require_name("ReaderChoice", self.option, "option")
        object.__setattr__(self, "assumed", bool(self.assumed))

    def __str__(self) -> str:
        advice = f" ({self.option})" if self.assumed and self.option else ""
        return f"{self.subject}: {self.value}{advice}"


@dataclass(frozen=True)
class Provenance:
    """The source file of a test case or of predictions, and what its reader reported.

    `unreadable` maps an annotation's optional part, such as `mask`, to why it could not be read.
    That is an error only for an evaluator that needs the part.
    """

    path: str | None = None
    warnings: tuple[str, ...] = ()
    unreadable: Mapping[str, str] = field(default_factory=FrozenDict)
    source: object = field(default=None, compare=False)  # Keeps the samples' data alive.
    choices: tuple[ReaderChoice, ...] = ()

    @classmethod
    def of_all(cls, provenances: Sequence[Provenance]) -> Provenance:
        """Return the combined provenance of several files, with a path only if they share it."""
        paths = {provenance.path for provenance in provenances}
        return cls(
            paths.pop() if len(paths) == 1 else None,
            tuple(warning for provenance in provenances for warning in provenance.warnings),
            {
                part: reason
                for provenance in provenances
                for part, reason in provenance.unreadable.items()
            },
            choices=tuple(dict.fromkeys(c for origin in provenances for c in origin.choices)),
        )


def as_choices(owner: str, choices: object) -> tuple[ReaderChoice, ...]:
    """Return the `reader_choices` argument of a constructor as a tuple."""
    if choices is None:
        return ()
    if isinstance(choices, Iterable):
        items = tuple(choices)
        if all(isinstance(item, ReaderChoice) for item in items):
            return items
    problem = f"cannot be {shown(choices)}: it takes a list of truthset.formats.ReaderChoice"
    raise ParameterError("reader_choices", problem, owner)
