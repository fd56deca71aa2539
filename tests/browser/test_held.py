"""Held batches in Chromium, on the colour model."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, press
from tests.support.lanes import Lanes

pytestmark = pytest.mark.browser


@pytest.fixture
def lanes(settings, monkeypatch):
    monkeypatch.setattr("tests.support.lanes.EXEMPLARS", 12)
    lanes = Lanes(settings)
    lanes.learn(red=20, green=20)
    return lanes


def test_held_batches_show_their_photos_and_are_decided(page, client, lanes):
    client.rename_class("green", MARKUP)
    jobs = [lanes.upload(red=("green", 9)).job for _ in range(3)]
    lanes.learn_all()
    page.goto(client.url)
    expect(page.locator("#banners")).to_contain_text("Several batches are held")
    press(page, "See the photos")
    cards = page.locator(".held")
    expect(cards.first).to_contain_text(f"9 photos labelled red, but more like {MARKUP}")
    expect(cards.first.locator("img[src^='blob:']")).to_have_count(6 + 3 + 3)
    for left, choice in ((3, "Relabel as suggested"), (2, "Labels are right"), (1, "Set aside")):
        expect(cards).to_have_count(left)
        press(page, choice)
        if left == 3:
            press(page.locator("dialog"), "Relabel")
    expect(cards).to_have_count(0)
    assert [client.job(each).state for each in jobs] == ["queued", "queued", "cancelled"]
    assert [each.images for each in client.classes()] == [29, 29]
