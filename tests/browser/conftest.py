import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from everclass_serving.inference import observer
from tests.support.lanes import Lanes
from tests.support.service import client_of_own_service

# Only so that a broken test does not hang.
PATIENCE_MS = int(os.environ.get("BROWSER_PATIENCE_MS", "120000"))


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install chromium, or name it in CHROMIUM"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def _open(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.set_default_timeout(PATIENCE_MS)
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def page(browser):
    yield from _open(browser)


@pytest.fixture
def tab(browser):
    """A second one, which shares nothing with the first."""
    yield from _open(browser)


@pytest.fixture
def lanes(settings):
    """Version 2 knows red and green, and version 4 blue too."""
    lanes = Lanes(settings)
    lanes.learn(red=20, green=20)
    lanes.learn(blue=20)
    return lanes


@pytest.fixture
def client(lanes, settings, monkeypatch):
    monkeypatch.setattr(observer, "_SAME_SCENE", 1e-5)  # shades lie as close as frames of a scene
    with client_of_own_service(settings, review_size=100) as client:
        yield client
