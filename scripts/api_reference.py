"""Makes the API reference from the docstrings. Run it to write `docs/api/` again."""

import functools
import inspect
import itertools
import re
import textwrap
from pathlib import Path

from public_api import entries, exports, is_ours, parameters, public_classes, public_modules

FOLDER = Path(__file__).parents[1] / "docs" / "api"
SECTION = re.compile(r"^([A-Z][A-Za-z ]+)\n-{3,}\n", re.MULTILINE)
LIST_SECTIONS = {"Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns", "See Also"}


def as_list(section):
    """Turn each term, with the indented description under it, into a bullet."""
    bullets = []
    for term, body in re.findall(r"^(\S.*)\n?((?:(?: .*)?\n| .*)*)", section, re.MULTILINE):
        name, _, kind = term.partition(" : ")
        head = f"`{name}`" + (f" ({kind})" if kind else "")
        description = " ".join(body.split())
        bullets.append(f"- {head}: {description}" if description else f"- {head}")
    return "\n".join(bullets)


def as_examples(section):
    """Fence the paragraphs that are interpreter sessions, and leave the others as prose."""
    parts = []
    paragraphs = section.strip().split("\n\n")
    for is_code, group in itertools.groupby(paragraphs, lambda text: text.startswith(">>>")):
        text = "\n\n".join(group)
        parts.append(f"```pycon\n{text}\n```" if is_code else text)
    return "\n\n".join(parts)


def markdown(docstring):
    """Convert a NumPy-style docstring to Markdown."""
    summary, *sections = SECTION.split(docstring)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            body = as_examples(body)
        elif title in LIST_SECTIONS and re.search(r"^ |\A\S+\s*\Z", body, re.MULTILINE):
            body = as_list(body)
        parts += [f"*{title}*", body.strip()]
    return "\n\n".join(parts)


def described(path, thing, classes):
    for place, member in entries(path, thing, classes):
        call = f"{place.rpartition('.')[2]}{parameters(place, member)}"
        has_docstring = callable(member) or isinstance(member, property | functools.cached_property)
        text = markdown(inspect.getdoc(member) or "") if has_docstring else ""
        if place == path:
            name = place.rpartition(".")[2]
            yield f"## {name}\n\n" + (f"`{call}`\n\n" if call != name else "") + text
        elif text:
            owner = place.removeprefix(f"{path}.").rpartition(".")[0]
            line = f"**`{owner}{'.' * bool(owner)}{call}`**: {text}"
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
            text = inspect.getdoc(module)
            repeated = [
                f"`{path.rpartition('.')[2]}`"
                for path, _, first in exports()
                if first != path and path.rpartition(".")[0] == name
            ]
            also = [f"It also has {', '.join(repeated)}."] if repeated else []
            yield f"{name}.md", "\n\n".join([f"# {name}", text, *also, *by_module[name]]) + "\n"
            index.append(f"| [`{name}`]({name}.md) | {text.splitlines()[0]} |")
    head = "# API reference\n\nThese pages are made from the docstrings.\n\n| Module | |\n|---|---|"
    yield "README.md", "\n".join([head, *index]) + "\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.iterdir():
        old.unlink()
    for name, text in pages():
        (FOLDER / name).write_text(text)
