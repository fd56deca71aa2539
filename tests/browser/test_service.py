"""Several classifiers, keys and the log."""

import re

import pytest
from playwright.sync_api import expect
from pydantic import SecretStr

from everclass import Client
from tests.support.browser import (
    accept_preview,
    check_screen,
    drop,
    press,
    row_of,
    sign_in,
    suspect,
    try_photo,
)
from tests.support.pictures import photos, swatch
from tests.support.service import client_of_own_service

pytestmark = pytest.mark.browser

KEY = "the owner's"


@pytest.fixture
def client(lanes, settings, monkeypatch):
    monkeypatch.setenv("EVERCLASS_API_KEY", KEY)
    with client_of_own_service(settings, api_key=SecretStr(KEY)) as client:
        yield client


def test_a_classifier_is_made_taught_chosen_and_deleted(page, tab, client, settings):
    name, dialog, menu = (
        f"leaves-{settings.namespace[:8]}",
        page.locator("dialog"),
        page.locator("#classifier"),
    )
    sign_in(page, f"{client.url}/#service", KEY)
    press(page, "New classifier")
    expect(menu).to_be_hidden()
    dialog.get_by_label("Name").fill(name)
    press(dialog, "Create")
    expect(page.get_by_text("Teach it two classes to begin")).to_be_visible()
    page.get_by_label("Label", exact=True).fill("oak")
    drop(page, "#teach-drop", photos("green", [1, 2]))
    accept_preview(page)
    expect(page.locator("#receipt")).to_contain_text("Batch 1: 2 images")
    assert [each.label for each in client.classifier(name).classes()] == ["oak"]
    menu.select_option(settings.namespace)
    expect(page.locator("#state")).to_have_text("Version 4 is live")
    expect(page.locator("#receipt")).to_be_empty()

    sign_in(tab, client.url, client.create_key("till", "classify", [name]).key)
    expect(tab).to_have_url(re.compile(f"/classifiers/{name}/"))
    expect(tab.locator("#try-drop")).to_be_visible()
    page.get_by_role("link", name="Service").click()
    check_screen(page, "#keys .entry")
    press(page, f"Delete {name}")
    dialog.get_by_label("Its name").fill("leaves")
    press(dialog, "Delete")
    expect(dialog).to_contain_text(f"Type {name}")
    dialog.get_by_label("Its name").fill(name)
    press(dialog, "Delete")
    expect(page.locator("#classifiers .entry")).to_have_count(1)
    expect(tab.locator("#try-drop")).to_be_hidden()
    page.goto(f"{client.url}/classifiers/{name}/")
    expect(page.locator("#banners")).to_contain_text("no such classifier")


def test_a_key_is_shown_once_logged_and_revoked(page, tab, client):
    dialog = page.locator("dialog")
    sign_in(page, f"{client.url}/#service", KEY)
    press(page, "New key")
    dialog.get_by_label("Name").fill("office")
    dialog.get_by_label("Role").select_option("manage")
    check_screen(page, "dialog fieldset")
    press(dialog, "Create")
    key = page.get_by_label("The key office").input_value()
    press(page, "Done")
    expect(row_of(page, "office")).to_contain_text("manage")
    assert key not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")

    with Client(client.url, api_key=key) as office:
        office.rename_class("red", "crimson")
    sign_in(tab, f"{client.url}/#history", key)
    tab.get_by_text("Narrow it down").click()
    expect(tab.get_by_role("link", name="Service")).to_be_hidden()
    tab.get_by_label("Made with").fill("office")
    entries = tab.locator("#log .rows > *")
    expect(entries).to_have_text([re.compile("rename.*label: red → crimson.*key office")])
    check_screen(tab, "#log-filters")
    tab.get_by_label("To", exact=True).fill("2020-01-01")
    expect(tab.locator("#log")).to_contain_text("No entry matches")

    press(page, "Revoke office")
    press(dialog, "Revoke")
    expect(tab.locator("dialog")).to_contain_text("The service refused the key")


def test_each_role_is_offered_only_what_it_may_do(page, client, lanes):
    refused = []
    page.on("response", lambda it: it.status == 403 and refused.append(it.url))
    suspect(client, lanes, 1)
    for role in ("classify", "feedback", "read"):
        sign_in(page, client.url, client.create_key(role, role).key)
        try_photo(page, swatch("red"))
        expect(page.locator(".verdict")).to_have_text("red")
        assert page.get_by_label("The true label").is_visible() == (role == "feedback")
        assert page.locator("#similar figure").count() == (5 if role == "read" else 0)
        if role != "read":
            press(page, "Sign out")
            expect(page.get_by_label("API key")).to_be_visible()

    offered = set()
    for name, ready in (
        ("review", ".suspect"),
        ("classes", "#class-images img"),
        ("trust", "#promise *"),
        ("history", "#log .rows > *"),
        ("overview", ".job"),
    ):
        page.goto(f"{client.url}/#{name}")
        expect(page.locator(ready).first).to_be_visible()
        offered |= set(page.locator("button:visible:not(.picture)").all_inner_texts())
    assert offered <= {
        *("Skip to the page", "Sign out", "Show more", "Show all", "Details", "Find", "Compare"),
        *("Download all images", "Choose one, get a CSV", "Choose a photo", "Choose a region"),
    }
    assert refused == []
