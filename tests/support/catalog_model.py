"""The catalog as a user would keep it on paper: no Redis, no counts, and nothing incremental."""

from dataclasses import dataclass, field


@dataclass
class SentBatch:
    split: str
    classes: dict  # by image
    in_use: bool = True


@dataclass
class CatalogModel:
    batches: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)  # of the classes that exist
    names: dict = field(default_factory=dict)  # the class that each label or alias reaches
    heirs: dict = field(default_factory=dict)  # for every class: itself, another, or None

    def images(self):
        """Each image's class and split. It depends on the batches in use, and on nothing else."""
        in_use = [batch for batch in self.batches.values() if batch.in_use]
        latest = {image: each for batch in in_use for image, each in batch.classes.items()}
        return {image: (each, self._first_split(image, each)) for image, each in latest.items()}

    def sent(self):
        """The images of all batches, in use or not."""
        return {image for batch in self.batches.values() for image in batch.classes}

    def taught(self):
        return {class_id for class_id, split in self.images().values() if split == "train"}

    def usable(self, pairs):
        """Of (image, label) pairs, those that do not contradict an image in use."""
        known = self.images()
        return [
            (image, label)
            for image, label in pairs
            if image not in known or known[image][0] == self.names.get(label)
        ]

    def add(self, number, pairs, split):
        classes = {image: self._class_for(label) for image, label in pairs}
        batch = self.batches.setdefault(number, SentBatch(split, {}))
        batch.classes.update(classes)

    def relabel(self, image, class_id):
        """None deletes it."""
        self._move(lambda each, _: each == image, class_id)

    def merge(self, source, target):
        """None removes the source."""
        self._move(lambda _, class_id: class_id == source, target)
        del self.labels[source]
        self.heirs = {each: target if heir == source else heir for each, heir in self.heirs.items()}
        self.names = {
            name: self.heirs[each] for name, each in self.names.items() if self.heirs[each]
        }

    def rename(self, class_id, label):
        owner = self.names.get(label, class_id)
        if owner != class_id and self.labels[owner] == label:
            while self.labels[owner] in self.names:
                self.labels[owner] += f" ({owner})"
            self.names[self.labels[owner]] = owner
        self.labels[class_id], self.names[label] = label, class_id

    def _first_split(self, image, class_id):
        senders = (
            b for b in self.batches.values() if b.in_use and b.classes.get(image) == class_id
        )
        return next(senders).split

    def _class_for(self, label):
        if label not in self.names:
            number = len(self.heirs) + 1
            self.names[label], self.labels[number], self.heirs[number] = number, label, number
        return self.names[label]

    def _move(self, chosen, target):
        for batch in self.batches.values():
            moved = {i: target if chosen(i, each) else each for i, each in batch.classes.items()}
            batch.classes = {image: each for image, each in moved.items() if each}
