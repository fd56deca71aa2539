import pytest

from everclass_core.blobs.files import digest_of
from everclass_training.worker.publishing import embeddings
from everclass_training.worker.upkeep.auditing import Auditor
from tests.support.jobs import besides_readiness
from tests.support.pictures import photos
from tests.support.processes import everclass
from tests.support.traces import derived_files

WRONG = photos("red", range(300, 304), "blue")


@pytest.fixture
def audit(client, lanes, settings, index):
    lanes.learn(blue=20)
    return Auditor(settings, index).audit


def test_clean_labels_give_no_suspects(client, audit):
    audit()
    assert (client.suspects(), [besides_readiness(job) for job in client.jobs()]) == ([], [[], []])


def test_wrong_labels_are_ranked_and_leave_once_they_are_dealt_with(client, lanes, audit):
    batch = client.upload(photos("red", range(300, 310)) | WRONG)
    lanes.learn_all()
    audit()
    found = client.suspects()
    assert {each.id for each in found} == set(map(digest_of, WRONG.values()))
    assert {(each.label, each.suggested, each.batch) for each in found} == {("red", "blue", 3)}
    assert [(w.code, w.share) for w in besides_readiness(client.job(batch.job))] == [
        ("many_suspects", 0.286)
    ]
    assert found[0].name in everclass("suspects", "--url", client.url).stdout

    client.relabel_image(found[0].id, "blue")
    client.delete_image(found[1].id)
    assert everclass("suspects", "confirm", found[2].id, "--url", client.url).returncode == 0
    assert client.suspects() == found[3:]
    client.rename_class("red", "crimson")
    audit()
    assert [(each.id, each.label) for each in client.suspects()] == [(found[3].id, "crimson")]
    assert besides_readiness(client.job(batch.job)) == []


def test_labels_are_judged_in_the_embeddings_of_the_untrained_start(
    client, lanes, audit, blobs, index
):
    client.upload(photos("red", range(300, 330)) | WRONG)
    lanes.quick()
    trained = lanes.phase(top_onnx=blobs.put(blobs.get(lanes.start.top_onnx) + b"\x32\x01x"))
    for shard in index.shards.of(lanes.start):
        index.shards.discard(lanes.start, shard)
    assert trained.top_onnx != lanes.start.top_onnx
    own = index.shards.of(index.bases[trained.base])
    audit()
    assert len(client.suspects()) == 4
    assert index.shards.of(lanes.start)
    assert index.shards.of(index.bases[trained.base]) == own


def test_a_damaged_image_costs_only_itself(client, audit, blobs):
    client.upload(WRONG | photos("red", range(300, 310)), split="test")
    blobs.delete(digest_of(next(iter(WRONG.values()))))
    audit()
    assert len(client.suspects()) == 3


def test_an_image_that_is_erased_during_the_audit_leaves_no_embedding(
    client, audit, tmp_path, monkeypatch
):
    client.upload(WRONG, split="test")
    erased, store = digest_of(next(iter(WRONG.values()))), embeddings.store_shard

    def overtaken(*arguments):
        client.delete_image(erased, erase=True)
        return store(*arguments)

    monkeypatch.setattr(embeddings, "store_shard", overtaken)
    audit()
    assert (derived_files(tmp_path, erased), len(client.suspects())) == ([], 3)
