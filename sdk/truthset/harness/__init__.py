"""Blind testing: DARPA SAIL-ON's harness, in this process or over REST."""

from truthset.harness._blind import BlindCase
from truthset.harness._interface import LocalHarness, ParHarness, TestAndEvaluationHarness
from truthset.harness._protocol import ApiError, ProtocolError, RoundError, ServerError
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
