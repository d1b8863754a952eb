"""Old name."""

from truthset_evaluators.match_arrays import MatchArrays

Findings = MatchArrays
