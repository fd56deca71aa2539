"""Finding more of a new class among the kept images, straight after teaching it."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, PHONE, accept_preview, drop
from tests.support.pictures import photos, shades

pytestmark = pytest.mark.browser


def test_asking_follows_teaching_and_stops_when_the_class_is_ready(page, client, lanes):
    client.remove_class("blue")
    client.classify(*shades("blue", range(500, 530)))
    client.context.observer.flush()
    page.set_viewport_size(PHONE)
    page.goto(client.url)
    expect(page.locator("#state")).to_contain_text("is live")
    page.locator("#label").fill(MARKUP)
    drop(page, "#teach-drop", photos("blue", [600]))
    accept_preview(page)
    card = page.locator("#after-upload")
    expect(card).to_contain_text("Learning")
    lanes.quick()
    expect(card).to_contain_text("Unproven: 1 distinct photo")
    expect(card.locator("h2")).to_contain_text(MARKUP)
    boxes = card.get_by_role("checkbox")

    def shown():
        return set(boxes.evaluate_all("(all) => all.map((box) => box.value)"))

    refused = shown()
    card.get_by_role("button", name="None of these").dblclick(delay=100)
    expect(card.locator(f"input[value='{min(refused)}']")).to_have_count(0)
    taught = set()
    for is_last in (False, True):
        expect(boxes.first).to_be_focused()
        assert len(client.candidates(MARKUP, 100).items) == 24 - len(taught)
        taught |= shown()
        for key in ["Space", "ArrowRight"] * 6 + ["Enter", "Enter"]:
            page.keyboard.press(key)
        expect(card).to_contain_text("Learning")
        if is_last:
            lanes.upload("test", **{MARKUP: ("blue", 10)})
            lanes.upload(**{MARKUP: ("blue", 1)})  # so that the card waits for those scores
        lanes.quick()
    expect(card).to_contain_text("Ready: 10 of 10")
    expect(boxes).to_have_count(0)
    assert len({each.id for each in client.images(MARKUP)} ^ taught) == 1 + 10 + 1
    assert not taught & refused
