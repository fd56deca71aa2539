"""One service with several classifiers: their addresses, their memory, and what each key sees."""

import base64
import gc
import shutil
import threading
import time
import weakref
from pathlib import Path

import httpx
import pytest
from onnx import TensorProto, helper
from prometheus_client.parser import text_string_to_metric_families
from pydantic import SecretStr
from redis import ConnectionError, Redis
from typer.testing import CliRunner

from everclass import Client, EverclassError
from everclass.main import app
from everclass_core.blobs.store import Store
from everclass_core.classifiers.registry import Classifiers
from everclass_core.index.transactions.index import Index
from everclass_serving import follower
from tests.support.pictures import shades
from tests.support.processes import eventually
from tests.support.service import client_of_own_service, publish_colours
from tests.support.state import _graph, publish_next, upload

(RED,) = shades("red", [1])
OWNER = "the-owner"


@pytest.fixture
def named(settings):
    """Makes names that no other test has, since the tests share a Redis."""
    return lambda name: f"{name}-{settings.namespace[:8]}"


def add_classifier(settings, name, colours=("red", "blue")):
    """One with a top of its own, made as another process would."""
    classifiers = Classifiers(settings)
    own = classifiers.settings_of(classifiers.create(name))
    top = _graph([helper.make_node("Identity", ["x"], ["y"], name)], TensorProto.FLOAT, ["n", 3])
    index, blobs = Index(own), Store(own)
    upload(index, dict.fromkeys(colours, 5))
    publish_next(index, blobs, top_onnx=blobs.put(top))
    return own


def labels(client):
    return {guess.label for guess in client.classify(RED).predictions[0].top}


def infer(url, path, **options):
    data = [base64.b64encode(RED).decode()]
    inputs = [{"name": "image", "datatype": "BYTES", "shape": [1], "data": data}]
    return httpx.post(f"{url}{path}/infer", json={"inputs": inputs}, **options)


def loaded(client):
    return {each.name for each in client.context.hub.contexts()[1:] if each.switcher.model}


def test_a_classifier_is_made_asked_and_deleted(settings, named):
    publish_colours(settings)
    leaves = named("leaves")
    with client_of_own_service(settings) as client, client.classifier(leaves) as other:
        made = client.create_classifier(leaves)
        assert (made.name, made.default, made.live_version) == (leaves, False, None)
        with pytest.raises(EverclassError, match="no model yet"):
            labels(other)
        publish_colours(Classifiers(settings).settings_of(leaves), ("red", "yellow"))
        assert other.model().version == 1
        assert (labels(client), labels(other)) == ({"red", "green", "blue"}, {"red", "yellow"})
        assert [(each.name, each.classes) for each in other.classifiers()] == [
            (settings.namespace, 3),
            (leaves, 2),
        ]
        client.delete_classifier(leaves)
        with pytest.raises(EverclassError) as refusal:
            labels(other)
        assert (refusal.value.status, refusal.value.code) == (404, "no_such_classifier")
        assert labels(client) == {"red", "green", "blue"}
        for name, code in (
            (settings.namespace, "default_classifier"),
            ("../review", "bad_name"),
            (leaves, "no_such_classifier"),
        ):
            with pytest.raises(EverclassError) as refusal:
                client.delete_classifier(name)
            assert refusal.value.code == code


def test_a_name_made_again_elsewhere_answers_with_its_new_version_1(settings, named, monkeypatch):
    monkeypatch.setattr("everclass_core.classifiers.registry.QUIET_SECONDS", 0)
    name = named("leaves")
    add_classifier(settings, name)
    with client_of_own_service(settings) as client, client.classifier(name) as other:
        assert labels(other) == {"red", "blue"}
        before = client.context.hub.look_up(name)
        Classifiers(settings).delete(name)
        add_classifier(settings, name, ("red", "green"))
        eventually(lambda: before.switcher.model is None)
        assert other.model().version == 1
        assert labels(other) == {"red", "green"}


