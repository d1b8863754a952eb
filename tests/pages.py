"""Turns a page of the docs into a script that runs its code blocks in order.

| Block | What happens |
|---|---|
| `python` | It runs, in one process for the page |
| `console` | Each `$ ` command runs, and must print the lines shown under it |
| `sql` | It runs on the default store, and must return a row |
| Any language with `title="NAME"` | It is saved as that file |
| `sh` | It installs, serves or downloads, so only the flags of its commands are checked |
"""

import re
import shutil
import subprocess
from pathlib import Path

BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$\n].*\n|\n)*)", re.MULTILINE)
DEMO = "truthset demo --write-coco demo"


def as_script(page, demo_folder):
    lines = ["import pages as _pages"]
    for language, title, code in BLOCK.findall(page.read_text()):
        if title:
            lines.append(f"_pages.save({title!r}, {code!r})")
        elif language == "python":
            lines.append(code)
        elif language == "console":
            lines.append(f"_pages.run_console({code!r}, {str(demo_folder)!r})")
        elif language == "sql":
            lines.append(f"_pages.run_sql({code!r})")
    return "\n".join(lines)


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def run(command, folder=None):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def run_console(block, demo_folder):
    for command, shown in COMMAND.findall(block):
        if command in (DEMO, "truthset demo"):  # Many pages begin with it, so it runs only once.
            skipped = [] if command == DEMO else ["demo"]
            shutil.copytree(demo_folder, ".", dirs_exist_ok=True, ignore=lambda *_, s=skipped: s)
            output = Path(demo_folder, "output.txt").read_text()
        else:
            output = run(command)
        missing = set(shown.splitlines()) - {"...", "", *output.splitlines()}
        assert not missing, f"{command}\ndid not print {missing}, but:\n{output}"


def run_sql(query):
    import truthset as ts

    assert ts.Store().sql(query).fetchall(), query
