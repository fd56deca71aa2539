"""What is gone leaves every screen, and does not come back."""

import pytest
from playwright.sync_api import expect

from everclass_core.blobs.files import digest_of
from tests.support.browser import keep, poll, press, row_of, try_photo
from tests.support.pictures import photos, shades

pytestmark = pytest.mark.browser


def test_a_group_is_dismissed_whole_and_for_good_under_traffic(page, client):
    traffic = shades("yellow", range(70))
    keep(client, traffic)
    (group,) = client.groups()
    assert len(group.images) > 48
    page.goto(f"{client.url}/#review")
    press(page, "Dismiss")
    expect(page.locator("dialog")).to_contain_text(f"Dismiss {len(group.images)} images?")
    keep(client, shades("yellow", [70, 71]))
    poll(page)
    press(page.locator("dialog"), "Dismiss")
    expect(page.locator("form.group")).to_have_count(0)
    keep(client, traffic)
    kept = {each.id for each in client.review()}
    assert kept
    assert not kept & set(group.images)


def test_a_group_in_use_goes_when_another_tab_dismisses_it(page, tab, client):
    keep(client, shades("yellow", range(9)))
    for each in (tab, page):
        each.goto(f"{client.url}/#review")
    page.get_by_label("Name of the group").fill("lem")
    press(tab, "Dismiss")
    press(tab.locator("dialog"), "Dismiss")
    expect(tab.locator("form.group")).to_have_count(0)
    poll(page)
    expect(page.locator("form.group")).to_have_count(0)


def test_an_erased_photo_leaves_the_other_tabs(page, tab, client, lanes):
    (photo,) = shades("green", [500])
    client.upload({"red/odd.png": photo}, split="test")
    lanes.quick()
    page.goto(client.url)
    try_photo(page, photo)
    expect(page.get_by_role("button", name="It is right")).to_be_visible()
    tab.goto(f"{client.url}/#trust")
    press(tab, "Compare")
    tab.get_by_text("Confusions", exact=True).click()
    press(tab, "Correct red/odd.png")
    expect(tab.locator("dialog")).to_be_visible()

    page.route("**/v1/status", lambda route: None)  # this tab does not poll in time
    client.delete_image(digest_of(photo), erase=True)
    page.evaluate(
        "[...document.querySelectorAll('#answer button.good')].forEach((it) => it.click())"
    )
    expect(page.locator("#answer")).to_contain_text("has been erased")
    assert len(client.batches()) == 3
    poll(tab)
    expect(tab.locator("dialog")).to_have_count(0)
    expect(tab.get_by_role("button", name="Correct red/odd.png")).to_have_count(0)


def test_a_comparison_follows_the_deletion_of_its_image(page, client, lanes):
    lanes.upload("test", red=10, green=10, blue=10)
    lanes.quick()
    page.goto(f"{client.url}/#trust?version=4&against=2")
    press(page, "Compare")
    expect(page.locator("#evidence")).to_contain_text("gained 10")
    client.delete_image(client.compare(4, against=2).against.gained_images[0].id)
    poll(page)
    expect(page.locator("#evidence")).to_contain_text("gained 9")


def test_warnings_and_counts_follow_the_catalog(page, client):
    mistake = client.upload(photos("red", range(300, 330)))
    client.upload(photos("red", range(300, 305)), split="test")
    page.goto(client.url)
    expect(page.locator("#jobs")).to_contain_text("came earlier under the other split")
    client.withdraw(mistake.id)
    poll(page)
    expect(page.locator("#jobs")).not_to_contain_text("came earlier under the other split")
    expect(page.locator("#jobs")).not_to_contain_text("already here")

    client.remove_class("green")
    page.goto(f"{client.url}/#history")
    expect(row_of(page, "Batch 1")).to_contain_text("20 images of red")
