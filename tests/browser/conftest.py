import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from everclass_serving.inference import observer
from tests.support.lanes import Lanes
from tests.support.service import client_of_own_service


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install chromium, or name it in CHROMIUM"
    expect.set_options(timeout=120_000)  # only so that a broken test does not hang
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    page.close()
    assert faults == []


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
