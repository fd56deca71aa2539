"""The console in headless Chromium, on `everclass up` with real digits."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, drop, open_class, press
from tests.support.pictures import noise, training_digits, unseen_digits, write_files, zipped
from tests.support.processes import Up, serving
from tests.support.uploads import files_of

pytestmark = pytest.mark.browser

KEY = "a key for tests"


def test_upload_wait_classify_and_roll_back(page, tmp_path):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    dialog, state = page.locator("dialog"), page.locator("#state")
    a_two = dict([next(iter(unseen_digits("two").items()))])
    with Up(tmp_path / "data", "--recipe", "small", api_key=KEY, classify_key="limited") as up:
        page.goto(up.url)
        page.get_by_label("API key").fill("limited")
        press(dialog, "Sign in")
        expect(page.get_by_text("Try a photo")).to_be_visible()
        expect(page.locator("#teach-drop")).to_be_hidden()
        press(page, "Sign out")
        page.get_by_label("API key").fill(KEY)
        press(dialog, "Sign in")
        expect(page.get_by_text("Teach it two classes to begin")).to_be_visible()

        first = training_digits("zero", "one") | {"one/notes.txt": b"text"}
        page.locator("#folder-input").set_input_files(write_files(tmp_path / "photos", first))
        expect(dialog.locator("tr")).to_have_text(["ClassTrainTest", "one new200", "zero new200"])
        press(dialog, "Teach")
        expect(page.locator("#receipt")).to_contain_text(
            "40 images of 2 classes accepted, 1 skipped"
        )
        expect(page.locator("#jobs")).to_contain_text("full version 2 promoted")

        page.get_by_label("Label", exact=True).fill(MARKUP)
        drop(page, "#teach-drop", training_digits("two"))
        expect(dialog.locator("td").first).to_have_text(f"{MARKUP} new")
        press(dialog, "Teach")
        expect(page.locator(".job").first).to_contain_text(f"20 images of {MARKUP}")
        expect(state).to_have_text("Version 4 is live")
        expect(page.locator("#chart .old circle")).to_have_count(2)
        drop(page, "#try-drop", a_two)
        expect(page.locator("#answer .small").nth(1)).to_contain_text(MARKUP)

        page.get_by_role("link", name="Classes").click()
        open_class(page, MARKUP)
        page.get_by_label("Only exemplars").check()
        expect(page.locator("#class-card img[src^='blob:']")).to_have_count(17)
        press(page.locator("#class-card"), "Rename")
        page.get_by_label("New label").fill("two")
        press(dialog, "Rename")
        expect(state).to_have_text("Version 5 is live")

        press(page.locator("header"), "Roll back")
        expect(dialog).to_contain_text("It does not know 1 live class:two")
        press(dialog, "Roll back")
        expect(state).to_have_text("Version 2 is live")
        page.get_by_role("link", name="History").click()
        expect(page.locator("#log")).to_contain_text(re.compile(r"rollback.*console \(127.0.0.1\)"))

        page.get_by_role("link", name="Overview").click()
        page.get_by_label("Label", exact=True).fill("nought")
        drop(page, "#teach-drop", training_digits("zero", part=slice(20, 40)))
        press(dialog, "Teach")
        press(page.locator("#jobs"), "Merge")
        expect(dialog).to_contain_text("Merge “nought” into “zero”?")
        press(dialog, "Merge")
        expect(page.locator("#tiles")).to_contain_text("2 classes")
    assert all(url.removeprefix("blob:").startswith(f"{up.url}/") for url in requested)
    assert f"{up.url}/x" not in requested


def test_the_preview_asks_what_is_unclear_and_stores_nothing_until_told(page, settings, index):
    table = "file,kind,colour,split\na,西瓜,x,train\nb,fig,y,train\nc,fig,y,test".encode("gbk")
    files = files_of("images/a.png images/b.png images/c.png images/d.png", {"t.csv": table})
    dialog, upload = page.locator("dialog"), {"export.zip": zipped(files)}
    with serving(settings) as url:
        page.goto(url)
        drop(page, "#teach-drop", upload)
        page.get_by_label("The column of labels").fill("kind")
        press(dialog, "Read again")
        expect(dialog).to_contain_text("t.csv was read as")
        press(dialog, "Options")
        page.get_by_label("An encoding").fill("gbk")
        press(dialog, "Read again")
        expect(dialog.locator("tr")).to_have_text(["ClassTrainTest", "fig new11", "西瓜 new10"])
        expect(dialog).to_contain_text("from t.csv; column kind; split by split; ignored: colour")
        assert len(index.batches) == 0
        press(dialog, "Teach")
        expect(page.locator("#receipt")).to_contain_text("3 images of 2 classes accepted")

        drop(page, "#teach-drop", {"more.zip": zipped({"pear/1.png": noise(9)})})
        expect(dialog).to_contain_text("Teach these images?")
        press(dialog, "Cancel")
        expect(dialog).to_be_hidden()
        assert [each.classes for each in index.batches.many([1, 2]).values()] == [
            {"fig": 2, "西瓜": 1}
        ]