def test_a_damaged_classifier_hides_no_other_and_can_be_deleted(settings, named):
    publish_colours(settings)
    name = named("leaves")
    keyspace = Index(add_classifier(settings, name)).keyspace
    keyspace.redis.hset(keyspace.prefix + "versions", 1, "damaged")
    with client_of_own_service(settings) as client, client.classifier(name) as other:
        assert len(other.batches()) == 1
        assert [each.classes for each in client.classifiers()] == [3, 0]
        assert "everclass_model_version 1.0" in httpx.get(f"{client.url}/metrics").text
        client.delete_classifier(name)
        assert len(client.classifiers()) == 1


def test_links_stay_under_the_prefix(settings, named):
    name = named("leaves")
    add_classifier(settings, name)
    with client_of_own_service(settings) as client:
        under = f"{client.url}/classifiers/{name}"
        for path, end in (("", "/"), ("/v1/classes/?limit=1", "/v1/classes?limit=1")):
            reply = httpx.get(under + path, follow_redirects=True)
            assert (reply.status_code, str(reply.url)) == (200, under + end)
        assert httpx.get(f"{under}/console/main.js").status_code == 200
        assert httpx.get(f"{under}/classifiers/{name}/v1/classes").status_code == 404


def test_commands_choose_a_classifier(settings, named, monkeypatch):
    publish_colours(settings)
    name = named("leaves")
    add_classifier(settings, name, ("red", "yellow"))
    with client_of_own_service(settings) as client:

        def run(*words):
            monkeypatch.setenv("EVERCLASS_CLASSIFIER", "")
            return CliRunner().invoke(app, words, env={"EVERCLASS_URL": client.url})

        assert "yellow" in run("-c", name, "classes").stdout
        assert "yellow" not in run("classes").stdout
        assert run("classifiers", "create", named("shelf")).exit_code == 0
        assert named("shelf") in run("classifiers").stdout
        assert run("classifiers", "delete", named("shelf"), "--yes").exit_code == 0
        assert "whole service" in run("-c", name, "restore").exception.message
        mixed = run("-c", name, "classes", "--url", f"{client.url}/classifiers/other")
        assert "name only one" in mixed.exception.message


def test_v2_knows_each_classifier_and_its_kept_versions(settings, named):
    publish_colours(settings)
    name = named("leaves")
    own = add_classifier(settings, name)
    upload(Index(own), {"green": 5})
    publish_next(Index(own), Store(own))
    with client_of_own_service(settings) as client:
        model = f"/v2/models/{name}"
        assert httpx.get(client.url + model).json()["versions"] == ["1", "2"]
        assert httpx.get(f"{client.url}{model}/versions/1/ready").status_code == 200
        assert not loaded(client)
        for path, answer in (
            (model, (name, "2")),
            (f"{model}/versions/1", (name, "1")),
            ("/v2/models/everclass", ("everclass", "1")),
            (f"/classifiers/{name}/v2/models/everclass", ("everclass", "2")),
        ):
            body = infer(client.url, path).json()
            assert (body["model_name"], body["model_version"]) == answer
        for path in (
            f"{model}/versions/3",
            f"{model}/versions/one",
            "/v2/models/nobody",
            f"/classifiers/{settings.namespace}{model}",
        ):
            assert infer(client.url, path).status_code == 404, path


def test_tops_are_bounded_and_share_one_trunk(settings, named):
    publish_colours(settings)
    names = [named(f"shop{n}") for n in range(5)]
    for name in names:
        add_classifier(settings, name)
    with client_of_own_service(settings, loaded_tops=3, idle_seconds=0.5) as client:
        hub, tops = client.context.hub, []
        for name in names:
            with client.classifier(name) as other:
                assert labels(other) == {"red", "blue"}
            model = hub.look_up(name).switcher.model
            assert model.trunk is hub.default.switcher.model.trunk
            tops.append(weakref.ref(model.top))
            assert name in loaded(client)
            assert len(loaded(client)) <= 2
        del model
        eventually(lambda: not any(top() for top in tops))
        assert hub.default.switcher.model


