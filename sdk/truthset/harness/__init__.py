"""Blind testing: DARPA SAIL-ON's harness, in this process or over REST."""

from truthset.harness._blind import BlindCase
from truthset.harness._errors import ApiError, ProtocolError, RoundError, ServerError
from truthset.harness._interface import TestAndEvaluationHarness
from truthset.harness._local import LocalHarness
from truthset.harness._remote import ParHarness
from truthset.harness._rules import Rules
from truthset_evaluators.novelty.evaluator import NoveltyEvaluator

__all__ = [
    "ApiError",
    "BlindCase",
    "LocalHarness",
    "NoveltyEvaluator",
    "ParHarness",
    "ProtocolError",
    "RoundError",
    "Rules",
    "ServerError",
    "TestAndEvaluationHarness",
]
