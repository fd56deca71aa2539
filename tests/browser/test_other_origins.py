"""A web app on another origin calls the service."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import SecretStr

from tests.support.pictures import swatch
from tests.support.service import http_of_own_service

pytestmark = pytest.mark.browser

POST = """async ([url, bytes, headers]) => {
  const body = new FormData();
  body.append("files", new Blob([new Uint8Array(bytes)]));
  return fetch(url, { method: "POST", body, headers }).then((r) => r.json(), () => "refused");
}"""


@pytest.fixture
def app_port(tmp_path):
    (tmp_path / "index.html").write_text("<title>A web app</title>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("key", [None, "a key"])
def test_only_an_allowed_page_classifies_and_uploads(page, settings, index, app_port, key):
    allowed, other = f"http://localhost:{app_port}", f"http://127.0.0.1:{app_port}"
    options = {"allowed_origins": allowed, "api_key": key and SecretStr(key)}
    with http_of_own_service(settings, **options) as http:

        def post(route):
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            url = str(http.base_url.join(f"/v1/{route}"))
            return page.evaluate(POST, [url, list(swatch("red")), headers])

        page.goto(other)
        assert [post("classify"), post("batches?label=pear")] == ["refused", "refused"]
        assert len(index.batches) == 1
        page.goto(allowed)
        assert post("classify")["predictions"][0]["label"] == "red"
        assert post("batches?label=pear")["classes"] == {"pear": 1}
