"""Driving the console, and breaking its requests."""

import base64
import re
from contextlib import contextmanager

from playwright.sync_api import expect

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
