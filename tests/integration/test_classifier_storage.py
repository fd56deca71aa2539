"""Several classifiers on one Redis and one blob store: making, finding, deleting and copying."""

import shutil
import threading

import pytest
from redis import Redis

from everclass_core.blobs.files import Blobs
from everclass_core.blobs.index_copy import save_copy
from everclass_core.blobs.store import Store
from everclass_core.classifiers import registry as module
from everclass_core.classifiers.registry import Classifiers
from everclass_core.errors import Conflict, Invalid, NotFound, Unavailable
from everclass_core.index.transactions import dump
from everclass_core.index.transactions.index import Index
from everclass_core.maintenance.collector import collect
from everclass_core.maintenance.deployment import Deployment
from everclass_core.maintenance.erasure import erase
from everclass_core.settings import Settings
from everclass_training.worker.upkeep.chores import Upkeep
from tests.support.lanes import Lanes
from tests.support.traces import derived_files


@pytest.fixture
def settings(redis_server, tmp_path):
    """A database of its own, since these tests look at every namespace in it."""
    Redis.from_url(url := f"{redis_server.url}?db=5").flushdb()
    return Settings(redis_url=url, blob_url=str(tmp_path / "blobs"), work_dir=tmp_path / "work")


@pytest.fixture
def classifiers(settings, monkeypatch):
    monkeypatch.setattr(module, "QUIET_SECONDS", 0)
    monkeypatch.setattr(module, "rewrite_server_files", lambda _: None)  # of all tests' Redis
    return Classifiers(settings)


def learned(settings):
    """Each call uploads the same photos."""
    lanes = Lanes(settings)
    lanes.learn(red=8, green=8)
    return lanes


def made(classifiers, name):
    return learned(classifiers.settings_of(classifiers.create(name)))


def named(settings, name, **changes):
    return settings.model_copy(update={"namespace": name} | changes)


def everything_of(settings, name):
    folders = (settings.work_dir.with_name("blobs") / name, settings.work_dir / name)
    files = {path: path.read_bytes() for f in folders for path in f.rglob("*") if path.is_file()}
    return files, dump.dump(Index(named(settings, name)))


def deployment(settings, warnings=None, is_folder=False):
    warn = pytest.fail if warnings is None else warnings.append
    return Deployment(settings, lambda *_: None, warn, is_folder=is_folder)


def lose_everything(settings):
    Index(settings).keyspace.redis.flushdb()
    shutil.rmtree(settings.blob_url)


@pytest.mark.parametrize("name", ["", "..", "a/b", "a:b", "a*", "-a", "é", "a\n", "a" * 64])
def test_a_name_is_safe_everywhere(classifiers, name):
    with pytest.raises(Invalid):
        classifiers.create(name)
    with pytest.raises(NotFound):
        classifiers.delete(name)


@pytest.mark.parametrize(
    "recipe",
    [
        "mine.toml",
        "nothing",
        {"extends": "../mine"},
        {"extends": ["default"]},
        {"backbone": {"weights": "mine.pt"}},
        {"cuda": {"backbone": {"weights": "~/mine.pt"}}},
        {"backbone": {"name": "local-dir:mine"}},
        {"backbone": {"options": {"checkpoint_path": "mine"}}},
        {"backbone": {"options": {"pretrained_cfg": {"file": "mine"}}}},
    ],
)
def test_a_sent_recipe_names_no_file(classifiers, blobs, recipe):
    blobs.index.transact(lambda tx: tx.recipes.add(["default"]))
    with pytest.raises(Invalid):
        classifiers.create("leaves", recipe)
    plain = {"extends": "default", "backbone": {"options": {"depth": 2, "drop_path_rate": 0.1}}}
    assert classifiers.create("leaves", plain) == classifiers.get("leaves")


def test_a_name_that_holds_anything_is_neither_taken_nor_listed(classifiers, settings, tmp_path):
    learned(named(settings, "found"))
    learned(named(settings, "other-store", blob_url=str(tmp_path / "elsewhere")))
    Blobs(settings.blob_url, "other-store/1").write("notes", b"")
    Blobs(settings.blob_url, "other-redis/1").put(b"a photo")
    classifiers.discover()
    assert classifiers.names() == ["everclass", "found"]
    for name in ("everclass", "found", "FOUND", "other-store", "other-redis"):
        with pytest.raises(Conflict):
            classifiers.create(name)
    with pytest.raises(NotFound):
        classifiers.delete("other-store")
    with pytest.raises(Conflict, match="cannot be deleted"):
        classifiers.delete("everclass")


def test_another_deployments_classifier_loses_nothing_to_this_ones_settings(classifiers, settings):
    strict = {"retain": "exemplars", "keep_versions": 1, "collect_after_seconds": 1e-6}
    classifiers = Classifiers(settings.model_copy(update=strict | {"recipe": "small"}))
    both = {"found": learned(named(settings, "found")), "ours": made(classifiers, "ours")}
    classifiers.discover()
    for name, lanes in both.items():
        lanes.learn(blue=8)
        own = classifiers.settings_of(name)
        collect(own, lanes.index, lanes.blobs)
        losses = bool(lanes.index.retired.all()), lanes.index.batches[1].pruned
        assert (losses, own.recipe) == ((name == "ours",) * 2, None)
    both["found"].index.heartbeats.announce("its own")
    with pytest.raises(Conflict, match="Another deployment"):
        classifiers.delete("found")


