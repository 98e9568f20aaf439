"""Quality columns, in which a historian or an OPC server marks the readings that are not to be trusted."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fuzzyctl.formats.logs._names import split_unit

Mask = NDArray[np.bool_]

_GOOD = re.compile(r"(good|gut).*|ok(ay)?|valid|normal|g", re.IGNORECASE)
_BAD = re.compile(
    r"(bad|uncertain|questionable|doubtful|suspect|invalid|stale|substituted|schlecht|unsicher).*"
    r"|(\w+[ _])?(err(or)?|fault|fail(ed|ure)?|time ?out)|not[ _]?(ok|good|valid|connected)|nok|offline|no data",
    re.IGNORECASE,
)
_NAME = re.compile(
    r"(?P<before>.*?)[\W_]*(?:opc|data|is)?[\W_]*"
    r"(?:(?P<quality>quality|qualität|qual|(?<![a-z])q[cf]|(?<=[._ ])q)|(?P<valid>(?<!in)valid|(?<![a-z])(?:ok|good))"
    r"|(?P<invalid>invalid|bad|questionable)|status)(?:[ _]?(?:code|flag))?(?:\.\d+)?(?:[ _:]+(?P<after>.+))?",
    re.IGNORECASE,
)
_OPC_DA_GOOD = range(192, 220)
_OPC_DA_USUAL = 192
_OPC_UA_UNCERTAIN = 0x40000000  # and every code above it is uncertain or bad
_OPC_UA_CODE = re.compile(r"0x[0-9a-f]{1,8}", re.IGNORECASE)
_MAX_CODES = 20  # A column with more values is a measurement.
_MAX_PLAIN_CODES = 3  # of a convention that is not known


def _bad_codes(counts: pd.Series, name: re.Match[str], names_signal: bool) -> list[float] | None:
    """Those numbers that flag a reading, from how often each occurs. None if they are not codes of quality."""
    codes = counts.index.to_numpy(float)
    if not np.isfinite(codes).all() or (codes % 1).any():
        return None
    if _OPC_DA_USUAL in codes and codes.max() <= _OPC_DA_GOOD[-1]:
        return [code for code in codes if code < _OPC_DA_GOOD[0]]
    if np.abs(codes).max() >= _OPC_UA_UNCERTAIN:
        return [code for code in codes if abs(code) >= _OPC_UA_UNCERTAIN]
    if set(codes) <= {0, 1} and (name["valid"] or name["invalid"]):
        return [0 if name["valid"] else 1]
    if (name["quality"] or names_signal) and len(codes) <= _MAX_PLAIN_CODES:
        return [code for code in codes if code != counts.idxmax()]
    return None


def flags_of(cells: pd.Series, *, names_signal: bool = False) -> Mask | None:
    """The rows that a column flags, or None if it is no quality column.

    Words such as Good and Bad count under any name. Numbers count under a name such as "Quality": as OPC DA or
    OPC UA codes, or else with the commonest as good.
    """
    name = _NAME.fullmatch(split_unit(str(cells.name))[0])
    is_text = cells.dtype.kind == "O"
    if not (is_text or (name and cells.dtype.kind in "biuf")):
        return None
    if not is_text:
        cells = cells.astype(float)
    counts = cells.value_counts()
    if not 0 < len(counts) <= _MAX_CODES:
        return None
    if name and is_text and all(_OPC_UA_CODE.fullmatch(str(word)) for word in counts.index):
        return flags_of(cells.map({word: int(word, 16) for word in counts.index}), names_signal=names_signal)
    if name and not is_text:
        codes = _bad_codes(counts, name, names_signal)
        return None if codes is None else cells.isin(codes).to_numpy()
    good = [word for word in counts.index if _GOOD.fullmatch(str(word))]
    bad = [word for word in counts.index if _BAD.fullmatch(str(word))]
    if name and name["quality"] and good:
        bad = [word for word in counts.index if word not in good]
    elif not (name or good or (bad and cells.hasnans)) or not (good or bad):
        return None
    return cells.isin(bad).to_numpy()


def _bare(name: str) -> str:
    """A name without its unit, or an ending such as ".Value"."""
    return re.sub(r"[\W_]+(value|val|pv)$", "", split_unit(name)[0].casefold())


def _named_signals(name: str, signals: list[str]) -> list[str]:
    """The signals that a name such as "TT1.Quality" belongs to."""
    match = _NAME.fullmatch(split_unit(name)[0])
    owner = match and (match["before"] or match["after"] or split_unit(name)[1])
    if not owner:
        return []
    exact = [signal for signal in signals if split_unit(signal)[0].casefold() == owner.casefold()]
    return exact or [signal for signal in signals if signal != name and _bare(signal) == _bare(owner)]


def flagged_rows(log: pd.DataFrame, taken: Collection[str], time: Collection[str]) -> dict[str, dict[str, Mask]]:
    """For each quality column, the signals that it speaks of and the rows that it flags in them.

    It speaks of the signal that it is named after. If there is none, one such column speaks of the whole row, and each
    of several of the signal beside it. The `taken` columns are signals, whatever their names.
    """
    names = [name for name in log.columns if name not in time]
    numeric = [name for name in names if log[name].dtype.kind in "biuf"]
    owners = {name: _named_signals(name, numeric) for name in names if name not in taken}
    found = {name: flags_of(log[name], names_signal=bool(own)) for name, own in owners.items()}
    flags = {name: rows for name, rows in found.items() if rows is not None}
    signals = [name for name in numeric if name not in flags]
    unnamed = [name for name in flags if not owners[name]]
    for name in unnamed:
        if len(unnamed) == 1:
            owners[name] = signals
        elif names.index(unnamed[0]) < names.index(signals[0]):
            owners[name] = [signal for signal in names[names.index(name) :] if signal in signals][:1]
        else:
            owners[name] = [signal for signal in names[: names.index(name)] if signal in signals][-1:]
    return {name: dict.fromkeys(owners[name], rows) for name, rows in flags.items()}
