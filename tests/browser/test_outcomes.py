"""Answers can be corrected, nothing carries over unseen, and every failure shows its cause."""

import re

import pytest
from playwright.sync_api import expect
from pydantic import SecretStr

from tests.support.browser import (
    accept_preview,
    cut,
    drop,
    drop_path,
    held,
    intercepted,
    open_class,
    press,
    refuse,
)
from tests.support.pictures import photos, swatch, write_files
from tests.support.service import client_of_own_service

pytestmark = pytest.mark.browser

UPLOAD = r"/v1/batches\?(?!.*(dry_run|order))"
BROKEN = {cut: "may or may not have been done", refuse: "Redis is away."}


def try_photo(page, colour):
    expect(page.locator("#try-drop")).to_be_visible()
    drop(page, "#try-drop", {f"{colour}.png": swatch(colour)})


class TestAnAnswerCanBeCorrected:
    def test_the_true_label_fills_in_production(self, page, client):
        page.goto(client.url)
        try_photo(page, "red")
        expect(page.locator(".verdict")).to_have_text("red")
        expect(page.get_by_label("The true label")).to_be_visible()
        page.get_by_label("The true label").fill("green")
        press(page, "Send as feedback")
        expect(page.locator("#tiles")).to_contain_text("0.0%of 1 feedback photo")
        try_photo(page, "blue")
        press(page, "It is right")
        expect(page.locator("#tiles")).to_contain_text("50.0%of 2 feedback photos")

        try_photo(page, "yellow")
        page.get_by_label("The true label").fill("lemon")
        press(page, "Send as feedback")
        press(page.locator("dialog"), "Teach")
        expect(page.locator("#outcome")).to_contain_text("Teaching it as lemon")
        assert client.find_class("lemon").images == 1

    def test_no_answer_is_shown_for_another_photo(self, page, client):
        page.goto(client.url)
        try_photo(page, "red")
        expect(page.locator(".verdict")).to_have_text("red")
        with held(page, "/v1/classify") as arrived:
            try_photo(page, "green")
            arrived()
            expect(page.locator(".verdict")).to_have_count(0)
            try_photo(page, "blue")
            expect(page.locator(".verdict")).to_have_text("blue")
        page.wait_for_timeout(200)  # for the late reply to do its harm
        assert page.locator(".verdict").inner_text() == "blue"


class TestNothingCarriesOver:
    def test_test_only_is_said_and_lasts_for_one_upload(self, page, client):
        page.goto(client.url)
        page.get_by_label("Label", exact=True).fill("red")
        page.get_by_label("Test only").check()
        drop(page, "#teach-drop", photos("red", range(300, 302)))
        accept_preview(page)
        expect(page.locator("#receipt")).to_contain_text("Batch 3")
        expect(page.get_by_label("Test only")).not_to_be_checked()
        expect(page.locator("#receipt")).to_contain_text("2 test images of 1 class accepted")

    def test_a_refused_uploads_label_reaches_no_other(self, page, client, tmp_path):
        page.goto(client.url)
        page.get_by_label("Label", exact=True).fill("left over")
        drop(page, "#teach-drop", {"notes.txt": b"text"})
        expect(page.locator("#receipt")).to_contain_text("no usable image")
        folder = write_files(tmp_path / "two", photos("yellow", [1, 2]) | photos("purple", [1, 2]))
        page.locator("#folder-input").set_input_files(folder)
        accept_preview(page)
        expect(page.locator("#receipt")).to_contain_text("Batch 3")
        assert client.batches()[-1].classes == {"yellow": 2, "purple": 2}

        page.get_by_label("Label", exact=True).fill("both")
        folder = write_files(tmp_path / "more", photos("yellow", [3]) | photos("purple", [3]))
        page.locator("#folder-input").set_input_files(folder)
        expect(page.locator("dialog")).to_contain_text(
            "2 folders, but all get the one label “both”"
        )

    def test_what_is_typed_is_kept(self, page, client):
        page.goto(client.url)
        label = page.get_by_label("Label", exact=True)
        label.fill("yellow")
        with held(page, UPLOAD) as arrived:
            drop(page, "#teach-drop", photos("yellow", range(2)))
            accept_preview(page)
            arrived()
            label.fill("purple")
        expect(page.locator("#receipt")).to_contain_text("Batch 3")
        expect(label).to_have_value("purple")

        page.goto(f"{client.url}/#classes")
        open_class(page, "red")
        press(page.locator("#class-card"), "Rename")
        page.get_by_label("New label").fill("Green")
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_contain_text("already called 'green'")
        expect(page.get_by_label("New label")).to_have_value("Green")
        expect(page.locator("dialog")).not_to_contain_text("POST")


