import warnings

import pytest
import shown_store

import truthset as ts
from support import SHARED, python


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("viewer")


@pytest.fixture(scope="session")
def store(folder):
    if not SHARED.is_dir():
        pytest.skip("the public data in ../shared is absent")
    filled = ts.Store(folder / "store")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ts.TruthsetWarning)  # Of the scene graphs' repeated pairs.
        shown_store.fill(filled, folder / "media")
    return filled


@pytest.fixture(scope="session")
def url(store, folder):
    media = "--media", folder / "media", "--media", shown_store.COCO / "images"
    with shown_store.viewer(store.path, *media, cwd=folder) as address:
        yield address


DISC_SCRIPT = f"""
from dataclasses import dataclass
import truthset as ts
from disc_drawing import evaluator

@dataclass(frozen=True)
class Disc(ts.DataObject):
    x: float
    label: str

@dataclass(frozen=True)
class ScoredDisc(Disc):
    score: float

@dataclass(frozen=True)
class Discs(ts.GroundTruth):
    objects: list[Disc]

@dataclass(frozen=True)
class FoundDiscs(ts.Inference):
    objects: list[ScoredDisc]

label = {shown_store.MARKUP!r}
case = ts.TestCase("slides", [(ts.Image("a.png"), Discs([Disc(10, label)]))])
found = [FoundDiscs([ScoredDisc(11, label, 0.75), ScoredDisc(-1, label, 0.6)])]
ts.evaluate(ts.Predictions("discs", found), case, evaluator, store=ts.Store("store"))
"""
DISC_DRAWING = """
import truthset as ts
from truthset.drawing import register

evaluator = ts.evaluators.DetectionEvaluator(distance=lambda a, b: abs(a.x - b.x), thresholds=[2])

@register("Disc")
def draw(disc):
    if disc.x < 0:
        raise ValueError(disc.label)
    return ts.annotation.BoundingBox((disc.x, 0), (disc.x + 20, 20))
"""


@pytest.fixture(scope="session")
def discs(tmp_path_factory):
    """A folder with a store of a script's own types, and a module that draws all but one object.

    With `site` on the path, that module and a missing one are also entry points.
    """
    folder = tmp_path_factory.mktemp("discs")
    (folder / "disc_drawing.py").write_text(DISC_DRAWING)
    (package := folder / "site" / "discs-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: discs\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[truthset.drawing]\nbroken = no_such_module\ndiscs = disc_drawing\n"
    )
    done = python("-c", DISC_SCRIPT, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop, so other modules must not find it running."""
    with shown_store.chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab that must log no error or warning, and ask for nothing from elsewhere."""
    context = browser.new_context(viewport={"width": 1366, "height": 820})
    tab, complaints = context.new_page(), []
    tab.set_default_timeout(60_000)
    tab.on("console", lambda one: one.type in ("error", "warning") and complaints.append(one.text))
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    local = "http://127.0.0.1:", "data:", "blob:", "file:"
    tab.on("request", lambda one: one.url.startswith(local) or complaints.append(one.url))
    yield tab
    is_broken = tab.evaluate("window.markupRan")
    context.close()
    assert not complaints
    assert not is_broken
