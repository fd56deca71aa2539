"""The visible sheets of an Excel workbook, each as the text of a table."""

import csv
import io
import zipfile
from itertools import islice

from everclass_serving.uploads.sources.values import as_text

_MAX_BYTES = 64 * 2**20  # unpacked, and again as text
_MAX_ROWS = 2**20  # as in Excel


def read_sheets(data: bytes) -> dict[str, str]:
    """Leaves out empty sheets. Raises whatever the library does on a damaged file."""
    import openpyxl  # which takes a while, and few uploads need

    if sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(data)).infolist()) > _MAX_BYTES:
        raise ValueError("it is too large")
    sheets, room = {}, _MAX_BYTES
    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True):
        sheet.reset_dimensions()  # some programs state wrong ones
        writer = csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n")
        for row in islice(sheet.values, _MAX_ROWS * (sheet.sheet_state == "visible")):
            if (room := room - writer.writerow(map(as_text, row))) < 0:
                raise ValueError("it is too large")
        if text.getvalue().strip():
            sheets[sheet.title] = text.getvalue()
    return sheets