def test_erasing_or_deleting_in_one_leaves_the_others_whole(classifiers, settings, tmp_path):
    others = {"everclass": learned(settings), "shop-2": made(classifiers, "shop-2")}
    shop, own = made(classifiers, "shop"), classifiers.settings_of("shop")
    photo = shop.index.class_images(shop.id("red")).all()[0]
    assert all(each.blobs.find(photo) for each in others.values())
    shop.index.keyspace.redis.set("shop:of-another-program", "kept")
    before = [everything_of(settings, name) for name in others]

    erase(own, shop.index, shop.blobs, photo, "test")
    Upkeep(own, shop.index, threading.Event()).follow_erasures()
    assert not any(derived_files(tmp_path / each / "shop", photo) for each in ("blobs", "work"))
    assert [everything_of(settings, name) for name in others] == before

    classifiers.delete("shop")
    classifiers.free("shop")
    assert everything_of(settings, "shop") == ({}, {})
    assert shop.index.keyspace.redis.keys("shop:*") == ["shop:of-another-program"]
    assert everything_of(settings, "shop-2") == before[1]
    assert everything_of(settings, "everclass")[0] == before[0][0]
    assert all(each.learn(blue=8).kind == "full" for each in others.values())


def test_a_deleted_classifiers_job_and_upload_never_reach_its_successor(classifiers, settings):
    old, first = made(classifiers, "shop"), classifiers.get("shop")
    old.upload(blue=8)
    old.quick()

    def replace():
        classifiers.delete("shop")
        classifiers.create("shop")
        old.blobs._trusted_until = 0  # as it would be by the time that a name is free again

    old.phase(meanwhile=replace)
    with pytest.raises(NotFound):
        old.upload(yellow=1)
    with pytest.raises(NotFound):
        old.index.transact(lambda tx: tx.pause.set(1))
    new = Store(classifiers.settings_of("shop"))
    assert (new.digests(), len(new.index.batches), len(new.index.versions)) == (set(), 0, 0)
    assert classifiers.get("shop").id != first.id


def test_a_deletion_that_is_cut_short_is_finished(classifiers, settings, monkeypatch):
    made(classifiers, "shop")

    def fail(*_):
        raise Unavailable("blob_store_unavailable", "")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):  # noqa: PT012
        patch.setattr(Blobs, "clear", fail)
        classifiers.delete("shop")
    classifiers.discover()
    assert (classifiers.names(), bool(everything_of(settings, "shop")[0])) == (["everclass"], True)
    monkeypatch.setattr(module, "_MARKED_SECONDS", 0)
    classifiers.finish_deletions()
    assert everything_of(settings, "shop") == ({}, {})


def test_one_backup_restores_all_and_follows_deletions(classifiers, settings, tmp_path):
    place = str(tmp_path / "backup")
    for each in (learned(settings), learned(named(settings, "found"))):
        save_copy(each.blobs)
    for name in ("again", "gone"):
        made(classifiers, name)
    deployment(settings).back_up(place)
    for name in ("again", "gone"):
        classifiers.delete(name)
    classifiers.create("again", "small")  # it has no batch yet
    assert list(deployment(settings).back_up(place)) == ["everclass", "again", "found"]
    before = classifiers.all()

    lose_everything(settings)
    (fresh := deployment(settings)).restore(place, "found")  # as if it had been cut short
    assert list(fresh.restore(place)) == ["everclass", "again"]
    assert Classifiers(settings).all() == before
    checked = fresh.check(None, None)
    assert {name: each.damaged for name, each in checked.items()} == {"everclass": [], "found": []}


def test_one_classifiers_fault_costs_the_others_no_backup(classifiers, settings, tmp_path):
    for name in ("a", "b"):
        made(classifiers, name)
    shutil.rmtree(tmp_path / "blobs" / "a")
    done = (all := deployment(settings)).back_up(str(tmp_path / "backup"))
    assert ([*done], [*all.failures]) == (["b"], ["a"])


def test_a_restore_replaces_nothing_of_another_deployments(classifiers, settings, tmp_path):
    place, warnings = str(tmp_path / "backup"), []
    learned(settings)
    theirs, ours = learned(named(settings, "theirs")), made(classifiers, "ours")
    deployment(settings).back_up(place)
    for each in (theirs, ours):
        each.upload(blue=8)
        save_copy(each.blobs)
    with pytest.raises(Conflict, match="ours: "):
        deployment(settings, warnings).restore(place)
    deployment(settings, warnings).restore(place, force=True)
    assert (len(theirs.index.batches), len(ours.index.batches)) == (2, 1)

    theirs.index.keyspace.redis.flushdb()  # or they keep their index in another Redis
    assert list(deployment(settings, warnings).restore(None)) == ["everclass", "ours"]
    assert "theirs are left out" in warnings[-1]
    assert list(deployment(settings, is_folder=True).restore(None)) == ["theirs"]
