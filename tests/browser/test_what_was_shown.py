"""An action hits what was shown, once, and asks first or can be undone."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    counts,
    double_click,
    drop,
    keep,
    open_class,
    press,
    row_of,
    suspect,
)
from tests.support.pictures import photos, shades

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("apart_ms", [200, 500])
def test_a_double_click_acts_once(page, client, lanes, apart_ms):
    suspect(client, lanes, 4)
    page.goto(f"{client.url}/#review")
    rows = page.locator(".suspect")
    expect(rows).to_have_count(4)
    double_click(page, rows.get_by_role("button", name="Relabel as").first, apart_ms)
    assert counts(client) == {"red": 43, "green": 20, "blue": 21}
    expect(rows).to_have_count(3)
    double_click(page, rows.get_by_role("button", name="Delete").first, apart_ms)
    assert counts(client)["red"] == 43
    double_click(page, page.locator("dialog").get_by_role("button", name="Delete"), apart_ms)
    expect(rows).to_have_count(2)
    expect(page.locator("dialog")).to_have_count(0)
    double_click(page, page.locator("#pause"), apart_ms)
    assert (counts(client)["red"], client.status().paused) == (42, True)


def test_a_relabelling_can_be_undone_and_spares_what_another_tab_changed(page, client, lanes):
    suspect(client, lanes, 2)
    page.goto(f"{client.url}/#review")
    press(page, "Relabel as blue")
    expect(page.locator(".suspect")).to_have_count(1)
    press(page.locator("#outcome"), "Undo")
    expect(page.locator("#outcome")).to_contain_text("is now labelled “red”")
    assert counts(client)["red"] == 42

    (left,) = client.suspects()
    page.route("**/v1/status", lambda route: route.abort())  # so that the row stays as it was
    page.wait_for_timeout(100)
    client.relabel_image(left.id, "green")
    press(page, "Relabel as blue")
    expect(page.locator("#outcome")).to_contain_text("relabelled as “green” meanwhile")
    assert counts(client) == {"red": 41, "green": 21, "blue": 20}


def test_deleting_the_last_image_says_that_the_class_goes(page, client, lanes):
    lanes.upload(yellow=1)
    lanes.quick()
    page.goto(f"{client.url}/#classes/{lanes.id('yellow')}")
    page.locator("#class-images button").click()
    press(page.locator("dialog"), "Delete")
    expect(page.locator("dialog")).to_contain_text("The model loses 1 class:yellow")
    press(page.locator("dialog"), "Cancel")
    assert "yellow" in lanes.labels()


def test_a_withdrawal_outlasts_traffic_but_not_another_tabs_change(page, tab, client, lanes):
    lanes.learn(blue=10)
    lanes.learn(red=10)
    dialog = page.locator("dialog")
    for each in (page, tab):
        each.goto(f"{client.url}/#history")
    press(row_of(page, "Batch 2"), "Withdraw")
    expect(dialog).to_contain_text("No class is lost.")
    press(row_of(tab, "Batch 3"), "Withdraw")
    press(tab.locator("dialog"), "Withdraw")
    expect(row_of(tab, "Batch 3")).to_contain_text("set aside")
    press(dialog, "Withdraw")
    expect(dialog).to_contain_text("loses 1 class:blue")
    assert "blue" in lanes.labels()

    keep(client, shades("yellow", range(9)))
    client.feedback(shades("green", [700])[0], "green")
    lanes.learn(green=5)
    press(dialog, "Withdraw")
    expect(row_of(page, "Batch 2")).to_contain_text("set aside")
    assert lanes.labels() == ["red", "green"]

    press(row_of(page, "Batch 1"), "Withdraw")
    expect(dialog).to_contain_text("40 images will no longer be used")
    press(dialog, "Cancel")
    client.withdraw(4)
    press(row_of(page, "Batch 1"), "Withdraw")
    expect(page.locator("#outcome")).to_contain_text("fewer than two classes")
    expect(dialog).to_have_count(0)


def test_removing_an_unused_class_names_its_withdrawn_images(page, client, lanes):
    client.withdraw(lanes.upload(yellow=15).id)
    page.goto(f"{client.url}/#classes/{lanes.id('yellow')}")
    press(page.locator("#class-card"), "Remove")
    expect(page.locator("dialog")).to_contain_text("15 images in batches that are set aside")


def test_a_promotions_preview_scores_what_would_go_live(page, client, lanes):
    lanes.upload("test", red=10, green=10, blue=10)
    client.pause()
    lanes.upload(navy=("blue", 4))
    lanes.quick()
    assert client.compare(5).against.lost > 0
    client.remove_class("navy")
    page.goto(f"{client.url}/#history")
    press(row_of(page, "Version 5"), "Promote")
    expect(page.locator("dialog")).to_contain_text("Version 5 lost 0 images")


def test_an_alias_is_previewed_taken_over_and_removed_in_plain_sight(page, client):
    client.rename_class("red", "crimson")
    dialog = page.locator("dialog")
    page.goto(client.url)
    page.get_by_label("Label", exact=True).fill("red")
    drop(page, "#teach-drop", photos("red", [300]))
    expect(dialog.locator("td").first).to_have_text("crimson")
    press(dialog, "Cancel")

    page.goto(f"{client.url}/#classes")
    open_class(page, "blue")
    press(page, "Rename")
    page.get_by_label("New label").fill("red")
    press(dialog, "Rename")
    expect(dialog).to_contain_text("'red' is a former name of 'crimson'")
    assert client.find_class("red").label == "crimson"
    press(dialog, "Rename")
    press(page, "Remove the alias blue")
    press(dialog, "Remove")
    expect(page.locator("#outcome")).to_contain_text("no longer reaches")
    assert [each.aliases for each in client.classes()] == [[], [], []]


def test_an_upload_is_sent_once_and_stores_what_it_previewed(page, client):
    bodies, dialog = [], page.locator("dialog")
    page.on(
        "request",
        lambda it: "multipart" in it.headers.get("content-type", "") and bodies.append(it.url),
    )
    page.goto(client.url)
    page.get_by_label("Label", exact=True).fill("yellow")
    drop(page, "#teach-drop", photos("yellow", range(3)))
    press(dialog, "Options")
    page.get_by_label("One label").fill("lemon")
    press(dialog, "Read again")
    expect(dialog.locator("td").first).to_have_text("lemon new")
    client.rename_class("green", "lemon")
    client.rename_class("lemon", "lime")
    press(dialog, "Teach")
    expect(dialog.locator("td").first).to_have_text("lime")
    assert len(client.batches()) == 2
    press(dialog, "Teach")
    expect(page.locator("#receipt")).to_contain_text("3 images of 1 class accepted")
    assert len(bodies) == 1

    # As when another replica gets the confirmation.
    page.get_by_label("Label", exact=True).fill("red")
    drop(page, "#teach-drop", photos("red", [300]))
    expect(dialog).to_contain_text("Teach these images?")
    (body,) = client.context.spool_dir.rglob("*.body")
    body.unlink()
    press(dialog, "Teach")
    expect(page.locator("#receipt")).to_contain_text("Batch 4: 1 image")


def test_metadata_keeps_another_tabs_key_and_can_be_undone(page, client, lanes):
    client.set_metadata("red", {"sku": 1, "aisle": 4})
    page.goto(f"{client.url}/#classes/{lanes.id('red')}")
    press(page, "Edit metadata")
    page.get_by_label("Value").first.fill("")
    client.set_metadata("red", {"sku": 1, "aisle": 4, "price": 2})
    press(page.locator("dialog"), "Save")
    expect(page.locator("#outcome")).to_contain_text("is saved")
    assert client.find_class("red").metadata == {"aisle": 4, "price": 2}
    press(page, "Undo")
    expect(page.locator("#class-card")).to_contain_text("sku: 1")
