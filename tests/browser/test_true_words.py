"""What the console says is so."""

from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, drop, press, suspect, try_photo
from tests.support.pictures import photos, swatch

pytestmark = pytest.mark.browser


def test_a_version_that_is_still_loading_is_waited_for(page, client):
    refusal = {"error": {"code": "no_model", "message": "There is no model yet."}}
    page.route("**/v1/classify*", lambda route: route.fulfill(status=503, json=refusal), times=1)
    page.goto(client.url)
    try_photo(page, swatch("red"))
    expect(page.locator(".verdict")).to_have_text("red")


def test_only_photos_that_will_score_are_said_to(page, client):
    dialog = page.locator("dialog")
    page.goto(client.url)
    for label, numbers, said in (
        ("red", [300], "they score the model"),
        ("red", range(5), "came earlier under the other split"),
        ("yellow", [1], "score nothing yet"),
    ):
        page.get_by_label("Label", exact=True).fill(label)
        page.get_by_label("Test only").check()
        drop(page, "#teach-drop", photos(label, numbers))
        expect(dialog).to_contain_text(said)
        assert ("never learned" in dialog.inner_text()) == (numbers == [300])
        press(dialog, "Cancel")


def test_a_precision_is_not_claimed_before_it_is_shown(page, client, lanes):
    page.goto(f"{client.url}/#trust")
    page.get_by_label("Precision in percent").fill("95")
    press(page, "Set")
    expect(page.locator("#outcome .note")).to_be_visible()
    assert "95%" not in page.locator("#outcome").inner_text()
    press(page, "Undo")
    expect(page.locator("#outcome")).to_contain_text("as it was")
    assert client.threshold().precision is None


def test_a_gained_image_names_the_former_answer_and_an_interval_holds_its_value(
    page, client, lanes
):
    lanes.upload("test", red=4, green=3, blue=3)
    lanes.quick()
    page.goto(f"{client.url}/#trust?version=4&against=2")
    press(page, "Compare")
    expect(page.locator("#evidence figcaption").first).to_contain_text("blueright; was")
    assert "99.9%" not in page.locator("#evidence").inner_text()


def test_no_suspect_stands_for_its_class(page, client, lanes):
    suspect(client, lanes, 3)
    suspects = {each.name for each in client.suspects()}
    for image in client.images("red"):  # so that the suspects come first
        if image.name not in suspects and image.id < max(each.id for each in client.suspects()):
            client.delete_image(image.id)
    page.goto(f"{client.url}/#classes/{lanes.id('red')}")
    press(page.locator("#class-card"), "Remove")
    pictures = page.locator("dialog .thumb")
    expect(pictures.first).to_be_visible()
    shown = pictures.evaluate_all("(all) => all.map((it) => it.ariaLabel)")
    assert len(suspects) == 3
    assert not {f"red: {name}" for name in suspects} & set(shown)


def test_the_links_stay_apart_with_large_text(page, client):
    page.set_viewport_size(PHONE)
    page.goto(client.url)
    expect(page.locator("#state")).to_contain_text("is live")
    words = page.locator("nav a").evaluate_all("""(all) => all.map((link) => {
      all.forEach((each) => (each.style.fontSize = "26px"));
      const range = new Range();
      range.selectNodeContents(link);
      return range.getBoundingClientRect().toJSON();
    })""")
    for one, other in pairwise(words):
        assert other["top"] >= one["bottom"] or other["left"] - one["right"] >= 8
    assert max(each["right"] for each in words) <= PHONE["width"]
