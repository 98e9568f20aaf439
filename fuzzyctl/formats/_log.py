"""Logs and data tables, as people save them."""

from pathlib import Path
from typing import Any

import numpy as np

from fuzzyctl._checks import choice
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, unknown
from fuzzyctl.formats._encoding import decode
from fuzzyctl.formats._files import PathLike, naming, read_bytes

MAX_MEGABYTES = 500


def read_log(path: PathLike, *, decimal: str | None = None, sheet: str | None = None, skip_broken: bool = False) -> Any:
    """Read a CSV, TSV, text, .xlsx or MATLAB .mat file as a pandas DataFrame.

    The separator, the decimal mark, any preamble, and the rows of names and units are found from the contents.
    Units are kept in `frame.attrs["units"]`. Clock times become seconds since midnight, and dates timestamps.
    An empty cell is NaN. A line that does not fit the table is an error, never dropped silently.

    Parameters
    ----------
    decimal : "." or ","; needed only where numbers like 1,234 could mean either
    sheet : the worksheet or MATLAB variable; needed only where there are several
    skip_broken : leave out broken lines, with a `LogWarning` that lists them
    """
    from fuzzyctl.formats._binary_log import parse_mat, sheet_as_text
    from fuzzyctl.formats._text_log import parse_text

    file = Path(path)
    mark = None if decimal is None else choice("decimal mark", decimal, ".,")
    with naming(file):
        data, suffix = read_bytes(file, MAX_MEGABYTES), file.suffix.lower()
        if suffix == ".mat":
            return parse_mat(data, sheet)
        if suffix in (".xlsx", ".xlsm", ".xls"):
            return parse_text(sheet_as_text(data, sheet), mark, skip_broken)
        return parse_text(decode(data), mark, skip_broken)


def find_column(log: Any, name: str) -> str:
    """The column that a user means by `name`: letter case, spaces and a unit in brackets may differ."""

    def plain(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold()))

    names = [str(column) for column in log.columns]
    for key in (str, plain, lambda text: plain(text.split("(")[0].split("[")[0])):
        if len(found := [column for column in names if key(column) == key(name)]) == 1:
            return found[0]
    raise unknown("column", name, names)


def column(log: Any, name: str) -> Array:
    """A column's numbers, all of which must be finite."""
    series = log[find_column(log, name)]
    if series.dtype.kind not in "biuf":
        raise FuzzyctlError(f"the column {series.name!r} holds no numbers; it starts with {series.iloc[0]!r}.")
    values = series.to_numpy(dtype=np.float64)
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise FuzzyctlError(
            f"the column {series.name!r} is empty or not finite in {bad.size} row(s), first in data row {bad[0] + 1}. "
            "Fill those in or delete them."
        )
    return values
