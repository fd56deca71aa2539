import pytest

from everclass_core.index.transactions import turns
from everclass_core.index.transactions.index import Index
from everclass_core.records.catalog import ImageClass
from tests.support.redis_faults import lost_replies


def put_class(index, number, label="a"):
    index.transact(lambda tx: tx.classes.put({number: ImageClass(id=number, label=label)}))


def test_a_step_sees_its_own_writes_and_a_failed_one_leaves_nothing(index):
    def step(tx):
        tx.classes.put({1: ImageClass(id=1, label="a")})
        tx.current.set(7)
        tx.class_images(1).add("cab")
        tx.class_images(1).remove("b")
        raise KeyError(len(tx.classes), tx.current.get(), tx.class_images(1).page("a"))

    with pytest.raises(KeyError) as error:
        index.transact(step)
    assert error.value.args == (1, 7, ["c"])
    assert (len(index.classes), index.current.get(), index.class_images(1).all()) == (0, None, [])


@pytest.mark.parametrize(("changed", "seen"), [(1, ["a", "b"]), (2, ["a"])])
def test_a_step_runs_again_only_if_what_it_read_has_changed(settings, index, changed, seen):
    put_class(index, 1)
    labels = []

    def step(tx):
        labels.append(tx.classes[1].label)
        if len(labels) == 1:
            put_class(Index(settings), changed, "b")
        tx.current.set(len(labels))

    index.transact(step)
    assert (labels, index.current.get()) == (seen, len(seen))


def test_a_step_commits_once_although_its_reply_is_lost(index):
    with lost_replies(2) as lost:
        index.transact(lambda tx: tx.totals.add("steps"))
    assert (len(lost), index.totals.all()) == (1, {"steps": 1})


def test_the_turn_of_a_process_that_died_expires(index):
    redis, queue = index.keyspace.redis, index.keyspace.prefix + turns.TURNS
    redis.pipeline().set(f"{queue}:dead", 1, px=200).rpush(queue, "dead").execute()
    put_class(index, 1)
    assert (len(index.classes), redis.llen(queue)) == (1, 0)


def test_nothing_is_written_outside_a_transaction(index):
    with pytest.raises(TypeError, match="only inside"):
        index.current.set(1)
