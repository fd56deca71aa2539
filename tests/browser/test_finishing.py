"""Every task can be taken to its end."""

import csv

import pytest
from playwright.sync_api import expect

from tests.support.browser import drop, intercepted, keep, poll, press, row_of
from tests.support.pictures import photos, shades, write_files

pytestmark = pytest.mark.browser


def test_a_deleted_image_is_found_and_erased_and_its_versions_retired(page, client, lanes):
    image = next(each for each in client.images("blue") if not each.held_out)
    client.delete_image(image.id)
    dialog = page.locator("dialog")
    page.goto(f"{client.url}/#classes")
    page.get_by_label("An image's name or id").fill(image.id[:12])
    press(page, "Find")
    expect(page.locator("#found")).to_contain_text(f"{image.name}deleted")
    press(page, f"Erase {image.name}")
    press(dialog, "Erase")
    press(dialog, "Close")
    expect(page.locator("#found")).to_contain_text("No image")

    page.goto(f"{client.url}/#history")
    expect(page.locator("#derived")).to_contain_text("Rebuild, and then retire it")
    client.rebuild()
    live = lanes.learn_all()
    poll(page)
    expect(page.locator("#derived")).not_to_contain_text("Rebuild")
    expect(row_of(page, "Version 4")).to_contain_text("May derive from an erased image")
    page.locator("#derived button").click()
    press(dialog, "Retire")
    expect(page.locator("#derived")).to_be_empty()
    assert [each.version for each in client.models() if each.retired] == [*range(1, live.id)]


def test_a_phase_that_a_rollback_stopped_goes_on_with_the_promotion(page, client, lanes):
    job = lanes.upload(yellow=20).job
    quick, dialog = lanes.quick().id, page.locator("dialog")
    page.goto(f"{client.url}/#history")
    press(page, "Roll back")
    expect(dialog).to_contain_text(f"Job {job} stops unfinished")
    press(dialog, "Roll back")
    press(row_of(page, f"Version {quick}"), "Promote")
    press(dialog, "Promote")
    expect(page.locator("#outcome")).to_contain_text(f"Job {job} goes on")
    assert (lanes.phase().kind, client.job(job).state) == ("full", "succeeded")


def test_a_folder_is_classified_past_refusals_and_keeps_its_names(page, client, tmp_path):
    statuses = [200, 429, 200, 503]

    def answer(route):
        if not statuses or (status := statuses.pop(0)) == 200:
            return route.continue_()
        return route.fulfill(status=status, json={"error": {"code": "busy", "message": "Busy."}})

    files = photos("yellow", range(4))
    page.goto(f"{client.url}/#trust")
    with intercepted(page, r"/v1/classify\?", answer):
        page.locator("#classify-input").set_input_files(write_files(tmp_path / "shelf", files))
        expect(page.locator("#outcome")).to_contain_text("has 2 of 4 files")
    with page.expect_download() as download:
        press(page, "Go on")
    names = {f"shelf/{name}" for name in files}
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert sorted(row["file"] for row in csv.DictReader(file)) == sorted(names)
    client.context.observer.flush()
    assert {each.name for each in client.review()} == names


def test_an_unusable_upload_names_every_file(page, client):
    page.goto(client.url)
    page.get_by_label("Label", exact=True).fill("red")
    drop(page, "#teach-drop", {f"photo-{n}.jpg": b"text" for n in range(8)})
    expect(page.locator("#receipt")).to_contain_text("photo-7.jpg")


def test_a_groups_picture_is_enlarged_and_stays_ticked(page, client):
    keep(client, shades("yellow", range(9)))
    page.goto(f"{client.url}/#review")
    press(page, "Enlarge image 2")
    assert page.locator("dialog img").bounding_box()["height"] > 300
    page.keyboard.press("Escape")
    page.keyboard.press("+")
    expect(page.locator("dialog h2")).to_have_text("Image 2")
    expect(page.locator("form.group :checked")).to_have_count(9)
