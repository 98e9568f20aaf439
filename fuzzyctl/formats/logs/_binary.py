"""Logs in Excel and MATLAB files."""

import csv
import datetime
import io
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, unknown

_MAX_UNPACKED = 2_000_000_000  # bytes
_MAX_DEPTH = 8


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return str(cell).replace(".", decimal)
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


def _vectors(name: str, value: object, depth: int) -> Iterator[tuple[str, Array]]:
    if depth > _MAX_DEPTH:
        raise FuzzyctlError(f"{name} is nested more than {_MAX_DEPTH} deep.")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _vectors(f"{name}.{key}" if name else str(key), item, depth + 1)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size > 1:
        if value.ndim > 2:
            raise FuzzyctlError(f"{name} has {value.ndim} dimensions; save it as vectors.")
        columns = value.reshape(len(value), -1)
        columns = columns if columns.shape[0] >= columns.shape[1] else columns.T
        for i, column in enumerate(columns.T.astype(np.float64), 1):
            yield (name if columns.shape[1] == 1 else f"{name}_{i}"), column


def parse_mat(data: bytes, sheet: str | None) -> pd.DataFrame:
    """The numeric vectors of a MATLAB file as columns. `sheet` picks one variable or structure."""
    from scipy.io import loadmat

    try:
        variables = loadmat(io.BytesIO(data), simplify_cells=True)
    except Exception as error:  # scipy raises many kinds for a damaged file.
        raise FuzzyctlError(f"not a readable MATLAB file ({error}). In MATLAB, save it with -v7.") from None
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    if sheet is not None and sheet not in variables:
        raise unknown("variable", sheet, variables)
    columns = dict(_vectors("", variables if sheet is None else {sheet: variables[sheet]}, 0))
    if not columns:
        raise FuzzyctlError("it holds no numeric vectors. Save tables and timeseries as plain arrays.")
    if len(Counter(map(len, columns.values()))) > 1:
        sizes = ", ".join(f"{name} {len(column)}" for name, column in list(columns.items())[:20])
        raise FuzzyctlError(
            f"its vectors differ in length ({sizes}). Save only those of one record, or pick one with sheet=."
        )
    frame = pd.DataFrame(columns)
    frame.attrs = {"units": {}, "has_header": True}
    return frame
