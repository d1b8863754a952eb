"""The examples, the code in the docs and the docstrings all run, on data that they make."""

import doctest
import inspect
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import pages
import truthset as ts
from support import ROOT, python, score_files
from truthset._cli.app import app

PAGES = sorted(
    page.relative_to(ROOT).as_posix()
    for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").rglob("*.md")]
)
QUICK = {"README.md", "docs/tutorial.md", "docs/guides/evaluators.md"}
RUNNABLE = [
    pytest.param(page, marks=[] if page in QUICK else [pytest.mark.full])
    for page in PAGES
    if re.search(r"^```(python|console|sql)$", (ROOT / page).read_text(), re.MULTILINE)
]


def act_as_a_reader(patch):
    patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    patch.delenv("TRUTHSET_STORE", raising=False)


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        act_as_a_reader(patch)
        (folder / "output.txt").write_text(pages.run(pages.DEMO, folder))
    return folder


def test_the_demos_coco_files_score_as_its_detectors_do(demo_folder):
    store, files = ts.Store(demo_folder / "truthset-store"), demo_folder / "demo"
    for name, model in [("baseline", "fixed-threshold"), ("candidate", "adaptive-threshold")]:
        stored = store.evaluation(model)
        from_files = score_files(files / "instances.json", files / f"{name}.json")
        assert from_files.metrics == stored.metrics
        fog = "weather = 'fog' AND camera = 'far'"
        assert from_files.where(fog).metrics == stored.where(fog).metrics
        assert all((files / result.sample.file_name).is_file() for result in from_files)


@pytest.mark.full
@pytest.mark.parametrize(
    "example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name
)
def test_an_example_runs(example, tmp_path):
    done = python("-W", "error::UserWarning", example, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.mark.parametrize("page", RUNNABLE)
def test_a_pages_code_runs(page, demo_folder, tmp_path, monkeypatch):
    act_as_a_reader(monkeypatch)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text(pages.as_script(ROOT / page, demo_folder))
    done = python("-W", "error::UserWarning", "page.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_commands_that_cannot_run_here_have_real_flags():
    for page in PAGES:
        for language, _, code in pages.BLOCK.findall((ROOT / page).read_text()):
            if language in ("sh", "yaml"):
                for arguments in re.findall(r"\btruthset (.+)", code.replace("\\\n", "")):
                    done = CliRunner().invoke(app, [*shlex.split(arguments, True), "--help"])
                    assert done.exit_code == 0, (page, arguments)


def prose(page):
    return pages.BLOCK.sub("", page.read_text())


def links(page):
    """The file and the anchor of each link within the repository."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(ROOT / page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    docs = ROOT.resolve() / "docs"
    listed = {target for target, _ in links(docs / "README.md")}
    assert {page for page in docs.rglob("*.md") if page.parent.name != "api"} - listed == {
        docs / "README.md"
    }


def test_every_public_name_is_documented_and_its_examples_hold():
    runner, attempted = doctest.DocTestRunner(), 0
    public = [getattr(ts, name) for name in dir(ts) if not name.startswith("_")]
    for module in [ts, *filter(inspect.ismodule, public)]:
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
