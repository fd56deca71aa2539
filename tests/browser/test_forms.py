"""A form remembers what belongs to the task in hand, and nothing else."""

import pytest
from playwright.sync_api import expect
from pydantic import SecretStr

from tests.support.browser import PHONE, drop, keep, open_class, press, sign_in
from tests.support.pictures import photos, shades
from tests.support.processes import eventually
from tests.support.service import client_of_own_service

pytestmark = pytest.mark.browser


def test_the_label_and_the_tick_go_with_another_try_and_outlast_a_cancel(page, client):
    label, tick = page.get_by_label("Label", exact=True), page.get_by_label("Test only")
    dialog = page.locator("dialog")
    page.goto(client.url)
    drop(page, "#teach-drop", photos("red", [300, 301]))
    expect(page.locator("#receipt")).to_contain_text("no usable image")
    label.fill("red")
    tick.check()
    press(page.locator("#receipt"), "Try again")
    expect(dialog).to_contain_text("2 test images of 1 class to add")
    press(dialog, "Cancel")
    expect(label).to_have_value("red")
    expect(tick).to_be_checked()
    eventually(lambda: not list(client.context.spool_dir.rglob("*.body")))

    drop(page, "#teach-drop", photos("red", [300, 301]))
    press(dialog, "Add")
    expect(page.locator("#receipt")).to_contain_text("2 test images of 1 class accepted")
    expect(label).to_be_empty()
    expect(tick).not_to_be_checked()


def test_teaching_a_group_keeps_the_place_on_the_page(page, client):
    keep(client, [*shades("yellow", range(15)), *shades("purple", range(15))])
    page.set_viewport_size(PHONE)
    page.goto(f"{client.url}/#review")
    expect(page.locator("form.group")).to_have_count(2)
    page.get_by_label("Name of the group").last.fill("plum")
    page.keyboard.press("Enter")
    expect(page.locator("form.group")).to_have_count(1)
    expect(page.locator("form.group h2")).not_to_be_in_viewport()
    expect(page.locator("#after-review h2")).to_be_in_viewport()


def test_going_back_closes_a_dialog(page, client):
    page.goto(f"{client.url}/#classes")
    open_class(page, "red")
    press(page, "Remove")
    expect(page.locator("dialog")).to_be_visible()
    page.go_back()
    expect(page.locator("dialog")).to_have_count(0)


def test_a_classify_key_that_was_replaced_is_asked_for_again(page, lanes, settings):
    keys = {"api_key": SecretStr("managing"), "classify_key": SecretStr("limited")}
    with client_of_own_service(settings, **keys) as client:
        sign_in(page, client.url, "limited")
        expect(page.locator("#try-drop")).to_be_visible()
        page.evaluate("sessionStorage.setItem('everclass-api-key', 'the former one')")
        drop(page, "#try-drop", photos("red", [1]))
        expect(page.locator("dialog")).to_contain_text("The service refused the key")
