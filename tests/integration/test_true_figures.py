"""Copies count in no score, and the metrics tell what each class is worth and is given."""

import io

import httpx
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from tests.support.pictures import encode, photos, shades


def enlarged(files):
    images = {name: Image.open(io.BytesIO(data)) for name, data in files.items()}
    return {name: encode(image.resize((40, 40))) for name, image in images.items()}


@pytest.mark.parametrize("tests_come_first", [False, True])
def test_copies_of_training_images_count_in_no_score(client, lanes, tests_come_first):
    learned = photos("red", range(100, 105))
    uploads = [("train", learned), ("test", enlarged(learned) | photos("red", range(200, 204)))]
    batches = {}
    for split, files in uploads[:: -1 if tests_come_first else 1]:
        last = batches[split] = client.upload(files, split=split)
        lanes.learn_all()
    (warning,) = (each for each in client.job(last.job).warnings if each.code == "near_duplicates")
    assert "training images: 5." in warning.message
    client.set_threshold(0.5)
    lanes.quick()
    scored = client.model().accuracy.all
    assert (scored.n - scored.n_upload, client.threshold().promise.n) == (4, 4)

    client.withdraw(batches["train"].id)
    lanes.learn_all()
    assert client.threshold().promise.n == 9


def test_metrics_count_answers_and_doubts_by_class_in_few_series(client, lanes, index, monkeypatch):
    def scrape(name, label="label"):
        families = text_string_to_metric_families(httpx.get(f"{client.url}/metrics").text)
        samples = (each for family in families for each in family.samples)
        return {s.labels[label]: s.value for s in samples if s.name == f"everclass_{name}"}

    def classify(images):
        served = client.classify(*images).predictions
        client.context.observer.flush()
        return served

    classify(shades("green", [1]))
    live = lanes.learn(blue=1)
    client.context.switcher.catch_up()
    served = classify(shades("red", range(3)))
    assert scrape("class_answers_total") == {"red": 3, "green": 1, "blue": 0}
    assert scrape("class_confidence_total")["red"] == pytest.approx(
        sum(x.confidence for x in served)
    )
    assert index.traffic.never_answered(live) == {lanes.id("blue"): 3}
    assert scrape("class_in_doubt", "state").keys() == {"unproven", "unscored"}
    assert "blue" in scrape("class_in_doubt")
    assert sum(scrape("classes", "state").values()) == 3
    monkeypatch.setattr("everclass_serving.metrics.scrape._CLASSES_SHOWN", 1)
    assert scrape("class_answers_total").keys() == {"red", "blue"}
