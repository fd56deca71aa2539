"""Named keys: what each may ask of which classifier, and what the log says of it."""

import json
import re
import time
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from pydantic import SecretStr
from redis import ConnectionError
from typer.testing import CliRunner

from everclass import Client, EverclassError
from everclass.main import app
from everclass_core.classifiers.registry import Classifiers
from everclass_core.index.transactions.index import Index
from everclass_serving.http.keyring import TRUSTED_SECONDS
from everclass_serving.routes import console_data
from tests.support.pictures import swatch
from tests.support.service import client_of_own_service, own_settings, publish_colours

LEAVES, SEEDS = "keyed-leaves", "keyed-seeds"
ROLES = ("classify", "feedback", "read", "manage")
OPEN = {"/livez", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"}
CLASSIFYING = re.compile(r"/v1/classify|/v2/models/.*|/v1/console/(thumbnail|caller)")
FOR_THE_OWNER = re.compile(r"\w+ /v1/keys.*|(POST|DELETE) /v1/classifiers.*")


@pytest.fixture(scope="module")
def settings(redis_server, tmp_path_factory):
    keys = {"api_key": SecretStr("owner"), "classify_key": SecretStr("limited")}
    return own_settings(redis_server, tmp_path_factory.mktemp("keys"), **keys)


@pytest.fixture(scope="module")
def owner(settings):
    """The default classifier knows red, green and blue, and `leaves` yellow and purple."""
    publish_colours(settings)
    classifiers = Classifiers(settings)
    publish_colours(classifiers.settings_of(classifiers.create(LEAVES)), ("yellow", "purple"))
    with client_of_own_service(settings) as stranger, Client(stranger.url, api_key="owner") as own:
        yield own


@pytest.fixture(scope="module")
def ask(owner):
    with httpx.Client(base_url=owner.url) as http:

        def request(key, method, path, **options):
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            return http.request(method, path, headers=headers, **options)

        yield request


@pytest.fixture(scope="module")
def leaves_keys(owner):
    return {role: owner.create_key(f"leaves-{role}", role, [LEAVES]).key for role in ROLES}


@pytest.fixture(scope="module")
def routes(ask):
    """Each method and path of the API's description, and the console's own."""
    paths = ask(None, "GET", "/openapi.json").json()["paths"]
    found = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    found += [(each, route.path) for route in console_data.router.routes for each in route.methods]
    assert len(found) > 60
    return [(method, path) for method, path in found if path not in OPEN and path != "/v2"]


def address(path, classifier, number="999"):
    if path.startswith("/v2/"):
        return re.sub(r"\{.*?\}", number, path.replace("{name}", classifier))
    return f"/classifiers/{classifier}" + re.sub(r"\{.*?\}", number, path)


def roles_allowed(method, path):
    if FOR_THE_OWNER.fullmatch(f"{method} {path}"):
        return set()
    if CLASSIFYING.fullmatch(path):
        return set(ROLES)
    if path == "/v1/feedback":
        return {"feedback", "manage"}
    return {"read", "manage"} if method == "GET" or path == "/v1/console/gone" else {"manage"}


def test_a_key_reaches_no_route_of_another_classifier(ask, routes, leaves_keys, settings):
    for method, path in routes:
        here, nowhere = (address(path, name, "1") for name in (settings.namespace, "nowhere"))
        bare = here.removeprefix(f"/classifiers/{settings.namespace}")
        is_probe = path.endswith("/ready")  # the default classifier's is for anyone
        for role, key in leaves_keys.items():
            refusal = ask(key, method, nowhere)
            assert refusal.status_code == 403, (role, method, path)
            for url in () if is_probe else (here, bare):
                assert ask(key, method, url).text == refusal.text, (role, method, url)
        assert ask("limited", method, address(path, LEAVES, "1")).status_code == 403, path
        for url in (address(path, LEAVES), nowhere):
            assert ask(None, method, url).status_code == 401, (method, url)


def test_what_a_key_may_read_shows_nothing_of_another_classifier(
    ask, routes, leaves_keys, settings
):
    digest = next(Index(settings).images.scan())[0]
    secrets = re.compile(rf"\b(red|green|blue)\b|{digest}|{settings.namespace}")
    urls = [address(path, LEAVES, "1") for method, path in routes if method == "GET"]
    for url in (*urls, "/metrics", f"/classifiers/{LEAVES}/metrics", "/v2"):
        if not url.endswith(("/onnx", "/download")):  # they need the made-up images' files
            assert not secrets.search(ask(leaves_keys["manage"], "GET", url).text), url
    assert "yellow" in ask(leaves_keys["read"], "GET", f"/classifiers/{LEAVES}/v1/classes").text
    for method, path in routes:
        if path.startswith("/v1/images/{id}"):
            url, body = address(path, LEAVES, digest), {"label": "yellow"}
            answer = ask(
                leaves_keys["manage"], method, url, json=body if method == "PATCH" else None
            )
            assert answer.status_code == 404, (method, path)
    also = f"/classifiers/{LEAVES}/v1/classify?also={settings.namespace}"
    assert ask(leaves_keys["manage"], "POST", also, content=swatch("red")).status_code == 403


def test_each_role_gets_its_routes_and_no_others(ask, routes, leaves_keys):
    for method, path in routes:
        statuses = {
            role: ask(key, method, address(path, LEAVES)).status_code
            for role, key in leaves_keys.items()
        }
        admitted = {role for role, status in statuses.items() if status != 403}
        assert admitted == roles_allowed(method, path), (method, path, statuses)
        assert not {401, 500} & set(statuses.values()), (method, path)


def test_a_key_is_stored_hashed_and_is_revoked_on_every_replica_at_once(owner, settings):
    made = owner.create_key("till", "classify")
    assert made.classifiers == [settings.namespace]
    index = Index(settings)
    assert made.key not in json.dumps([index.keyspace.hash(each) for each in ("keys", "log")])
    with (
        client_of_own_service(settings) as replica,
        Client(replica.url, api_key=made.key) as till,
    ):
        assert till.classify(swatch("red")).predictions[0].label == "red"
        owner.revoke_key("till")
        with pytest.raises(EverclassError, match="revoked"):
            till.classify(swatch("red"))
    assert "till" not in [key.name for key in owner.api_keys()]


def test_keys_work_while_redis_is_away_or_emptied(owner, ask, settings, monkeypatch):
    key = owner.create_key("offline", "classify").key

    def classify():
        return ask(key, "POST", "/v1/classify", content=swatch("red")).status_code

    def refuse(*_, **__):
        raise ConnectionError

    with monkeypatch.context() as patched:
        patched.setattr("redis.Redis.execute_command", refuse)
        time.sleep(2 * TRUSTED_SECONDS)
        assert classify() == 200
        assert ask(key + "x", "POST", "/v1/classify").status_code == 401
    keyspace = Index(settings).keyspace
    keyspace.redis.hdel(keyspace.prefix + "keys", "offline")
    keyspace.redis.delete(keyspace.prefix + "keys-revision")
    time.sleep(TRUSTED_SECONDS)
    assert classify() == 200
    owner.revoke_key("offline")
    assert classify() == 401


def test_a_classifier_made_again_inherits_no_keys(owner, ask):
    owner.create_classifier(SEEDS)
    key = owner.create_key("sower", "manage", [SEEDS, LEAVES]).key
    assert ask(key, "GET", f"/classifiers/{SEEDS}/v1/status").status_code == 200
    owner.delete_classifier(SEEDS)
    assert ask(key, "GET", f"/classifiers/{SEEDS}/v1/status").status_code == 403
    assert [each.classifiers for each in owner.api_keys() if each.name == "sower"] == [[LEAVES]]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"name": "leaves-read"}, 409),
        ({"name": "EVERCLASS_API_KEY"}, 422),
        ({"name": "a/b"}, 422),
        ({"role": "owner"}, 422),
        ({"classifiers": []}, 422),
        ({"classifiers": ["nowhere"]}, 422),
        ({"classifier": LEAVES}, 422),
    ],
)
def test_a_key_that_is_not_clear_is_not_made(ask, leaves_keys, body, status):
    answer = ask("owner", "POST", "/v1/keys", json={"name": "new", "role": "read"} | body)
    assert answer.status_code == status