class TestEveryFailureShows:
    @pytest.mark.parametrize("fault", BROKEN)
    def test_a_dialog_stays_open_with_the_cause(self, page, client, fault):
        dialog, card = page.locator("dialog"), page.locator("#class-card")
        page.goto(f"{client.url}/#classes")
        open_class(page, "blue")
        press(card, "Merge")
        page.get_by_label("The other class").fill("red")
        press(dialog, "Next")
        expect(dialog).to_contain_text("become one class")
        with intercepted(page, "/merge", fault):
            press(dialog, "Merge")
            expect(page.get_by_text(BROKEN[fault])).to_be_visible()
        assert len(client.classes()) == 3
        press(dialog, "Merge")
        expect(page.locator("#outcome")).to_contain_text("“blue” is merged into “red”")
        expect(card.locator("h2")).to_have_text("red")

    @pytest.mark.parametrize("fault", BROKEN)
    def test_so_does_every_other_kind_of_request(self, page, client, fault):
        cause = {cut: "connection to the service failed", refuse: "Redis is away."}[fault]
        page.goto(client.url)
        with intercepted(page, "/v1/pause", fault):
            press(page, "Pause")
            expect(page.locator("#outcome")).to_contain_text(BROKEN[fault])
        with intercepted(page, "/v1/classify", fault):
            try_photo(page, "red")
            expect(page.locator("#answer")).to_contain_text(cause)
        with intercepted(page, UPLOAD, fault):
            page.get_by_label("Label", exact=True).fill("yellow")
            drop(page, "#teach-drop", photos("yellow", range(2)))
            accept_preview(page)
            expect(page.locator("#receipt")).to_contain_text(BROKEN[fault])
        press(page.locator("#receipt"), "Try again")
        accept_preview(page)
        expect(page.locator("#receipt")).to_contain_text("2 images of 1 class accepted")
        with intercepted(page, "/v1/(download|suspects)", fault):
            page.goto(f"{client.url}/#classes")
            press(page, "Download all images")
            expect(page.locator("#outcome")).to_contain_text(cause)
            page.goto(f"{client.url}/#review")
            expect(page.locator("#suspects")).to_contain_text(cause)
        with intercepted(page, "/v1/status", fault):
            page.goto(f"{client.url}/#history")
            expect(page.locator("#banners")).to_contain_text(cause)
        expect(page.locator("#state")).to_have_text("Version 4 is live")

    def test_a_folder_is_no_photo(self, page, client, tmp_path):
        page.goto(client.url)
        expect(page.locator("#try-drop")).to_be_visible()
        drop_path(page, "#try-drop", write_files(tmp_path / "shelf", photos("red", [1])))
        expect(page.locator("#answer")).to_contain_text("“shelf” is a folder")

    def test_a_key_can_be_mistyped_and_given_up(self, page, lanes, settings):
        dialog, key = page.locator("dialog"), page.get_by_label("API key")
        with client_of_own_service(settings, api_key=SecretStr("it's the key")) as client:
            page.goto(client.url)
            for typed, cause in (("it\u2019s the key", r"U\+2019"), ("wrong", "refused the key")):
                key.fill(typed)
                press(dialog, "Sign in")
                expect(page.locator("body")).to_contain_text(re.compile(cause))
            expect(page.locator("body")).not_to_contain_text("Bearer")
            page.reload()
            key.fill("it's the key")
            press(dialog, "Sign in")
            expect(page.locator("#state")).to_have_text("Version 4 is live")
            press(page, "Sign out")
            expect(key).to_be_visible()
            assert page.evaluate("sessionStorage.length") == 0
