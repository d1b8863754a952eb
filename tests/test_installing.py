"""Installed outside the checkout, with the base dependencies alone, it works."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import ROOT

pytestmark = pytest.mark.full

PACKAGES = {"truthset", "truthset_evaluators", "truthset_native", "truthset_schemas"}
OLDEST_NUMPY = "numpy==1.26.*" if sys.version_info < (3, 13) else "numpy"


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )


def output(*command, cwd):
    done = run(*command, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("native", "schemas", "evaluators", "sdk"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        output(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    output(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin"


def test_a_wheel_runs_the_demo_on_the_oldest_numpy(clone, programs, tmp_path):
    output(programs / "pip", "wheel", "--no-deps", clone, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert {f"{name}/py.typed" for name in PACKAGES} <= set(zipfile.ZipFile(wheel).namelist())

    output(programs / "pip", "install", "--no-compile", wheel, OLDEST_NUMPY, cwd=tmp_path)
    assert "mAP" in output(programs / "truthset", "demo", cwd=tmp_path)
    output(programs / "truthset", "report", "fixed-threshold", "-o", "report.html", cwd=tmp_path)
    assert "<svg" in (tmp_path / "report.html").read_text()

    refused = run(programs / "truthset", "view", cwd=tmp_path)
    assert (refused.returncode, "[server]" in refused.stderr) == (2, True)


def test_a_git_url_runs_the_demo(clone, programs, tmp_path):
    output(programs / "pip", "uninstall", "--yes", "truthset", cwd=tmp_path)
    output(programs / "pip", "install", "--no-compile", f"git+{clone.as_uri()}", cwd=tmp_path)
    assert "mAP" in output(programs / "truthset", "demo", cwd=tmp_path)
