"""What strangers and web pages get."""

import httpx
import pytest
from pydantic import SecretStr

from tests.support.pictures import swatch
from tests.support.service import client_of_own_service, http_of_own_service

KEYS = {"api_key": SecretStr("managing"), "classify_key": SecretStr("limited")}
APP = "https://app.example"


def test_metrics_name_classes_only_to_a_key(lanes, settings):
    with client_of_own_service(settings, **KEYS) as client:

        def scrape(host, key="none"):
            headers = {"Host": host, "Authorization": f"Bearer {key}"}
            return httpx.get(f"{client.url}/metrics", headers=headers)

        for host in ("172.18.0.5:3000", "service:3000", "[fd00::5]:3000"):  # as under Compose
            text = scrape(host).text
            assert 'worst_class_accuracy{label="class 2"' in text
            assert "green" not in text
        assert scrape("rebound.example").status_code == 403
        assert 'label="green"' in scrape("models.example", "limited").text


def test_without_keys_metrics_answer_only_as_localhost(settings):
    with http_of_own_service(settings) as http:
        hosts = ("localhost", "rebound.example", "10.0.0.1")
        statuses = [http.get("/metrics", headers={"Host": each}).status_code for each in hosts]
        assert statuses == [200, 403, 403]


def test_only_an_address_reaches_the_log_from_x_forwarded_for(settings):
    with http_of_own_service(settings) as http:
        for text, logged in (
            ("203.0.113.7", "203.0.113.7"),
            ("the operator", "unknown"),
            ("fe80::1%the operator", "fe80::1"),
        ):
            http.patch("/v1/classes/1", json={"metadata": {}}, headers={"X-Forwarded-For": text})
            assert http.get("/v1/log?order=newest").json()["items"][0]["actor"] == logged


@pytest.mark.parametrize("keys", [{}, KEYS], ids=["no key", "keys"])
def test_only_allowed_origins_may_call(settings, keys):
    origins = "http://other.example:8080, https://App.example:443/"
    with http_of_own_service(settings, allowed_origins=origins, **keys) as http:

        def ask(origin, method, **headers):
            headers |= {"Origin": origin, "Sec-Fetch-Site": "cross-site"}
            answer = http.request(method, "/v1/classify", content=swatch("red"), headers=headers)
            return answer.status_code, answer.headers.get("Access-Control-Allow-Origin")

        preflight = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        }
        assert ask(APP, "OPTIONS", **preflight) == (200, APP)
        assert ask(APP, "POST", Authorization="Bearer limited") == (200, APP)
        assert ask(APP, "POST") == (401 if keys else 200, APP), "the page can read its error"
        for other in (f"{APP}.evil.example", "http://app.example", "null"):
            assert ask(other, "OPTIONS", **preflight) == (400, None)
            assert ask(other, "POST") == (401 if keys else 403, None)
