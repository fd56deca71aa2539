"""What the service adds for the console."""

import httpx
import pytest
from pydantic import SecretStr

from tests.support.lanes import Lanes
from tests.support.pictures import noise, photos, swatch
from tests.support.service import client_of_own_service


@pytest.fixture
def lanes(settings):
    lanes = Lanes(settings)
    lanes.learn(red=6, green=6)
    return lanes


def test_only_the_thumbnail_takes_the_classify_key_and_it_keeps_the_limits(lanes, settings):
    keys = {"api_key": SecretStr("managing"), "classify_key": SecretStr("limited")}
    with client_of_own_service(settings, max_image_pixels=500, **keys) as client:
        root, limited = f"{client.url}/v1/console", {"Authorization": "Bearer limited"}
        for route in ("versions", "changes", "derived", "warnings", "batches/1/duplicates"):
            assert httpx.get(f"{root}/{route}").status_code == 401
            assert httpx.get(f"{root}/{route}", headers=limited).status_code == 403
        assert httpx.post(f"{root}/thumbnail", content=swatch("red")).status_code == 401
        statuses = [
            httpx.post(f"{root}/thumbnail", content=body, headers=limited).status_code
            for body in (swatch("red"), b"text", noise(1))
        ]
        assert statuses == [200, 422, 413]


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_receipt_names_duplicates_but_not_conflicts(lanes, settings, dry_run):
    old, other, new = photos("red", [0, 1, 300]).values()
    files = {"red/a.png": new, "red/b.png": new, "red/c.png": old, "green/d.png": other}
    with client_of_own_service(settings) as client:
        receipt = client.upload(files, dry_run=dry_run)
    assert [each.name for each in receipt.skipped] == ["green/d.png"]
    assert {each.name: each.reason for each in receipt.duplicate_files} == {
        "red/b.png": "the same as red/a.png",
        "red/c.png": "the same as red/0, of batch 1",
    }


def test_pages_of_images_are_full_beside_a_batch_that_is_set_aside(lanes, settings):
    lanes.upload(red=200)
    with client_of_own_service(settings) as client:
        client.withdraw(2)
        route = f"{client.url}/v1/classes/{lanes.id('red')}/images"
        first = httpx.get(route, params={"limit": 4}).json()
        second = httpx.get(route, params={"limit": 4, "cursor": first["next"]}).json()
    assert (len(first["items"]), len(second["items"]), second["next"]) == (4, 2, None)
    assert len({each["id"] for each in first["items"] + second["items"]}) == 6


def test_a_job_lists_only_the_warnings_that_still_hold(lanes, settings):
    with client_of_own_service(settings) as client:

        def standing(job):
            page = httpx.get(f"{client.url}/v1/console/warnings").json()
            return {each["code"]: each["message"] for each in dict(page["items"])[job]}

        tests = lanes.upload("test", blue=2).job
        assert "no_such_class" in standing(tests)
        job = lanes.upload(blue=1, yellow=1).job
        lanes.quick()
        assert "no_such_class" not in standing(tests)
        assert "'yellow' is unproven" in standing(job)["unproven_class"]
        client.remove_class("yellow")
        client.rename_class("blue", "navy")
        assert standing(job)["unproven_class"].startswith("'navy' is unproven")
        assert "yellow" not in standing(job)["unproven_class"]
