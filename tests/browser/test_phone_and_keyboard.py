"""The console at 390 px, without a mouse, and under axe-core."""

from functools import partial

import pytest
from PIL import Image
from playwright.sync_api import expect

from everclass_training.worker.upkeep.auditing import Auditor
from everclass_training.worker.upkeep.grouping import Grouper
from tests.support.browser import PHONE, accept_preview, check_screen, drop, open_class, press
from tests.support.pictures import COLOURS, encode, photos, shades, swatch

pytestmark = pytest.mark.browser

_LINES = """(node) => {
  const range = new Range();
  range.selectNodeContents(node);
  return range.getClientRects().length;
}"""


@pytest.fixture
def page(page):
    page.set_viewport_size(PHONE)
    return page


def test_the_overview_can_be_read_and_starts_with_trying(page, client):
    page.goto(client.url)
    expect(page.locator("#chart text").first).to_be_visible()
    assert page.locator("#chart text").first.bounding_box()["height"] >= 12
    expect(page.locator("#try-drop")).to_be_in_viewport(ratio=1)
    assert page.locator("#try-card").bounding_box()["width"] > 340


def test_a_class_is_found_opened_in_view_and_remembered(page, client, lanes):
    lanes.upload(**{f"Class-{n}": ("yellow", 1) for n in range(60)})
    client.rename_class("red", "Banana")
    client.rename_class("green", "Granny-Smith")
    page.goto(f"{client.url}/#classes")
    assert page.locator("#class-list").get_by_text("Banana").evaluate(_LINES) == 1
    page.get_by_label("Filter").fill("granny smith")
    expect(page.locator("#class-list")).not_to_contain_text("Banana")
    expect(page.locator("#class-list")).to_contain_text("Granny-Smith")
    page.get_by_label("Filter").fill("")
    open_class(page, "Class-9")
    for _ in ("as it opens", "after a reload"):
        expect(page.locator("#class-card h2")).to_have_text("Class-9")
        expect(page.locator("#class-card h2")).to_be_in_viewport()
        expect(page.locator("#class-card")).to_contain_text("1 image")
        expect(page.locator("#class-card")).not_to_contain_text("1 images")
        page.reload()


def test_the_focus_is_never_lost_and_never_on_a_removal(page, client):
    page.goto(f"{client.url}/#classes")
    card, link = page.locator("#class-card"), page.locator("#class-list :is(a, button)").nth(1)
    link.press("Enter")
    expect(card.locator("h2")).to_contain_text("green")
    assert page.evaluate("document.activeElement.localName") != "body"
    remove = card.get_by_role("button", name="Remove")
    remove.press("Enter")
    expect(page.locator("dialog").get_by_role("button", name="Cancel")).to_be_focused()
    client.set_metadata("green", {"sku": 1})  # the card is drawn again under the dialog
    expect(card).to_contain_text("sku: 1")
    page.keyboard.press("Enter")
    expect(remove).to_be_focused()
    page.keyboard.press("Escape")
    expect(link).to_be_focused()
    assert len(client.classes()) == 3


@pytest.mark.parametrize("format", ["HEIF", "TIFF"])
def test_a_photo_that_the_browser_cannot_show_has_a_preview(page, client, format):
    page.goto(client.url)
    expect(page.locator("#try-drop")).to_be_visible()
    drop(page, "#try-drop", {"a": encode(Image.new("RGB", (64, 64), COLOURS["red"]), format)})
    expect(page.locator("#answer img")).to_have_js_property("naturalWidth", 192)


def test_a_confusion_has_its_examples_after_a_rollback(page, client, lanes):
    lanes.upload("test", red=("green", 1))
    lanes.learn(green=400)
    client.rollback()
    lanes.quick()
    page.goto(f"{client.url}/#classes")
    expect(page.locator("#confusions")).to_contain_text("red taken for green")
    expect(page.locator("#confusions img[src]")).to_have_count(1 + 2)


def test_no_screen_overflows_or_has_a_serious_violation(page, client, lanes, settings, index):
    check = partial(check_screen, page)
    client.upload(photos("red", range(300, 320)) | photos("red", range(300, 303), "blue"))
    lanes.upload("test", red=("green", 2))
    lanes.learn_all()
    client.rename_class("green", "A" * 80)
    client.classify(*shades("yellow", range(9)))
    client.context.observer.flush()
    Grouper(settings, index).regroup()
    Auditor(settings, index).audit()

    page.goto(client.url)
    page.get_by_label("Label", exact=True).fill("Red!")
    drop(page, "#teach-drop", photos("red", [900]) | {"notes.txt": b"text"})
    check("dialog table")
    accept_preview(page)
    drop(page, "#try-drop", {"a.png": swatch("red")})
    expect(page.locator("#receipt")).to_contain_text("accepted")
    check(".verdict")
    page.goto(f"{client.url}/#review")
    check("form.group")
    page.goto(f"{client.url}/#trust")
    press(page, "Compare")
    check(".evidence")
    page.goto(f"{client.url}/#history")
    check("#versions .rows > *")
    press(page, "Roll back")
    check("dialog .evidence")
    press(page.locator("dialog"), "Cancel")
    page.goto(f"{client.url}/#classes")
    check("#confusions img")
    open_class(page, "A" * 80)
    check("#class-images img")
    page.locator("#class-images button").first.click()
    press(page, "Erase")
    press(page, "Erase")
    check("dialog li")
