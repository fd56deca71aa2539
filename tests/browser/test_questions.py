"""Trials, and the further questions under "Try a photo"."""

import pytest
from PIL import Image
from playwright.sync_api import expect

from everclass_core.classifiers.registry import Classifiers
from tests.support.browser import check_screen, keep, poll, press, try_photo
from tests.support.lanes import Lanes
from tests.support.pictures import COLOURS, encode, shades, swatch
from tests.support.processes import eventually

pytestmark = pytest.mark.browser


def test_a_photo_is_asked_about_in_every_way(page, client, settings):
    name, classifiers = f"paints-{settings.namespace[:8]}", Classifiers(settings)
    Lanes(classifiers.settings_of(classifiers.create(name, actor="test"))).learn(
        navy=("blue", 6), lime=("green", 6)
    )
    verdict, dialog = page.locator(".verdict"), page.locator("dialog")
    photo = Image.new("RGB", (400, 200), COLOURS["red"])
    photo.paste(COLOURS["blue"], (320, 0, 400, 200))
    page.goto(client.url)
    try_photo(page, encode(photo))
    press(page, "Choose a region")
    check_screen(page, "dialog .stage")
    box = dialog.locator("img").bounding_box()
    page.mouse.move(box["x"] + 0.85 * box["width"], box["y"] + 0.25 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 2 * box["width"], box["y"] + 0.75 * box["height"])
    page.mouse.up()
    press(dialog, "Classify")
    expect(page.locator("#answer")).to_contain_text("at 340, 50, 400, 150")
    expect(verdict).to_have_text("blue")
    expect(page.locator("#similar figcaption").first).to_contain_text("blue")
    expect(page.get_by_label("The true label")).to_have_count(0)  # it would store the whole photo

    page.get_by_text("Ask in other ways").click()
    page.get_by_role("checkbox", name=name).check()
    expect(page.locator(".also")).to_contain_text(f"{name}: navy")
    page.get_by_label("Only among these classes").fill("GREEN")
    page.keyboard.press("Enter")
    expect(page.locator("#answer .result")).not_to_contain_text("blue")
    expect(page.locator("#answer .result")).to_contain_text("not accepted")
    check_screen(page, "#similar img")
    press(page, "Take “green” out of the assortment")
    try_photo(page, swatch("red"))
    page.get_by_label("Answer from").select_option("2")
    expect(page.locator("#answer")).to_contain_text("a.png · version 2")


def test_a_trial_is_started_read_and_stopped(page, client):
    card = page.locator("#trial-card")
    page.goto(f"{client.url}/#trust")
    page.get_by_label("On trial").select_option("2")
    press(card, "Start")
    expect(card).to_contain_text("Version 2 runs as a shadow")
    numbers = iter(range(500, 5000))

    def has_differed():
        keep(client, shades("blue", [next(numbers)]))
        return client.trial().differences

    eventually(has_differed)
    poll(page)
    expect(card).to_contain_text("They agree on 0.0%")
    expect(card.locator("figcaption").first).to_contain_text("Live: blue")
    check_screen(page, "#trial-card img")
    press(card, "Stop")
    page.get_by_label("Share of requests").fill("10")
    press(card, "Start")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#banners")).to_contain_text("Version 2 answers 10% of the requests")
    assert (client.trial().id, client.trial().share) == (2, 0.1)
