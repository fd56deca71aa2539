"""Links in an archive, followed among its own names and never on the disk."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

_MAX_HOPS = 40  # as on Linux

Parts = tuple[str, ...]


def follow_links(
    files: Collection[PurePosixPath], links: Mapping[PurePosixPath, str]
) -> Iterator[tuple[PurePosixPath, PurePosixPath, PurePosixPath | None]]:
    """Yields each link, a name that it gives, and the file of that name; None where it names a
    folder.

    Linked folders can multiply names without end, so the caller counts them and stops.
    """
    targets = {link.parts: PurePosixPath(target).parts for link, target in links.items() if target}
    real = {file.parts: file for file in files}
    children: dict[Parts, dict[str, None]] = defaultdict(dict)
    for parts in (*real, *targets):
        for depth, part in enumerate(parts):
            children[parts[:depth]][part] = None

    for link in links:
        # Each with the folders that lead to it: a link back to one of them is a loop.
        pending = [(link, link.parts, {link.parts[:depth] for depth in range(len(link.parts))})]
        while pending:
            name, parts, above = pending.pop()
            place = _resolve(parts, targets)
            yield link, name, None if place is None else real.get(place)
            if place is not None and place in children and place not in above:
                within = above | {place}
                pending += [(name / each, (*place, each), within) for each in children[place]]


def _resolve(parts: Parts, targets: Mapping[Parts, Parts]) -> Parts | None:
    """Follows a path's links; None if it leaves the upload or goes round in circles."""
    place: Parts = ()
    remaining, hops = list(reversed(parts)), 0
    while remaining:
        name = remaining.pop()
        if name == "..":
            if not place:
                return None
            place = place[:-1]
        elif (target := targets.get((*place, name))) is not None:
            if (hops := hops + 1) > _MAX_HOPS or target[:1] == ("/",):
                return None
            remaining += reversed(target)
        else:
            place = (*place, name)
    return place
