"""Argument checks shared by every layer."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import SupportsFloat, cast

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError, unknown


def finite(name: str, value: object) -> float:
    """`value` as a finite float."""
    try:
        number = float(cast(SupportsFloat, value))
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise FuzzyctlError(f"{name} must be a finite number, not {value!r}.")
    return number


def positive(name: str, value: object) -> float:
    """`value` as a finite float above zero."""
    if (number := finite(name, value)) <= 0:
        raise FuzzyctlError(f"{name} must be greater than 0, not {value!r}.")
    return number


def non_negative(name: str, value: object) -> float:
    """`value` as a finite float, zero or more."""
    if (number := finite(name, value)) < 0:
        raise FuzzyctlError(f"{name} must be 0 or more, not {value!r}.")
    return number


def whole(name: str, value: object, least: int = 1) -> int:
    """`value` as an integer, `least` or more."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise FuzzyctlError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def interval(name: str, value: object, *, point: bool = False, endless: bool = False) -> tuple[float, float]:
    """`value` as (low, high). `point` allows low = high, and `endless` allows infinite ends."""
    try:
        low, high = (float(end) for end in cast(Iterable[SupportsFloat], value))
    except (TypeError, ValueError, OverflowError):
        raise FuzzyctlError(f"{name} must be two numbers, (low, high), not {value!r}.") from None
    if not (low <= high if point else low < high) or not (endless or math.isfinite(high - low)):
        kind = "numbers" if endless else "finite numbers"
        raise FuzzyctlError(f"{name} must be two {kind} with the lower one first, not {value!r}.")
    return low, high


def choice(name: str, value: object, choices: Iterable[str]) -> str:
    """`value`, which must be one of `choices`."""
    valid = list(choices)
    if value not in valid:
        raise unknown(name, value, valid)
    return str(value)


def floats(name: str, value: object) -> Array:
    """`value` as a float array, of any shape."""
    try:
        return np.asarray(value, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise FuzzyctlError(f"{name} must be numbers in rows of equal length: {error}") from None


def finite_array(name: str, value: object) -> Array:
    """`value` as a float array; a NaN or an infinity is refused with its row and column."""
    array = floats(name, value)
    if not np.isfinite(array).all():
        first = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        bad = np.atleast_1d(array)[tuple(first)]
        place = ", ".join(f"{axis} {index}" for axis, index in zip(("row", "column"), first, strict=False))
        raise FuzzyctlError(
            f"{name} has {'NaN' if np.isnan(bad) else bad} at {place} (counting from 0). "
            "Remove that value or fill it in."
        )
    return array


def assign(frozen: object, **values: object) -> None:
    """Set fields of a frozen dataclass from its `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)
