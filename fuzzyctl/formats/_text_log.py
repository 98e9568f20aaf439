"""Read the table of a text log into a DataFrame, accounting for every line."""

import io
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from fuzzyctl.errors import FuzzyctlError, LogWarning
from fuzzyctl.formats import _cells
from fuzzyctl.formats._layout import Layout, find_layout, split

_BLANK = ' \t;,|"'


def _rows(lines: list[str], layout: Layout, broken: dict[int, str]) -> Any:
    """The data lines as a frame indexed by line number. Lines of the wrong width are noted in `broken`."""
    separator, width = layout.separator, len(layout.names)
    kept, numbers, usual = [], [], None
    for number, line in enumerate(lines[layout.start :], layout.start + 1):
        if not line.strip(_BLANK) or line[0] == "#":
            continue
        line = " ".join(line.split()) if separator == " " else line
        marks = line.count(separator)
        if marks != usual or '"' in line:
            count = len(split(line, separator))
            if count > width or (count < width and marks < width - 1) or line.count('"') % 2:
                broken[number] = f"it has {count} values where the table has {width} columns"
                continue
            usual = marks if marks == width - 1 and '"' not in line else usual
        kept.append(line)
        numbers.append(number)
    if not kept:
        return pd.DataFrame(columns=range(width))
    frame = pd.read_csv(
        io.StringIO("\n".join(kept)),
        sep=separator,
        header=None,
        names=range(width),
        usecols=range(width),
        index_col=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    return frame.set_axis(numbers)


def _kind(cells: Any) -> Any:
    """The pattern that most of a column's cells follow, or None for text."""
    sample = cells.dropna()
    sample = sample.iloc[:: max(len(sample) // 200, 1)]
    patterns = (_cells.CLOCK, _cells.DATE, _cells.NUMBER)
    return next((pattern for pattern in patterns if sample.str.fullmatch(pattern).mean() > 0.5), None)


def _convert(frame: Any, layout: Layout, decimal: str | None, broken: dict[int, str]) -> dict[int, str]:
    """Turn columns of text into what they hold. Returns the units found in the cells."""
    units, numbers, read = {}, {}, []
    for i, name in enumerate(layout.names):
        if pd.api.types.is_numeric_dtype(frame[i]):
            read.append(i)
            continue
        cells = frame[i].astype("string").str.strip()
        cells = frame[i] = cells.mask(cells.str.lower().isin(_cells.MISSING))
        if (pattern := _kind(cells)) is None:
            continue
        odd = ~cells.str.fullmatch(pattern).fillna(True)
        if pattern is _cells.NUMBER:
            parts = cells.mask(odd).str.extract(pattern)
            numbers[i] = parts["number"]
            if parts["unit"].notna().any():
                units[i] = parts["unit"].mode()[0]
                odd |= (parts["unit"] != units[i]).fillna(False)
        elif pattern is _cells.CLOCK:
            frame[i], units[i] = _cells.as_seconds(cells.mask(odd)), "s"
        else:
            frame[i] = _cells.as_dates(cells.mask(odd))
        broken.update({line: f"{cell!r} does not fit the column {name!r}" for line, cell in cells[odd].items()})
    if numbers:
        seen = [text.dropna() for text in numbers.values()]
        # Columns that pandas read with a decimal point count as evidence too.
        seen += [frame[i][frame[i] % 1 > 0].head(1).astype("string") + "0000" for i in read]
        mark = decimal or _cells.decimal_mark(pd.concat(seen))
        for i, text in numbers.items():
            frame[i] = _cells.as_floats(text, mark)
            broken.update(
                {line: f"{text[line]!r} is not a number" for line in text.index[frame[i].isna() & text.notna()]}
            )
    return units


def _drop_broken(frame: Any, lines: list[str], broken: dict[int, str], skip: bool) -> Any:
    listed = ", ".join(map(str, sorted(broken)[:10])) + (", ..." if len(broken) > 10 else "")
    if not skip:
        first = min(broken)
        others = f" (Broken lines: {listed}.)" if len(broken) > 1 else ""
        raise FuzzyctlError(
            f"line {first}, {lines[first - 1][:60]!r}: {broken[first]}.{others} Mend or delete it, or skip broken "
            "lines with skip_broken=True (--skip-broken on the command line)."
        )
    warnings.warn(f"skipped {len(broken)} broken line(s): {listed}.", LogWarning, stacklevel=4)
    return frame.drop(index=list(broken), errors="ignore")


def parse_text(text: str, decimal: str | None, skip_broken: bool) -> Any:
    """See `read_log`."""
    lines = re.split(r"\r+\n|\r|\n", text.rstrip("\x00\x1a"))
    layout = find_layout(lines)
    broken: dict[int, str] = {}
    frame = _rows(lines, layout, broken)
    found = _convert(frame, layout, decimal, broken)
    if broken:
        frame = _drop_broken(frame, lines, broken, skip_broken)
    frame = frame.set_axis(layout.names, axis=1).reset_index(drop=True)
    units = {name: found.get(i) or layout.units[i] or _cells.unit_in_name(name) for i, name in enumerate(layout.names)}
    if len(layout.extra) >= 2 and "time" not in frame:
        base = pd.Series([layout.extra["start"], layout.extra["increment"]], dtype="string")
        start, increment = pd.to_numeric(base.str.replace(",", "."), errors="coerce")
        frame["time"], units["time"] = start + increment * np.arange(len(frame)), "s"
    frame.attrs = {
        "units": {name: unit for name, unit in units.items() if unit},
        "has_header": layout.has_header,
        "skipped": len(broken),
    }
    return frame
