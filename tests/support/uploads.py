"""Uploads described by their names alone, and what the intake makes of them."""

import io
import json
import tarfile
import tempfile
from pathlib import Path

from everclass_core.settings import Settings
from everclass_serving.uploads.body import parts_of
from everclass_serving.uploads.intake import Intake
from tests.support.pictures import noise, zipped


def files_of(images, documents=None):
    """`images` are names, as a list or between spaces. A document is bytes, text or JSON."""
    names = images.split() if isinstance(images, str) else images
    files = {name: noise(at, size=4) for at, name in enumerate(names)}
    for name, content in (documents or {}).items():
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        files[name] = text.encode() if isinstance(text, str) else text
    return files


def json_lines(*items):
    return "".join(f"{json.dumps(item)}\n" for item in items)


def with_links(files, links, kind=tarfile.SYMTYPE):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, target in links.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            archive.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def read_archive(archive, label=None, settings=None, classes=(), **options):
    intake = Intake(settings or Settings(), None, label, **options)
    known = {each: each for each in classes}
    intake.take(lambda: parts_of(io.BytesIO(archive), "", Path(tempfile.gettempdir())), known)
    return intake


def read(images, documents=None, **options):
    return read_archive(zipped(files_of(images, documents)), **options)


def outcome(intake, images):
    """For each image its label, with `?` after that of a test image, or `-` if it is left out."""
    found = {each.name: each.label + "?" * each.is_test for each in intake.uploads}
    names = images.split() if isinstance(images, str) else images
    return " ".join(found.get(name, "-") for name in names)


def codes(intake):
    return sorted({each.code for each in intake.warnings})
