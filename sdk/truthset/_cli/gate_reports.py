"""The outcome of gates as JUnit XML for a CI server, and as Markdown for a pull request."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from truthset._io.terminal import printable

if TYPE_CHECKING:
    from truthset import Evaluation
    from truthset.analysis import Verdict


def junit(verdict: Verdict, evaluation: Evaluation) -> str:
    """Return JUnit XML with a test case for each outcome."""
    counts = {"tests": len(verdict.outcomes), "failures": len(verdict.failures), "errors": 0}
    totals = {name: str(count) for name, count in counts.items()}
    title = _xml_safe(f"{evaluation.model} on {evaluation.tests}")
    root = ElementTree.Element("testsuites", totals, name="truthset")
    suite = ElementTree.SubElement(root, "testsuite", totals, name=title, skipped="0", time="0")
    for outcome in verdict.outcomes:
        case = ElementTree.SubElement(
            suite, "testcase", classname=title, name=_xml_safe(outcome.name), time="0"
        )
        if not outcome.passed:
            failure = ElementTree.SubElement(case, "failure", message=_xml_safe(outcome.message))
            failure.text = _xml_safe(f"{outcome.name}: {outcome.message}")
        ElementTree.SubElement(case, "system-out").text = _xml_safe(outcome.message)
    if verdict.warnings:
        ElementTree.SubElement(suite, "system-err").text = "\n".join(
            map(_xml_safe, verdict.warnings)
        )
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _xml_safe(text: str) -> str:
    """Escape the characters that XML cannot hold."""
    return re.sub("[\ufffe\uffff]", lambda found: ascii(found[0])[1:-1], printable(text))


def markdown(verdict: Verdict, evaluation: Evaluation, baseline: Evaluation | None) -> str:
    """Return a Markdown heading and table, with the failures first."""
    subject = f"{_code(evaluation.model)} ({evaluation.id}) on {_code(evaluation.tests)}"
    against = "" if baseline is None else f", against {_code(baseline.model)} ({baseline.id})"
    lines = [f"### {_mark(verdict.passed)} {verdict.summary}", "", f"Checked {subject}{against}."]
    lines += ["", "| Result | Gate | Measured |", "|---|---|---|"]
    for outcome in sorted(verdict.outcomes, key=lambda outcome: outcome.passed):
        cells = (_code(text).replace("|", "\\|") for text in (outcome.name, outcome.message))
        result = f"{_mark(outcome.passed)} {'passed' if outcome.passed else 'failed'}"
        lines.append(f"| {result} | {' | '.join(cells)} |")
    for note in verdict.warnings:
        lines += ["", f"Warning: {_code(note)}"]
    return "\n".join(lines) + "\n"


def _mark(passed: bool) -> str:
    return "\N{WHITE HEAVY CHECK MARK}" if passed else "\N{CROSS MARK}"


def _code(text: str) -> str:
    """Wrap text in a code span, so that it is not read as markup or as a mention."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    gap = " " * ("`" in text)
    return f"{fence}{gap}{printable(text)}{gap}{fence}"
