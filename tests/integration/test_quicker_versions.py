"""What a quick version does not compute again, or wait for."""

import threading

import numpy as np
import pytest

from everclass_core.blobs.files import digest_of
from everclass_core.index.actions.edits import merge_classes, relabel_image
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.catalog.uses import KnownUses
from everclass_core.index.transactions.tables import Table
from everclass_core.inference.head import VersionHead, unit
from everclass_core.inference.timings import Timings
from everclass_serving.inference import observer
from everclass_training.worker.publishing import class_losses, embeddings
from tests.integration.test_variants import learned
from tests.support.pictures import shades
from tests.support.service import client_of_own_service
from tests.unit.test_few_photos import fitted


def stored(settings, index):
    return embeddings.Embedder(settings, index).stored(index.bases[index.live_version().base])


def test_kept_images_go_live_on_their_own_embeddings_and_get_exact_ones_later(
    lanes, settings, index, monkeypatch
):
    monkeypatch.setattr(observer, "_SAME_SCENE", 1e-5)
    photos = shades("blue", range(500, 508))
    ids = {*map(digest_of, photos)}
    with client_of_own_service(settings, review_size=100) as client:
        client.classify(*photos)
        client.context.observer.flush()
        client.label_images([*ids], "blue")
    version = lanes.quick()
    assert lanes.answers("blue") == ["blue"]
    assert ids == stored(settings, index).carried.keys() - stored(settings, index).computed.keys()
    assert index.evaluations[version.id].provisional
    version = lanes.learn_all()
    exemplars = index.exemplars(index.bases[version.base])[lanes.id("blue")]
    assert {*exemplars} <= stored(settings, index).computed.keys()
    assert not index.evaluations[version.id].provisional


@pytest.mark.parametrize(
    ("speed_up", "photos", "precision", "estimated"),
    [(2, 10, None, 10), (1, 10, None, 0), (2, 65, None, 0), (2, 10, 0.9, 0)],
)
def test_a_few_photos_are_embedded_in_int8_where_that_is_served(
    settings, index, speed_up, photos, precision, estimated
):
    lanes = learned(settings)
    Timings(settings.work_dir / "timings").keep(lanes.variant().graphs, speed_up)
    if precision:
        index.transact(lambda tx: tx.precision.set(precision))
    lanes.upload(blue=photos)
    lanes.quick()
    estimates = stored(settings, index).carried
    assert (len(estimates), lanes.answers("blue")) == (estimated, ["blue"])
    for digest, estimate in estimates.items():
        np.testing.assert_allclose(
            unit(estimate), unit(lanes._mean_colours([digest])[0]), atol=0.02
        )


def test_remembered_uses_follow_every_change_and_read_nothing_else(lanes, index, monkeypatch):
    lanes.learn(blue=60)
    known, parsed, many = KnownUses(), [], Table.many
    digests = [digest for digest, _ in index.images.scan()]

    def read_again():
        expected = Catalog(index).uses(digests)
        with monkeypatch.context() as patch:
            patch.setattr(Table, "many", lambda *a: parsed.append(many(*a)) or parsed[-1])
            assert index.read(lambda state: Catalog(state, known).uses(digests)) == expected
        for role in False, True:
            sent = [Catalog(index, each).sent([1, 2], held_out=role) for each in (known, None)]
            assert sent[0] == sent[1]
        return len(parsed.pop())

    assert [read_again(), read_again()] == [100, 0]
    relabel_image(index, index.class_images(lanes.id("red")).all()[0], "green", "test")
    assert read_again() == 1
    relabel_image(index, digests[0], None, "test")
    assert read_again() == 1
    merge_classes(index, lanes.id("blue"), lanes.id("red"), "test")  # too many to be listed
    assert read_again() == 100
    index.keyspace.redis.hset(index.keyspace.prefix + "journal", index.commits(), "restored")
    assert read_again() == 100


def test_a_read_of_remembered_uses_notices_a_commit_beside_it(lanes, index):
    known, digest = KnownUses(), index.class_images(lanes.id("red")).all()[0]
    Catalog(index, known).uses([digest])
    edits = [lambda: relabel_image(index, digest, "green", "test")]

    def operation(state):
        uses = Catalog(state, known).uses([digest])
        while edits:
            edits.pop()()
        return uses[digest][1].class_id

    assert index.read(operation) == lanes.id("green")


def test_asking_for_a_job_can_wait_for_its_quick_version(client, lanes):
    job = lanes.upload(blue=10).job
    assert client.job(job, wait=0.05).quick is None
    (worker := threading.Timer(0.1, lanes.quick)).start()
    assert client.job(job, wait=5).quick.outcome == "promoted"
    worker.join()


def test_the_gate_looks_at_the_exemplars_that_a_changed_class_could_take(monkeypatch):
    monkeypatch.setattr(class_losses, "_CLASSES_NEAR", 2)
    version, layer = fitted(20)
    head = VersionHead.of(version, layer)
    assert class_losses.classes_near(head, version, {7}) == {0, 7}  # which resemble each other
    assert class_losses.classes_near(head, version, set()) == set(range(8))
