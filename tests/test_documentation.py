"""The examples, the code in the docs and the docstrings all run."""

import doctest
import importlib
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import truthset as ts
from support import ROOT, SHARED, needs_shared, python

PUBLIC = [
    "truthset",
    *(f"truthset.{name}" for name in dir(ts) if inspect.ismodule(getattr(ts, name))),
]
PAGES = [
    ROOT / "README.md",
    *sorted(page for page in (ROOT / "docs").rglob("*.md") if page.parent.name != "api"),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_an_example_runs(example, tmp_path):
    done = python("-W", "error::UserWarning", example, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout


@needs_shared
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, tmp_path):
    """`console` and `sql` blocks run too. `sh` blocks install or benchmark, and CI has its own."""
    (tmp_path / "shared").symlink_to(SHARED)
    (folder := tmp_path / "checkout").mkdir()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    for block in blocks(page, "console"):
        for command, shown in re.findall(
            r"^\$ ((?:.*\\\n)*.*)\n((?:[^$\n].*\n|\n)*)", block, re.MULTILINE
        ):
            done = subprocess.run(
                command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            assert set(shown.splitlines()) - {"...", ""} <= set(done.stdout.splitlines())

    (folder / "page.py").write_text("\n".join(blocks(page, "python")))
    done = python("-W", "error::UserWarning", "page.py", cwd=folder)
    assert done.returncode == 0, done.stderr
    for query in blocks(page, "sql"):
        assert ts.Store().sql(query).fetchall()
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


def test_every_public_name_is_documented_and_its_examples_hold():
    runner, attempted = doctest.DocTestRunner(), 0
    for module in map(importlib.import_module, PUBLIC):
        for name in set(module.__all__) - {"BasicEvaluatorFunction", "Metadata"}:
            thing = getattr(module, name)
            assert not thing.__doc__.startswith(f"{name}("), (
                f"{name} has only a generated docstring"
            )
            for member, value in vars(thing).items():
                if not member.startswith("_") and (callable(value) or isinstance(value, property)):
                    assert value.__doc__, f"{name}.{member}"
            for test in doctest.DocTestFinder().find(thing):
                result = runner.run(test)
                assert not result.failed, test.name
                attempted += result.attempted
    assert attempted > 10