def test_more_classifiers_take_no_more_threads_or_connections(settings, named):
    publish_colours(settings)
    with client_of_own_service(settings, review_size=10, cores=1) as client:
        redis = client.context.index.keyspace.redis
        threads, connections = threading.active_count(), len(redis.client_list())
        for name in map(named, range(20)):
            add_classifier(settings, name)
            eventually(lambda name=name: infer(client.url, f"/v2/models/{name}").is_success)
        gc.collect()  # of the connections that made them
        assert threading.active_count() - threads < 15
        assert len(redis.client_list()) - connections < 15


def test_an_unloaded_classifier_answers_without_redis_and_blobs(settings, named, monkeypatch):
    publish_colours(settings)
    name = named("leaves")
    add_classifier(settings, name)
    with client_of_own_service(settings) as client, client.classifier(name) as other:
        switcher = client.context.hub.look_up(name).switcher
        eventually(lambda: switcher.copied)
        assert switcher.model is None

        def away(*_, **__):
            raise ConnectionError

        shutil.rmtree(settings.blob_url)
        monkeypatch.setattr(Redis, "execute_command", away)
        assert labels(other) == {"red", "blue"}
        monkeypatch.undo()


def test_copies_go_with_their_classifier(settings, named):
    name = named("leaves")
    add_classifier(settings, name)

    def copies():
        return list(Path(settings.work_dir).glob("live-versions/*/*"))

    with client_of_own_service(settings) as client:
        eventually(lambda: len(copies()) == 3)
        client.delete_classifier(name)
        eventually(lambda: not copies())


def test_a_new_version_is_noticed_without_polling(settings, index, blobs, monkeypatch):
    monkeypatch.setattr(follower, "_POLL_SECONDS", 600)
    publish_colours(settings)
    with client_of_own_service(settings) as client:
        time.sleep(0.1)  # for the subscription
        upload(index, {"yellow": 5})
        publish_next(index, blobs)
        eventually(lambda: client.context.switcher.serving == 2)


def test_a_key_sees_nothing_of_other_classifiers(settings, named):
    publish_colours(settings)
    mine, secret = named("mine"), named("secret")
    add_classifier(settings, mine)
    add_classifier(settings, secret, ("red", "yellow"))
    with (
        client_of_own_service(settings, api_key=SecretStr(OWNER)) as service,
        Client(service.url, api_key=OWNER) as owner,
    ):
        key = owner.create_key("till", "read", [mine]).key

        def get(path, key):
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            return httpx.get(service.url + path, headers=headers)

        def reported(key):
            families = text_string_to_metric_families(get("/metrics", key).text)
            samples = [each for family in families for each in family.samples]
            return {
                name: {each.labels.get("classifier") for each in samples if each.name == name}
                for name in ("everclass_model_version", "everclass_predictions_total")
            }

        for name in (settings.namespace, mine, secret):
            with owner.classifier(name) as each:
                labels(each)
        assert all(each == {None, mine, secret} for each in reported(OWNER).values())
        assert all(each == {mine} for each in reported(key).values())
        assert all(each == {None} for each in reported(None).values())
        assert "yellow" not in get("/metrics", key).text
        with Client(service.url, api_key=key, classifier=mine) as till:
            assert [each.name for each in till.classifiers()] == [mine]
        for path in (
            "/v2/models/{}",
            "/v2/models/{}/ready",
            *(f"/classifiers/{{}}/{end}" for end in ("", "readyz", "v1/status", "v2", "nothing")),
        ):
            for caller in (key, None):
                real, made_up = (get(path.format(name), caller) for name in (secret, "nobody"))
                assert (real.status_code, real.text) == (made_up.status_code, made_up.text), path
