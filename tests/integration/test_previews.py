"""Dry runs of edits, uploads that are sent once, and what finishes an erasure."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from typer.testing import CliRunner

from everclass import EverclassError
from everclass.main import app
from everclass_core.blobs.files import digest_of
from everclass_core.maintenance.erasure import erase
from everclass_serving.uploads import staging
from everclass_serving.uploads.spooling import remove_abandoned
from tests.support.lanes import Lanes
from tests.support.pictures import photos, zipped
from tests.support.processes import eventually
from tests.support.service import client_of_own_service


@pytest.fixture
def lanes(settings):
    lanes = Lanes(settings)
    lanes.learn(red=6, green=6)
    lanes.learn(blue=6)
    return lanes


@pytest.fixture
def client(lanes, settings):
    with client_of_own_service(settings) as client:
        yield client


@pytest.fixture
def http(client):
    with httpx.Client(base_url=f"{client.url}/v1", timeout=60) as http:
        yield http


def code_of(response):
    return response.json()["error"]["code"]


def test_no_dry_run_changes_anything_and_each_edit_refuses_anothers_preview(client, http, index):
    client.rename_class("red", "crimson")
    image, commits = client.images("blue")[0].id, index.commits()
    edits = [
        ("PATCH", "classes/2?", {"label": "red", "metadata": {"sku": 1}}),
        ("DELETE", "classes/1/aliases?alias=red&", None),
        ("POST", "classes/3/merge?", {"into": 1}),
        ("DELETE", "classes/3?", None),
        ("PATCH", f"images/{image}?", {"label": "green"}),
        ("DELETE", f"images/{image}?", None),
        ("POST", "batches/2/withdraw?", None),
    ]
    plans = [http.request(m, f"{r}dry_run=true", json=body).json() for m, r, body in edits]
    assert [each["lost_classes"] for each in plans] == [[], [], [], ["blue"], [], [], ["blue"]]
    for at, (method, route, body) in enumerate(edits):
        refusal = http.request(method, f"{route}expect={plans[at - 1]['expect']}", json=body)
        assert (refusal.status_code, code_of(refusal)) == (409, "outcome_changed")
    assert http.delete(f"images/{image}?erase=true&dry_run=true").status_code == 422
    assert http.patch("classes/2?dry_run=true", json={"metadata": {"sku": 1}}).status_code == 422
    assert index.commits() == commits


def test_a_promotion_is_refused_if_it_would_bring_back_less(client):
    client.withdraw(2)
    plan = client.promote(4, dry_run=True)
    client.remove_class("blue")
    assert (plan.gained_classes, client.model().version) == (["blue"], plan.replaces)
    with pytest.raises(EverclassError, match="no longer do what was previewed"):
        client.promote(4, expect=plan.expect)


def test_a_promotion_resumes_no_job_that_an_operator_cancelled(client, lanes):
    job = lanes.upload(yellow=6).job
    quick = lanes.quick().id
    client.cancel(job)
    assert client.rollback().stopped_jobs == []
    assert (client.promote(quick).resumed_jobs, client.job(job).state) == ([], "cancelled")


def test_the_commands_preview_find_free_and_retire(client):
    def run(*words):
        done = CliRunner().invoke(app, [*words, "--url", client.url], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return " ".join(done.output.split())

    said = run("withdraw", "2", "--dry-run")
    assert "6 images will no longer be used. Classes lost: blue." in said
    run(*said.partition("everclass ")[2].split())
    assert '"state": "aside"' in run("images", "find", "BLUE/3", "--json")
    run("classes", "rename", "red", "crimson")
    assert "former name of 'crimson'" in run("classes", "rename", "green", "red")
    run("classes", "remove-alias", "green")
    assert [each.aliases for each in client.classes()] == [[], []]
    with pytest.raises(EverclassError, match="none was retired"):
        client.retire([1, client.model().version])
    run("retire", "2", "3")
    assert [each.version for each in client.models() if each.retired] == [2, 3]


def test_a_search_goes_page_by_page(client, http):
    first = http.get("images?q=red/&limit=4").json()
    second = http.get(f"images?q=red/&limit=4&cursor={first['next']}").json()
    found = [each["id"] for each in first["items"] + second["items"]]
    assert (found, second["next"]) == ([each.id for each in client.images("red")], None)


class TestAStagedUpload:
    FILES = photos("yellow", range(3))

    def stage(self, http):
        return http.post("console/uploads", content=zipped(self.FILES)).json()

    def test_it_stores_nothing_until_confirmed_and_then_once(self, client, http, lanes):
        route, blobs = f"batches?staged={self.stage(http)}", lanes.blobs.digests()
        assert http.post(f"{route}&dry_run=true").json()["classes"] == {"yellow": 3}
        assert lanes.blobs.digests() == blobs
        with ThreadPoolExecutor() as threads:
            statuses = [each.status_code for each in threads.map(http.post, [route] * 2)]
        assert (sorted(statuses), len(client.batches())) == ([202, 404], 3)
        assert not list(client.context.spool_dir.rglob("*.body"))

    def test_an_erasure_deletes_it(self, client, http):
        route = f"batches?staged={self.stage(http)}"
        client.upload(self.FILES)
        client.delete_image(digest_of(next(iter(self.FILES.values()))), erase=True)
        assert not list(client.context.spool_dir.rglob("*.body"))
        assert code_of(http.post(route)) == "upload_gone"

    def test_so_does_another_replicas(self, client, http, settings, lanes, monkeypatch):
        monkeypatch.setattr(staging, "_CHECK_SECONDS", 1)
        self.stage(http)
        erase(settings, lanes.index, lanes.blobs, client.images("red")[0].id, "test")
        eventually(lambda: not list(client.context.spool_dir.rglob("*.body")))

    def test_few_are_kept_and_none_of_a_killed_process(self, client, http, monkeypatch):
        monkeypatch.setattr(staging, "MAX_STAGED", 2)
        folder = client.context.spool_dir
        for _ in range(3):
            self.stage(http)
        (folder / "staged-dead").mkdir()
        for name in (".in-use", "left.body"):
            (folder / "staged-dead" / name).touch()
        remove_abandoned(folder)
        assert len(list(folder.rglob("*.body"))) == 2
