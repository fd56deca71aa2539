"""Carries out each action on the real index and on the plain model, and compares their answers."""

import functools

from hypothesis import strategies as st

from everclass_core.errors import Conflict, EverclassError, NotFound
from everclass_core.index.actions import control, edits, feedback, promotion
from everclass_core.index.actions.erasure import forget_image
from everclass_core.index.actions.uploads import add_batch
from everclass_core.index.catalog.arrivals import Upload
from everclass_core.index.catalog.catalog import Catalog
from everclass_core.index.jobs import claims
from everclass_core.index.versions.live import remap
from everclass_core.maintenance import erasure
from everclass_core.records.jobs import Lane, Rebuild
from tests.support.catalog_model import CatalogModel
from tests.support.pictures import COLOURS, shades

_PHOTOS_OF_A_COLOUR = 12  # so few that uploads overlap

_colour = st.sampled_from(list(COLOURS))
_label = st.sampled_from([*COLOURS, "other"])
_recent = st.integers(0, 6)  # counted back from the newest
_number = st.integers(0, _PHOTOS_OF_A_COLOUR - 1)
_photos = st.tuples(
    _colour, st.one_of(st.none(), st.none(), _label), _number, st.sampled_from([6, 1, 2, 8])
)
_split = st.sampled_from(["train", "train", "test"])
_lane = st.sampled_from(Lane)

ARGUMENTS = {
    "upload": (st.lists(_photos, min_size=1, max_size=3), _split),
    "send_again": (_recent, _split),
    "feedback": (_colour, _number),
    "withdraw": (_recent,),
    "retry": (_recent,),
    "cancel": (_recent,),
    "relabel": (st.integers(0, 59), st.none() | _label),
    "erase": (st.integers(0, 59),),
    "merge": (_recent, _recent),
    "remove": (_recent,),
    "rename": (_recent, _label),
    "pause": (st.booleans(),),
    "promote": (_recent,),
    "roll_back": (),
    "rebuild": (),
    "lose_lease": (_lane,),
    "claim_and_die": (_lane,),
}


def actions(*names):
    return st.one_of(*(st.tuples(st.just(name), *ARGUMENTS[name]) for name in names))


@functools.cache
def _photos_of(colour):
    return shades(colour, range(_PHOTOS_OF_A_COLOUR))


def _pick(items, back):
    items = list(items)
    return items[-1 - back % len(items)] if items else 1


