"""The one place that decides between label sources, and says which it used."""

import re
from collections import Counter, defaultdict
from pathlib import PurePosixPath

from everclass_core.api.receipts import LabelSource
from everclass_core.errors import Invalid
from everclass_core.labels import label_look
from everclass_core.split_names import split_of, split_word
from everclass_serving.uploads.contents import Contents
from everclass_serving.uploads.label_files import LabelFiles
from everclass_serving.uploads.listed import Listed
from everclass_serving.uploads.sources import names
from everclass_serving.uploads.sources.folders import Folders, label_in_name, labels_in_names
from everclass_serving.uploads.sources.listing import OR_FOLDERS, Doubts, ReadingOptions
from everclass_serving.uploads.text import Decoder

_BY_NAMES = ("folder", "top-folder", "path", "name")
_NO_FOLDER = "it has no label: put it in a folder named after its class, or give `label`"
_LABEL_FIRST = re.compile(r"\D+\.\d+|n\d{8}_.+")  # as Kaggle and ImageNet name their files


class Layout:
    """Each image's label and split. Raises Invalid where the upload can be read in two ways."""

    def __init__(self, contents: Contents, options: ReadingOptions, decoder: Decoder) -> None:
        self.labels: dict[PurePosixPath, str] = {}
        self.doubts: Doubts = []
        self._options = options
        self._choice = choice = options.labels_from if options.labels_from in _BY_NAMES else None
        wanted = None if choice else options.labels_from
        self._files = files = LabelFiles(contents, decoder, options.label_column, wanted)
        by_names = options.label is not None or choice is not None
        listed = Listed(files, self.doubts, labels=not by_names, literal=options.literal_labels)
        self.understood = {x.path for x in files.read}  # the label files
        self.understood |= {x.document.path for x in files.class_names}
        self.left_out = files.unused | listed.refused  # files that are not learned, and why
        self.unmatched = [row for each in listed.labelling for row in each.unmatched]
        self.sources = listed.sources
        has_labels = listed.labels or any(split_of(x.split) != "test" for x in listed.labelling)
        images = contents.images if has_labels else self._without_stores(contents)
        self._folders = Folders(images, self.doubts)
        if options.label is not None:
            self._add("the label option", dict.fromkeys(images, options.label))
        elif choice == "name":
            self._add("file names", {path: label_in_name(path) for path in images})
        elif choice:
            self._add_folders(images)
        elif has_labels:
            self._add_listed(images, listed)
        else:
            self._refuse_unread_labels(images)
            self._add_folders([path for path in images if path not in listed.covered])
            self._refuse_doubtful_folder(images)
        for path in [] if by_names else [*files.failed, *files.doubtful][:3]:
            self.doubts.append(("unread_labels", f"{path} was not used: {files.unused[path]}."))
        self._leave_out_the_rest(contents, " or ".join(x.name for x in listed.labelling[:3]))
        self.tests = self._tests(listed)

    def _add(self, format: str, labels: dict[PurePosixPath, str]) -> None:
        if labels := {path: label for path, label in labels.items() if label}:
            self.labels |= labels
            self.sources.append(LabelSource(format=format, images=len(labels)))

    def _add_folders(self, images: list[PurePosixPath]) -> None:
        classes = self._folders.labels(dict.fromkeys(x.parts[:-1] for x in images), self._choice)
        self._add("folders", {path: classes.get(path.parts[:-1], "") for path in images})

    def _add_listed(self, images: list[PurePosixPath], listed: Listed) -> None:
        """Label files may cover only some splits or classes, and leave the others to folders."""
        for path, labels in listed.labels.items():
            if len(labels) > 1:
                self.left_out[path] = f"it has several labels {labels[:5]}: give it one"
            elif path not in listed.refused:
                self.labels[path] = labels[0]
        if self._files.failed:
            return
        by_folder, split = defaultdict(set), self._folders.split_folder
        for path in listed.covered:
            by_folder[path.parts[:-1]].add(self.labels.get(path))
        # A split is open to folders unless a label file shows that its folders are no classes.
        closed = {split(folder) for folder, labels in by_folder.items() if len(labels) > 1} | {()}
        unlisted = {x for x in {path.parts[:-1] for path in images} if x not in by_folder}
        unlisted = {folder for folder in unlisted if split(folder) not in closed}
        before = set(map(label_look, set(self.labels.values())))
        self._add_folders([path for path in images if path.parts[:-1] in unlisted])
        if added := {x for x in set(self.labels.values()) if label_look(x) not in before}:
            message = f"Images in no label file took their folder's name, such as {min(added)!r}."
            self.doubts.append(("folders", message))

    def _refuse_unread_labels(self, images: list[PurePosixPath]) -> None:
        files, column, wanted = self._files, self._options.label_column, self._options.labels_from
        if not files.failed and (column or (wanted and not files.read)):
            option = f"label_column={column}" if column else f"labels_from={wanted}"
            advice = f"`labels_from` may be {', '.join(_BY_NAMES)} or a label file's name"
            raise Invalid("unread_labels", f"No label file fits `{option}`. {advice}.")
        has_tests = any(self._folders.split(x) == "test" for x in {x.parts[:-1] for x in images})
        for path in files.failed if images else ():
            # A list of test images does no harm if none were sent.
            if has_tests or split_of(path.stem) != "test" or path not in files.unrelated:
                raise _unread(path, files.unused[path])

    def _refuse_doubtful_folder(self, images: list[PurePosixPath]) -> None:
        """Refuses a single folder that may be a class, or merely hold images labelled elsewhere."""
        classes = set(map(label_look, set(self.labels.values())))
        if len(classes) > 1 or not images:
            return
        for path in (x for x in self._files.doubtful if x.suffix.lower() != ".txt"):  # or a note
            raise _unread(path, self._files.unused[path])
        for document, by_number, _ in self._files.class_names:
            is_listed = classes & set(map(label_look, by_number.values()))
            if names.promises_labels(document.path) and not is_listed:
                raise _unread(document.path, "it names no uploaded image, and none of the folders")
        training = [x for x in images if self._folders.split(x.parts[:-1]) != "test"]
        if found := labels_in_names(training):
            cause = f"The file names may hold the labels ({', '.join(map(repr, found[:3]))})"
            advice = "give `labels_from=name` if they do, or else `label` for all images"
            if not classes or all(_LABEL_FIRST.fullmatch(path.stem) for path in training):
                raise Invalid("ambiguous_label", f"{cause}: {advice}.")
            self.doubts.append(("folders", f"{cause}, but the folder's was taken: {advice}."))

    def _without_stores(self, contents: Contents) -> list[PurePosixPath]:
        """A folder whose images are mostly linked into class folders only stores them."""
        linked = {
            file: name
            for name, file in contents.symlinks.items()
            if name.parent.name not in (file.parent.name, "", "latest")
            and not names.is_container(name.parent.name)
        }
        if not linked or self._options.label is not None:
            return contents.images
        sizes = Counter(path.parent for path in contents.images)
        counts = Counter(file.parent for file in linked)
        stores = {folder for folder, count in counts.items() if count >= sizes[folder] / 2 > 0}
        if file := next((each for each in linked if each.parent in stores), None):
            message = f"Images are labelled by their links, as {file} is by {linked[file]}."
            self.doubts.append(("links", message))
        return [path for path in contents.images if path.parent not in stores]

    def _leave_out_the_rest(self, contents: Contents, files: str) -> None:
        why = f"it has no label in {files}: give it one there" if files else _NO_FOLDER
        labelled = {contents.symlinks.get(path, path) for path in self.labels}
        rest = [x for x in contents.images if contents.symlinks.get(x, x) not in labelled]
        self.left_out = dict.fromkeys(rest, why) | self.left_out
        if rest and self.labels:
            count = "1 image has" if len(rest) == 1 else f"{len(rest)} images have"
            message = f"{count} no single label and will not be learned, such as {rest[0]}."
            self.doubts.append(("unlabelled", message))

    def _tests(self, listed: Listed) -> set[PurePosixPath]:
        """A column has the last word. Else it is enough that a list or a folder says `test`."""
        named = {}
        for path in self.labels.keys() - listed.stated.keys():
            folder = ("", *self._folders.split_folder(path.parts[:-1]))[-1]
            for name in (x for x in (folder, listed.named.get(path, "")) if split_of(x) == "test"):
                named[path] = split_word(name)
        # With nothing beside it, `test` may be what somebody called a first try.
        if len(named) == len(self.labels) and len(words := set(named.values())) == 1:
            if self._options.split is None:
                cause = f"All images come under the name {words.pop()!r}"
                advice = "`split=test` if they only score the model, or `split=train` to learn them"
                raise Invalid("ambiguous_split", f"{cause}: give {advice}.")
            return set()
        return named.keys() | {x for x in listed.stated if split_of(listed.stated[x]) == "test"}


def _unread(path: PurePosixPath, why: str) -> Invalid:
    advice = f"Fix it or leave it out, {OR_FOLDERS}"
    return Invalid("unread_labels", f"{path} may hold the labels, but {why}. {advice}.")
