"""Mending the AVIF files of libheif before 1.12, whose transparency states no size of its own."""

import struct


def with_alpha_size(data: bytes) -> bytes:
    """Gives each item without a size the first one. Raises ValueError or struct.error if it cannot.

    The mended `meta` box goes to the file's end, so that its offsets into the file still hold.
    """
    meta, properties, at, table = (data.index(x) - 4 for x in (b"meta", b"iprp", b"ipco", b"ipma"))
    sizes, at = [], at + 8
    for number in range(1, 128):  # an item names its properties by their numbers
        if at < table:
            sizes += [number] if data[at + 4 : at + 8] == b"ispe" else []
            at += _number(data, at)
    if not sizes or _number(data, table + 8):  # wider tables are not those of that library
        raise ValueError("its header cannot be read")
    items, at = b"", table + 16
    for _ in range(min(_number(data, table + 12), 128)):
        item, count = struct.unpack_from(">HB", data, at)
        own, at = data[at + 3 : at + 3 + count], at + 3 + count
        own = own if any(each % 128 in sizes for each in own) else bytes(sizes[:1]) + own
        items += struct.pack(">HB", item, len(own)) + own
    mended = bytearray(data[meta : table + 16] + items + data[at : meta + _number(data, meta)])
    for box in (meta, properties, table):
        grown = _number(data, box) + len(mended) - _number(data, meta)
        struct.pack_into(">I", mended, box - meta, grown)
    return data.replace(b"meta", b"free", 1) + mended


def _number(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4])
