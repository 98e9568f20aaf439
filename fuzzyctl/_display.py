"""How numbers and results are shown: in a sentence, at the prompt and in a notebook."""

import decimal
import math
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

_DIGITS = 3
_EXACT_DIGITS = 12  # Later ones are taken for rounding errors.


def number(value: float | None, digits: int = _DIGITS) -> str:
    """A figure for a table: a dash where there is none."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e7 else f"{value:.{digits}g}"


def percent(value: float | None) -> str:
    """A percentage, to a tenth."""
    if value is None or not math.isfinite(value):
        return number(None)
    return f"{value:.1f}%" if value < 100 else f"{number(value)}%"


def margin(disk: float, places: int = 3) -> str:
    """A disk margin, rounded down so that a miss never reads as a pass; a dash if there is none."""
    if not 0 < disk < math.inf:
        return number(None)
    return f"{math.floor(disk * 10**places) / 10**places:.{places}f}"


def counted(count: int, noun: str) -> str:
    """Such as "1 rule" or "3 rules"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def rounded_down(value: float) -> float:
    """To three significant digits, so that a lower bound stays one."""
    return float(decimal.Context(_DIGITS, decimal.ROUND_FLOOR).create_decimal(f"{value:.{_EXACT_DIGITS}g}"))


def rounded_up(value: float) -> float:
    """To three significant digits, so that an upper bound stays one."""
    return -rounded_down(-value)


def literal(text: str) -> str:
    """A user's text for matplotlib, which would read $...$ as mathematics and hide a label that starts with _."""
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + "".join(
        r"\$" if character == "$" else character if character.isprintable() else " " for character in text
    )


def _cell(value: object) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(map(_cell, value))
    if isinstance(value, Mapping):
        return ", ".join(f"{key} = {_cell(item)}" for key, item in value.items())
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


class Displayed:
    """A result whose repr is one short line, and which a notebook shows as that line over a table.

    A dataclass that inherits this needs `repr=False`.
    """

    def _headline(self) -> str:
        raise NotImplementedError

    def _table(self) -> "DataFrame | Mapping[str, object]":
        """A table; or figures by name; or such figures for each column of a table, by its name."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._headline()}>"

    def _repr_html_(self) -> str:
        import pandas as pd

        table = self._table()
        is_list = isinstance(table, Mapping) and not all(isinstance(column, Mapping) for column in table.values())
        frame = pd.Series(table, dtype=object).to_frame() if is_list else pd.DataFrame(table)
        html = frame.map(_cell).to_html(header=not is_list, escape=True, border=0)
        return f"<div><b>{type(self).__name__}</b>: {escape(self._headline())}{html}</div>"
