"""Logs in Excel workbooks."""

import csv
import datetime
import io
import warnings
import zipfile

import pandas as pd
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

from fuzzyctl.errors import FuzzyctlError, unknown

_MAX_UNPACKED = 2_000_000_000  # bytes
_EPOCHS = {1900: WINDOWS_EPOCH, 1904: MAC_EPOCH}  # by the year in which a count of a few days falls


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return str(cell).replace(".", decimal)
    if isinstance(cell, datetime.datetime) and cell.year in _EPOCHS:  # the format h:mm:ss, past midnight
        cell = datetime.timedelta(days=to_excel(cell, _EPOCHS[cell.year]))
        cell = pd.Timedelta(cell).round("ms").to_pytimedelta()
    if isinstance(cell, datetime.timedelta):  # the format [h]:mm:ss
        minutes, seconds = divmod(cell.total_seconds(), 60)
        hours, minutes = divmod(int(minutes), 60)
        return f"{hours}:{minutes:02}:{seconds:09.6f}"
    return " ".join(str(cell).split())


def sheet_as_text(data: bytes, sheet: str | None, decimal: str) -> str:
    """A worksheet as comma-separated text, with one line for each row and `decimal` as the mark in its numbers."""
    try:
        if sum(item.file_size for item in zipfile.ZipFile(io.BytesIO(data)).infolist()) > _MAX_UNPACKED:
            raise ValueError("it unpacks to more than 2 GB")
        with warnings.catch_warnings(action="ignore"):
            book = pd.read_excel(io.BytesIO(data), sheet_name=None, header=None, dtype=object, na_filter=False)
    except Exception as error:  # openpyxl and its XML parser raise many kinds.
        raise FuzzyctlError(f"not a readable .xlsx workbook ({error}). Save it again, or as CSV.") from None
    filled = [name for name, cells in book.items() if any(not isinstance(cell, str) for cell in cells.to_numpy().flat)]
    if sheet is not None and sheet not in book:
        raise unknown("sheet", sheet, book)
    if sheet is None and len(filled) > 1:
        raise FuzzyctlError(f"several sheets hold numbers: {', '.join(filled)}. Choose one with sheet= (--sheet).")
    out = io.StringIO()
    rows = book[sheet or (filled or list(book))[0]].to_numpy()
    csv.writer(out).writerows([_as_text(cell, decimal) for cell in row] for row in rows)
    return out.getvalue()