def test_no_key_is_made_where_anyone_may_manage(owner, settings):
    open_to_all = {"api_key": None, "classify_key": None, "no_auth": True}
    with (
        client_of_own_service(settings, **open_to_all) as client,
        pytest.raises(EverclassError, match="set EVERCLASS_API_KEY"),
    ):
        client.create_key("idle", "read")


def test_the_log_has_the_key_and_the_old_and_new_values_of_each_change(owner, settings):
    began = datetime.now(UTC)
    editor, till = (
        owner.create_key(name, role).key
        for name, role in (("editor", "manage"), ("scale", "feedback"))
    )
    with Client(owner.url, api_key=till) as client:
        client.feedback(swatch("red"), "green")
    with Client(owner.url, api_key=editor) as client:
        client.set_metadata("blue", {"price": 2})
        client.set_metadata("blue", {"price": 3})
        client.rename_class("blue", "navy")
        client.pause()
        assert not client.log(action="create-key"), "they may be other classifiers'"
    _, price, rename, pause = owner.log(key="editor")
    assert (price.old, price.new) == ({"class.3.metadata.price": 2}, {"class.3.metadata.price": 3})
    assert (rename.old["class.3.label"], rename.new["class.3.label"]) == ("blue", "navy")
    assert rename.new["live_version"] == rename.old["live_version"] + 1
    assert (pause.old, pause.new) == ({"paused": False}, {"paused": True})
    (feedback,) = owner.log(action="feedback")
    assert (feedback.key, feedback.old["label"], feedback.new["label"]) == ("scale", "red", "green")
    assert [each.key for each in owner.log(action="create-key", since=began)] == [
        "EVERCLASS_API_KEY"
    ] * 2
    assert not owner.log(until=began - timedelta(days=1))


def test_a_filtered_log_is_paged_without_a_gap(owner, ask, leaves_keys, monkeypatch):
    monkeypatch.setattr("everclass_serving.routes.common._MAX_ROWS_SEARCHED", 3)
    wanted = [each.id for each in owner.log() if each.action == "create-key"]
    found, params = [], {"action": "create-key", "limit": 2, "order": "newest"}
    while params.get("cursor", "first"):
        page = ask("owner", "GET", "/v1/log", params=params).json()
        found += [each["id"] for each in page["items"]]
        params["cursor"] = page["next"]
    assert found == wanted[::-1]
    assert len(found) >= len(ROLES)


def test_the_commands_make_list_and_revoke_a_key(owner, ask, monkeypatch):
    def everclass(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    monkeypatch.setenv("EVERCLASS_API_KEY", "owner")
    monkeypatch.setenv("EVERCLASS_URL", owner.url)
    key = everclass("keys", "create", "grafana", "--role", "read", "--for", "*").stdout.strip()
    assert ask(key, "GET", f"/classifiers/{LEAVES}/v1/status").status_code == 200
    assert re.search(r"grafana +read +\*", everclass("keys").stdout)
    everclass("keys", "revoke", "grafana")
    assert ask(key, "GET", "/v1/status").status_code == 401
    assert "role: 'read' to None" in everclass("log", "--action", "revoke-key").stdout
