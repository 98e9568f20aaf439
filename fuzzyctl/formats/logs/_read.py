"""Logs and data tables, as people save them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl._notices import announced
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats._encoding import decode
from fuzzyctl.formats.files import PathLike, naming, read_bytes

if TYPE_CHECKING:
    import pandas as pd

MAX_MEGABYTES = 500
_WORKBOOKS = (".xlsx", ".xlsm", ".xls")
_PARQUET = (".parquet", ".pq", ".parq")
_DATE_ORDERS = ("dmy", "mdy", "ymd")
_JUDGED_BYTES = 4096
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_SEPARATOR_MARKS = frozenset("\t ,;|:/\\~^!&*=@$")


@announced("reading a log")
def read_log(
    path: PathLike,
    *,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_broken: bool = False,
    date_order: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, text, .xlsx, MATLAB .mat, Parquet or TDMS file as a pandas DataFrame.

    The separator, the decimal mark, any preamble, and the rows of names and units are found from the contents.
    Units are kept in `frame.attrs["units"]`. Clock times become seconds since midnight, and dates timestamps.
    An empty cell is NaN, and an empty row keeps its place. A line that does not fit the table is an error.
    MATLAB's `timeseries` and TDMS waveforms share a column "time", in seconds. A date and a clock time in two columns
    become one, two-state words become booleans, and a log in long form (time, tag, value) gets a column for each tag.

    Parameters
    ----------
    decimal : "." or ","; needed only where numbers like 1,234 could mean either
    separator : a character, "tab", or "space" for any run of spaces
    header : the line that holds the names, counted from 1 as in an editor; False if there are none
    encoding : one of Python's encodings, such as "cp1250"; needed only where the names come out wrong
    sheet : the worksheet or TDMS group, if there are several; or MATLAB variables or tags to pick, such as "u,y"
    skip_broken : leave out broken lines, with a `LogWarning` that lists them
    date_order : "dmy", "mdy" or "ymd"; needed only where dates like 03/04/2025 could mean either

    Returns
    -------
    a DataFrame with a row for each sample

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "log.csv").write_text("time;level\\ns;m\\n0;1,5\\n1;2,5\\n")
    ...     log = read_log(Path(folder, "log.csv"))
    >>> log["level"].tolist(), log.attrs["units"]
    ([1.5, 2.5], {'time': 's', 'level': 'm'})
    """
    file = Path(path)
    suffix = file.suffix.lower()
    mark = None if decimal is None else choice("decimal mark", decimal, ".,")
    order = None if date_order is None else choice("date order", date_order, _DATE_ORDERS)
    separator = _checked_separator(separator)
    line = _header_line(header)
    with naming(file):
        data = read_bytes(file, MAX_MEGABYTES)
        if suffix == ".mat":
            from fuzzyctl.formats.logs._mat import parse_mat

            return parse_mat(file, data, sheet)
        if suffix in (*_PARQUET, ".tdms"):
            from fuzzyctl.formats.logs._binary import parse_parquet, parse_tdms

            return (parse_parquet if suffix in _PARQUET else parse_tdms)(data, sheet, order)

        from fuzzyctl.formats.logs._text import parse_text

        middle = len(data) // 2 // _JUDGED_BYTES * _JUDGED_BYTES
        with _unless_binary([] if suffix in _WORKBOOKS else [data[at : at + _JUDGED_BYTES] for at in {0, middle}]):
            if suffix in _WORKBOOKS:
                from fuzzyctl.formats.logs._binary import sheet_as_text

                text = sheet_as_text(data, sheet, mark or ".")
                separator = ","
                sheet = None
            else:
                text = decode(data, encoding)
            del data  # It is as large as the text.
            return parse_text(
                text, separator=separator, header=line, decimal=mark, date_order=order, tags=sheet,
                skip_broken=skip_broken,
            )  # fmt: skip


@contextmanager
def _unless_binary(samples: list[bytes]) -> Iterator[None]:
    """Give the true cause, if a file is refused as text and these parts of it are binary."""
    from charset_normalizer import is_binary

    try:
        yield
    except FuzzyctlError:
        if not (samples and all(_CONTROL.search(sample) and is_binary(sample) for sample in samples)):
            raise
        raise FuzzyctlError(
            "it is a binary file, not text. Of those, only .xlsx, .mat, .parquet and .tdms files are read, by that "
            "ending of their name. Export it as CSV, or unpack it if it is an archive."
        ) from None


def _checked_separator(separator: str | None) -> str | None:
    if separator is None or separator in _SEPARATOR_MARKS:
        return separator
    if separator in _NAMED_SEPARATORS:
        return _NAMED_SEPARATORS[separator]
    raise FuzzyctlError(f"the separator must be tab, space, or one mark such as , ; or |, not {separator!r}.")


def _header_line(header: int | bool | None) -> int | None:
    """The line of the names, or 0 for none. A literal 0 is refused, as to pandas it means the first line."""
    if header is None:
        return None
    if header is False or (isinstance(header, int | np.integer) and header >= 1):
        return int(header)
    raise FuzzyctlError(
        f"header must be the line of the names, counted from 1, or False (--header none) for no names; not {header!r}."
    )
