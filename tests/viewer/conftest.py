import warnings

import pytest
import shown_store

import truthset as ts
from support import SHARED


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
