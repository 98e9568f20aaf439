"""Bringing a saved file of an earlier format version up to today's, on the plain document.

A file holds each object as a table: its class under "type", and its fields. No class knows of an earlier version.
To rename, merge or reshape a class that a release has saved, add one line to the last step of `STEPS`.
"""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from fuzzyctl.errors import FuzzyctlError

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"
SavedObject: TypeAlias = dict[str, Json]
Change: TypeAlias = Callable[[SavedObject], SavedObject]

MAX_DEPTH = 32


def renamed(to: str, /, **new_keys: str) -> Change:
    """The change that gives an object the type `to`, and each key named here its new name."""
    return lambda saved: {new_keys.get(key, key): value for key, value in saved.items()} | {"type": to}


# For each version, what makes its objects those of the next: a change for each type that needs one, such as
# `"Old": renamed("New", old_key="new_key")`. A key that was only added needs none, since it takes its default.
STEPS: dict[int, dict[str, Change]] = {
    1: {},
    2: {},
}
VERSION = max(STEPS) + 1


def too_deep() -> FuzzyctlError:
    """The refusal of a file that would exhaust the stack."""
    return FuzzyctlError(f"it is nested more than {MAX_DEPTH} deep.")


def _changed(value: Json, changes: Mapping[str, Change], depth: int = 0) -> Json:
    """A copy of `value` with the changes made, to the innermost objects first."""
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, list):
        return [_changed(item, changes, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    saved = {key: _changed(item, changes, depth + 1) for key, item in value.items()}
    name = saved.get("type")
    if not isinstance(name, str) or name not in changes:
        return saved
    try:
        return changes[name](saved)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise FuzzyctlError(f"its {name} is damaged ({error!r}); restore the file or save it again.") from None


def upgrade(document: Json) -> SavedObject:
    """The document of a saved file, of any format version, as today's version would hold the same model."""
    if not isinstance(document, dict) or document.get("format") != "fuzzyctl":
        raise FuzzyctlError('this is not a saved fuzzyctl model: it lacks "format": "fuzzyctl".')
    version = document.get("version")
    model = document.get("model")
    if isinstance(version, int) and version > VERSION:
        raise FuzzyctlError(
            f"it has format version {version}, newer than this fuzzyctl reads ({VERSION}). Upgrade fuzzyctl."
        )
    if not isinstance(version, int) or version < min(STEPS) or not isinstance(model, dict) or "type" not in model:
        raise FuzzyctlError(f'it needs "version": {VERSION} and a "model" with a "type"; restore it or save it again.')
    for step in range(version, VERSION):
        model = _changed(model, STEPS[step])
    return document | {"version": VERSION, "model": model}
