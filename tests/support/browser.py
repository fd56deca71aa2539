"""Driving the console, and breaking its requests."""

import base64
import re
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from everclass_training.worker.upkeep.auditing import Auditor
from everclass_training.worker.upkeep.grouping import Grouper
from tests.support.pictures import photos

PHONE = {"width": 390, "height": 844}
MARKUP = "<img src=x onerror=alert(1)>"

_DROP = """(zone, files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, text] of files) {
    dataTransfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
  }
  zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).first.click()


def open_class(page, label):
    page.locator("#class-list").get_by_text(label, exact=True).click()
    expect(page.locator("#class-card h2")).to_contain_text(label)


def drop(page, zone, files):
    encoded = [
        [name.split("/")[-1], base64.b64encode(data).decode()] for name, data in files.items()
    ]
    page.locator(zone).evaluate(_DROP, encoded)


def drop_path(page, zone, path):
    """As from a file manager, which is the only way to drop a folder."""
    box, session = page.locator(zone).bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        event = {"type": step, "x": box["x"] + 9, "y": box["y"] + 9, "data": data}
        session.send("Input.dispatchDragEvent", event)


def accept_preview(page):
    page.locator("dialog button.primary").click()


def cut(route):
    route.abort("connectionreset")


def refuse(route):
    route.fulfill(status=503, json={"error": {"code": "away", "message": "Redis is away."}})


@contextmanager
def intercepted(page, pattern, handler):
    page.route(re.compile(pattern), handler)
    yield
    page.unroute(re.compile(pattern))


@contextmanager
def held(page, pattern):
    """The next such request waits until the block ends. It gives a function that waits for it."""
    routes = []
    page.route(re.compile(pattern), lambda route: routes.append(route), times=1)

    def arrived():
        while not routes:
            page.wait_for_timeout(20)

    yield arrived
    arrived()
    routes[0].continue_()
    routes[0].request.response().finished()


def double_click(page, button, apart_ms):
    """Two clicks at one place, whatever is there by the second."""
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    for count in (1, 2):
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        page.wait_for_timeout(apart_ms if count == 1 else 300)  # for the second to do its harm


def poll(page):
    """Has the console look now, as it does when its tab comes into view."""
    with page.expect_response(re.compile("/v1/status")):
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def row_of(page, name):
    return page.locator(".rows > *").filter(has=page.get_by_text(name, exact=True))


def try_photo(page, data, name="a.png"):
    expect(page.locator("#try-drop")).to_be_visible()
    drop(page, "#try-drop", {name: data})


def keep(client, images):
    """Sends traffic, and has a worker group it."""
    client.classify(*images)
    client.context.observer.flush()
    Grouper(client.context.settings, client.context.index).regroup()


def suspect(client, lanes, count):
    """Stores that many blue photos as red, and has a worker find them."""
    client.upload(photos("red", range(300, 320)) | photos("red", range(300, 300 + count), "blue"))
    lanes.learn_all()
    Auditor(client.context.settings, lanes.index).audit()


def counts(client):
    return {each.label: each.images for each in client.classes()}


def sign_in(page, url, key):
    page.goto(url)
    page.get_by_label("API key").fill(key)
    press(page.locator("dialog"), "Sign in")


def check_screen(page, ready):
    """Once `ready` shows, nothing overflows and axe-core finds no serious violation."""
    expect(page.locator(ready).first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert [
            (ready, scheme, each["id"], [node["html"] for node in each["nodes"]])
            for each in Axe().run(page).response["violations"]
            if each["impact"] in ("serious", "critical")
        ] == []
