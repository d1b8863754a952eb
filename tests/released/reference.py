"""Makes the API reference from the docstrings. Run it to write `docs/api/` again."""

import functools
import inspect
import re
import textwrap
from pathlib import Path

from surface import entries, exports, is_ours, parameters, public_classes, public_modules

FOLDER = Path(__file__).parents[2] / "docs" / "api"
SECTION = re.compile(r"^([A-Z][a-z]+)\n-{3,}\n", re.MULTILINE)


def markdown(docstring):
    """A NumPy-style docstring, with its sections as lists or code."""
    text, *sections = SECTION.split(docstring)
    parts = [text.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        elif items := re.findall(r"^(\S.*)\n((?: .*\n?)+)", body, re.MULTILINE):
            lines = (f"- `{name}`: {' '.join(words.split())}" for name, words in items)
            parts.append("\n".join(lines))
        else:
            parts.append(f"{title}: {body.strip()}")
    return "\n\n".join(parts)


def described(path, thing, classes):
    for place, one in entries(path, thing, classes):
        call = f"{place.rpartition('.')[2]}{parameters(place, one)}"
        has_words = callable(one) or isinstance(one, property | functools.cached_property)
        words = markdown(inspect.getdoc(one) or "") if has_words else ""
        if place == path:
            name = place.rpartition(".")[2]
            yield f"## {name}\n\n" + (f"`{call}`\n\n" if call != name else "") + words
        elif words:
            owner = place.removeprefix(f"{path}.").rpartition(".")[0]
            line = f"**`{owner}{'.' * bool(owner)}{call}`**: {words}"
            yield "- " + textwrap.indent(line, "  ").lstrip()


def pages():
    """Each page's name and text. A module that only repeats others' names has none."""
    classes, by_module = public_classes(), {}
    for path, thing, first in exports():
        if first == path and is_ours(thing):
            by_module.setdefault(path.rpartition(".")[0], []).extend(
                described(path, thing, classes)
            )
    index = []
    for module in public_modules():
        if (name := module.__name__) in by_module:
            words = inspect.getdoc(module)
            repeated = [
                f"`{path.rpartition('.')[2]}`"
                for path, _, first in exports()
                if first != path and path.rpartition(".")[0] == name
            ]
            also = [f"It also has {', '.join(repeated)}."] if repeated else []
            yield f"{name}.md", "\n\n".join([f"# {name}", words, *also, *by_module[name]]) + "\n"
            index.append(f"| [`{name}`]({name}.md) | {words.splitlines()[0]} |")
    head = "# API reference\n\nThese pages are made from the docstrings.\n\n| Module | |\n|---|---|"
    yield "README.md", "\n".join([head, *index]) + "\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.iterdir():
        old.unlink()
    for name, text in pages():
        (FOLDER / name).write_text(text)
