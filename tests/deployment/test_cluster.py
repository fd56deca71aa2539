"""Two replicas and two workers on Redis and S3, watched by Prometheus through two increments."""

import json
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest

from everclass import Client, EverclassError
from monitoring.dashboards import WITH_SOURCE, dashboards
from tests.support.answers import same_answers
from tests.support.compose import KEY, SECRETS, Cluster
from tests.support.pictures import training_digits, unseen_digits
from tests.support.processes import eventually, everclass
from tests.support.traffic import constant_traffic

pytestmark = [pytest.mark.deployment, pytest.mark.timeout(900)]


def ready(url):
    eventually(lambda: httpx.get(f"{url}/readyz").is_success)
    return Client(url, api_key=KEY)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster, ExitStack() as clients:
        cluster.start_storage()
        urls = [cluster.start_replica(name, EVERCLASS_REVIEW_SIZE="200") for name in ("a", "b")]
        for name in ("x", "y"):
            cluster.start_worker(name)
        began, prometheus = time.time(), cluster.start_prometheus(urls)
        a, b = (clients.enter_context(ready(url)) for url in urls)
        eventually(lambda: cluster.all_running() and a.status().workers == 2, seconds=300)
        for client, labels in ((a, ("zero", "one", "two")), (b, ("three",)), (a, ("four",))):
            job = client.wait(client.upload(training_digits(*labels)).job)
            assert job.state == "succeeded", job.error
        yield SimpleNamespace(cluster=cluster, a=a, b=b, prometheus=prometheus, began=began)


def test_each_upload_makes_one_job_and_both_replicas_reach_its_version(run):
    assert [(job.id, job.quick.version, job.full.version) for job in run.b.jobs()] == [
        (1, 1, 2),
        (2, 3, 4),
        (3, 5, 6),
    ]
    photos = unseen_digits("four").values()
    eventually(lambda: run.b.classify(*photos).model_version == 6)
    assert same_answers(run.a.classify(*photos), run.b.classify(*photos))
    entries = [json.loads(line) for name in "xy" for line in run.cluster.log(name).splitlines()]
    trained = [each["job_ids"] for each in entries if "trained on" in each["message"]]
    needed = [[job.id] for job in run.b.jobs() if not job.plan or job.plan.phase != "none"]
    assert sorted(trained) == needed
    assert [1] in needed
    assert not any(secret in run.cluster.log(n) for n in "abxy" for secret in SECRETS.values())
    assert [run.cluster.worker_is_healthy(name) for name in "xyz"] == [True, True, False]


def test_every_panel_has_data_and_the_accuracies_are_the_apis(run):
    def query(expression, **span):
        expression = expression.replace("$job", "everclass").replace("$__rate_interval", "1m")
        expression = expression.replace("$classifier", "()")
        expression = expression.replace("$__interval", f"{span.get('step', 2)}s")
        route = f"{run.prometheus}/query_range" if span else f"{run.prometheus}/query"
        return (
            httpx.get(route, params={"query": expression} | span)
            .raise_for_status()
            .json()["data"]["result"]
        )

    def has_data(expression, instant):
        if instant:
            return any(each["value"][1] != "NaN" for each in query(expression))
        series = query(expression, start=run.began, end=time.time(), step=2)
        return any(value != "NaN" for each in series for _, value in each["values"])

    def use():
        photos = unseen_digits("zero", "four")
        served = run.a.classify(*photos.values()).predictions
        labels = {each.id: name.split("/")[0] for each, name in zip(served, photos, strict=True)}
        for image in run.a.spot_checks().images:
            if image.id in labels:
                run.a.spot_check(image.id, labels[image.id], learn=False)
        httpx.get(f"{run.a.url}/v1/jobs")  # refused, for the panel of errors

    for dashboard in dashboards().values():
        targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
        for each in [*targets, *dashboard["annotations"]["list"]]:
            print(each["expr"])
            eventually(lambda each=each: has_data(each["expr"], each.get("instant")) or use())

    # Over a long range Grafana's points lie far apart, and a promotion must show between any two.
    (promotions,) = dashboards()["learning"]["annotations"]["list"]
    live = {"start": run.began, "end": time.time(), "step": 2}
    (series,) = query('max(everclass_model_version{job="$job"})', **live)
    first, last = series["values"][0][0], series["values"][-1][0]
    assert query(promotions["expr"], start=first, end=last + 1, step=int(last - first))

    scores = run.a.model().accuracy
    expected = {
        (age, it.source): it.value for age, it in (("old", scores.old), ("new", scores.new))
    }

    def shown():
        found = query(WITH_SOURCE)
        return {
            (s["metric"]["classes"], s["metric"]["source"]): float(s["value"][1]) for s in found
        }

    eventually(lambda: shown() == expected)
    assert len(query("everclass_serving_version")) == 2
    worst = {each["metric"]["label"] for each in query("everclass_worst_class_accuracy")}
    assert worst == set(run.a.model().labels)
    assert query('ALERTS{alertstate="firing", severity!="info"}') == []


def test_a_backup_in_a_folder_is_restored_to_s3_under_another_namespace(run, tmp_path):
    cluster, other = run.cluster, {"EVERCLASS_NAMESPACE": "restored"}
    assert everclass("backup", tmp_path, env=cluster.environment("worker")).returncode == 0
    with ready(cluster.start_replica("c", **other)) as client:
        assert client.status().live_version is None
        result = everclass("restore", tmp_path, env=cluster.environment("worker", **other))
        assert result.returncode == 0, result.stderr
        photos = unseen_digits("two").values()
        assert client.model().version == 6
        assert same_answers(client.classify(*photos), run.a.classify(*photos))
        cluster.start_worker("w", **other)
        assert client.wait(client.upload(training_digits("five")).job).full.outcome == "promoted"
        assert (len(client.model().labels), len(run.a.model().labels)) == (6, 5)
    to_bucket = everclass("backup", "s3://everclass/backups", env=cluster.environment("worker"))
    assert "3 batches" in to_bucket.stdout


def test_with_the_bucket_down_classifying_goes_on_and_uploads_recover_unaided(run):
    photo, files = next(iter(unseen_digits("two").values())), training_digits("six")
    with constant_traffic(run.a.url, photo, clients=1, key=KEY, pause=0.1) as answers:
        run.cluster.kill("s3")
        with pytest.raises(EverclassError, match="blob store") as refusal:
            run.a.upload(files)
        assert (refusal.value.status, len(run.a.batches())) == (503, 3)
        so_far = len(answers)
        eventually(lambda: len(answers) > so_far + 10)
    run.cluster.revive("s3")

    def upload():
        with suppress(EverclassError):
            return run.a.upload(files)

    assert run.a.wait(eventually(upload).job).state == "succeeded"