class Operator:
    def __init__(self, settings, index, blobs):
        self.settings, self.index, self.blobs, self.model = settings, index, blobs, CatalogModel()
        self.erased = set()
        self.paused = False

    def do(self, name, *arguments):
        """An action that is refused leaves the model as it was, and so must leave the index."""
        if name == "erase" and self.index.read(functools.partial(self._ends_a_pair, *arguments)):
            return
        try:
            getattr(self, name)(*arguments)
        except EverclassError as error:
            assert error.status < 500, error.message  # noqa: PT017

    def upload(self, groups, split):
        pairs = {}
        with erasure.receiving(self.blobs):
            for colour, label, first, count in groups:
                for data in _photos_of(colour)[first : first + count]:
                    pairs.setdefault(self.blobs.put(data), label or colour)
            self.erased -= pairs.keys()
            self._send(list(pairs.items()), split)

    def send_again(self, back, split):
        if batch := self.model.batches.get(_pick(self.model.batches, back)):
            self._send([(i, self.model.labels[each]) for i, each in batch.classes.items()], split)

    def _send(self, pairs, split):
        usable, known = self.model.usable(pairs), self.model.images()
        uploads = [Upload(image[:8], label, image) for image, label in pairs]
        try:
            batch = add_batch(self.index, uploads, [], split, "test")
        except EverclassError:
            assert not usable
            raise
        new = sum(image not in known for image, _ in usable)
        assert (batch.accepted, batch.duplicates) == (new, len(usable) - new)
        assert (batch.id, len(batch.skipped)) == (
            len(self.model.batches) + 1,
            len(pairs) - len(usable),
        )
        self.model.add(batch.id, usable, split)

    def feedback(self, colour, number):
        with erasure.receiving(self.blobs):
            self.erased.discard(image := self.blobs.put(_photos_of(colour)[number]))
        batch, _ = feedback.gather(self.index, Upload("feedback", colour, image), group_size=3)
        assert (batch is None) == (image in self.model.images())
        if batch:
            self.model.add(batch, [(image, colour)], "train")

    def withdraw(self, back):
        edits.withdraw_batch(self.index, number := _pick(self.model.batches, back), "test")
        self.model.batches[number].in_use = False

    def retry(self, back):
        job = control.retry(self.index, _pick(range(1, len(self.index.jobs) + 1), back), "test")
        if job.batch:
            self.model.batches[job.batch].in_use = True

    def cancel(self, back):
        live = self.index.live_version()
        job = control.cancel(self.index, _pick(range(1, len(self.index.jobs) + 1), back), "test")
        if job.batch:
            self.model.batches[job.batch].in_use = live is not None and job.batch in live.covers

    def relabel(self, position, label):
        image = _pick(sorted(self.model.images()), position)
        edits.relabel_image(self.index, str(image), label, "test")
        self.model.relabel(image, label and self.model.names[label])

    def erase(self, position):
        """Also one that is set aside. It is never refused."""
        if sent := sorted(self.model.sent()):
            image = _pick(sent, position)
            try:
                erasure.erase(self.settings, self.index, self.blobs, image, "test")
            except (Conflict, NotFound) as error:
                raise AssertionError(error.message) from error
            self.model.relabel(image, None)
            self.erased.add(image)

    def _ends_a_pair(self, position, tx):
        """Whether erasing would take the last image of one of only two live classes.

        That class then stays live until another comes, which test_erasing.py follows.
        """
        if not (sent := sorted(self.model.sent())) or not tx.live_version():
            return False
        forget_image(tx, _pick(sent, position), "test")
        return len(remap(tx.live_version(), Catalog(tx)).classes) < 2

    def merge(self, back, other):
        source, target = _pick(self.model.labels, back), _pick(self.model.labels, other)
        edits.merge_classes(self.index, source, target, "test")
        self.model.merge(source, target)

    def remove(self, back):
        edits.remove_class(self.index, class_id := _pick(self.model.labels, back), "test")
        self.model.merge(class_id, None)

    def rename(self, back, label):
        edits.rename_class(self.index, class_id := _pick(self.model.labels, back), label, "test")
        self.model.rename(class_id, label)

    def pause(self, paused):
        control.set_paused(self.index, paused, "test")
        self.paused = paused

    def promote(self, back):
        version = _pick(range(1, len(self.index.versions) + 1), back)
        self._switch(functools.partial(promotion.promote, self.index, version, "test"))

    def roll_back(self):
        assert not self._switch(functools.partial(promotion.roll_back, self.index, "test")).restored

    def _switch(self, switch):
        """The model follows the preview, so the index must do just what that says."""
        preview = switch(dry_run=True)
        done = switch(expected=preview.before.id if preview.before else 0)
        assert done.after.classes == preview.after.classes
        assert not set(preview.set_aside) & set(preview.target.covers)
        for number in (*preview.set_aside, *preview.restored):
            self.model.batches[number].in_use = number in preview.restored
        return preview

    def rebuild(self):
        control.rebuild(self.index, Rebuild(), "test")

    def lose_lease(self, lane):
        self.index.transact(lambda tx: tx.lease(lane).delete())

    def claim_and_die(self, lane):
        if claim := claims.claim(self.index, lane, 60):
            claims.note_checkpoint(self.index, claim)
            self.lose_lease(lane)
        self.follow_refusals()

    def follow_refusals(self):
        """A worker may set a batch aside, but only if its job then says why."""
        for batch in self.index.batches.all():
            if batch.state == "aside" and self.model.batches[batch.id].in_use:
                job = self.index.jobs[batch.job]
                assert job.state == "rejected" or "Gave up" in (job.error or ""), job
                self.model.batches[batch.id].in_use = False
