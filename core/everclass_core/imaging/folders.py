"""Images in folders, as people keep them."""

import os
from collections.abc import Callable
from pathlib import Path

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini"}


def is_clutter(name: str) -> bool:
    """Hidden files and what file managers and Excel leave behind."""
    return (name.startswith((".", "~$")) and name != "..") or name.lower() in _CLUTTER


def files_under(folder: Path, *, except_links: Callable[[Path], bool] | None = None) -> list[Path]:
    """Lists files in order, without clutter. Each linked folder is followed once. A link to a
    folder for which `except_links` holds is listed like a file instead."""
    files: list[Path] = []
    visited = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            children.clear()
            continue
        visited.add(real)
        kept = {name for name in children if except_links and except_links(Path(parent, name))}
        children[:] = sorted(name for name in children if not is_clutter(name) and name not in kept)
        files.extend(Path(parent, name) for name in (*names, *kept) if not is_clutter(name))
    return sorted(files)


def leaves(folder: Path, path: Path) -> bool:
    """Whether a link leads `path` out of `folder`."""
    return not Path(os.path.realpath(path)).is_relative_to(folder.resolve())


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The files of each subfolder that has any, by the subfolder's name."""
    children = (each for each in sorted(folder.iterdir()) if not is_clutter(each.name))
    return {each.name: files for each in children if (files := files_under(each))}
