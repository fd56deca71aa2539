"""Groups, suspects, evidence and the rest of the loop in Chromium, on the colour model."""

import csv
import re
import tarfile

import pytest
from playwright.sync_api import expect

from everclass_core.blobs.files import digest_of
from tests.support.browser import MARKUP, keep, open_class, press, suspect
from tests.support.pictures import photos, shades, swatch, write_files
from tests.support.service import client_of_own_service

pytestmark = pytest.mark.browser


def test_with_review_off_the_page_says_how_to_turn_it_on(page, lanes, settings):
    with client_of_own_service(settings) as client:
        page.goto(f"{client.url}/#review")
        expect(page.get_by_text("EVERCLASS_REVIEW_SIZE=2000")).to_be_visible()


def test_a_group_is_taught_from_the_keyboard(page, client, lanes):
    client.remove_class("blue")
    keep(client, shades("blue", range(500, 512)))
    (group,) = client.groups()
    page.goto(f"{client.url}/#review")
    form = page.locator("form.group").first
    expect(form).to_contain_text("Likely a new class")
    expect(form.locator(".nearest")).to_contain_text(group.nearest_label)
    expect(form.locator("img[src^='blob:']")).to_have_count(12 + 4)

    page.locator("#rollback").focus()
    for key in ("Tab", "ArrowRight", "ArrowRight", "Space", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type(MARKUP)
    # Regrouping meanwhile undoes nothing that was unticked or typed.
    keep(client, [*shades("blue", range(512, 514)), *shades("yellow", range(9))])
    expect(page.locator("form.group")).to_have_count(2)
    expect(form.get_by_role("button", name="Teach 11 images")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text(f"Teaching 11 images as {MARKUP}")
    assert {each.id for each in client.images(MARKUP)} == set(group.images) - {group.images[2]}
    expect(page.get_by_label("Name of the group").first).to_be_focused()
    lanes.quick()
    assert lanes.answers("blue") == [MARKUP]


def test_suspects_are_relabelled_confirmed_and_deleted(page, client, lanes):
    suspect(client, lanes, 3)
    page.goto(f"{client.url}/#review")
    for left, choice in ((3, "Relabel as blue"), (2, "Label is right"), (1, "Delete")):
        expect(page.locator(".suspect")).to_have_count(left)
        press(page.locator("#suspects"), choice)
    press(page.locator("dialog"), "Delete")
    expect(page.locator(".suspect")).to_have_count(0)
    assert [each.images for each in client.classes()] == [41, 20, 21]


def test_a_promotion_shows_the_comparison_and_does_just_what_it_previewed(page, client, lanes):
    lanes.upload("test", red=10, green=10, blue=10)
    client.pause()
    lanes.upload(navy=("blue", 4))
    lanes.quick()
    lost, dialog = client.compare(5).against.lost, page.locator("dialog")
    page.goto(client.url)
    expect(page.locator("#jobs")).to_contain_text("fell sharply: 'blue' from 100%")
    press(page.locator("#jobs"), "Promote")
    expect(dialog).to_contain_text(f"Version 5 lost {lost} images and gained 0")
    expect(dialog).to_contain_text("It adds 1 class:navy")
    expect(dialog.locator("figure")).to_have_count(lost)
    client.rename_class("red", "crimson")
    press(dialog, "Promote")
    expect(dialog).to_contain_text("The live version is 6, not 4 as expected")
    assert client.model().version == 6


def test_versions_are_compared_and_scored_and_a_threshold_is_set(page, client, lanes, tmp_path):
    lanes.upload("test", red=20, green=20, blue=20)
    lanes.quick()
    page.goto(f"{client.url}/#trust")
    page.get_by_label("Against").select_option("2")
    press(page, "Compare")
    expect(page.locator("#evidence")).to_contain_text("Version 4 lost 0 images and gained 20")
    folder = write_files(
        tmp_path / "shelf", photos("red", range(300, 303)) | photos("blue", range(300, 304))
    )
    page.locator("#evaluate-input").set_input_files(folder)
    expect(page.locator("#evidence")).to_contain_text("Version 4 lost 0 images and gained 4")

    page.get_by_label("Precision in percent").fill("95")
    press(page, "Set")
    expect(page.locator("#promise")).to_contain_text("working out the threshold")
    lanes.quick()
    expect(page.locator("#promise")).to_contain_text("95% is promised")

    client.rename_class("blue", "=blue")
    (folder / "notes.txt").write_text("no image")
    with page.expect_download() as download:
        page.locator("#classify-input").set_input_files(folder)
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert sorted(row["label"] for row in csv.DictReader(file)) == [
            "",
            *["'=blue"] * 4,
            *["red"] * 3,
        ]


def test_feedback_metadata_erasure_download_and_a_rebuilds_recipe(page, client, index, tmp_path):
    dialog, outcome = page.locator("dialog"), page.locator("#outcome")
    index.transact(lambda tx: tx.recipes.add(["small"]))
    page.goto(f"{client.url}/#classes")
    open_class(page, "red")
    press(page, "Edit metadata")
    page.get_by_label("Key").first.fill("sku")
    page.get_by_label("Value").first.fill(MARKUP)
    press(dialog, "Save")
    expect(page.locator("#class-card")).to_contain_text(f"sku: {MARKUP}")
    page.locator("#metadata-input").set_input_files(
        write_files(tmp_path, {"m.csv": b"label,price\nred,2"}) / "m.csv"
    )
    press(dialog, "Import")
    expect(outcome).to_contain_text("Set price for 1 class.")

    page.locator("#class-card .thumbs button").last.click()
    press(dialog, "Erase")
    expect(dialog).to_contain_text("This cannot be undone")
    press(dialog, "Erase")
    expect(dialog).to_contain_text("Earlier backups hold it")
    press(dialog, "Retire versions")
    press(dialog, "Retire")
    expect(outcome).to_contain_text(re.compile("[1-9] versions? retired"))
    with page.expect_download() as download:
        press(page, "Download all images")
    with tarfile.open(download.value.path()) as tar:
        assert len(tar.getnames()) == 59

    page.get_by_role("link", name="Overview").click()
    photo = {"name": "a.png", "mimeType": "image/png", "buffer": swatch("red")}
    page.locator("#try-input").set_input_files(photo)
    expect(page.locator("#answer")).to_contain_text("price: 2")
    page.get_by_label("The true label").fill("green")
    press(page, "Send as feedback")
    expect(outcome).to_contain_text("was wrong. It will be learned with batch 3.")
    expect(page.locator("#tiles")).to_contain_text("of 1 feedback")

    page.get_by_role("link", name="History").click()
    press(page, "Rebuild")
    page.get_by_label("Recipe").select_option("small")
    press(dialog, "Rebuild")
    expect(outcome).to_contain_text("rebuilds the model")
    assert client.jobs()[-1].rebuild.recipe == "small"


def test_spot_checks_and_a_plain_floor_are_on_the_trust_page(page, client, lanes):
    drawn = [each for each in shades("red", range(900, 1100)) if digest_of(each) < "0c"]
    keep(client, drawn[:2])
    page.goto(f"{client.url}/#trust")
    page.get_by_label("What the image shows").fill("red")
    page.keyboard.press("Enter")
    expect(page.locator("#production")).to_contain_text("Old classes: 100.0% of 1 spot check")
    expect(page.get_by_label("What the image shows")).to_be_empty()
    expect(page.get_by_label("What the image shows")).to_be_focused()

    press(page, "Use this floor")
    expect(page.locator("#promise")).to_contain_text("working out the threshold")
    lanes.quick()
    expect(page.locator("#promise")).to_contain_text("from a confidence of 90.0%")
