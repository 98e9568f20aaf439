"""Keep the columns of later data in the order that they had when a model was fitted."""

from collections.abc import Hashable, Sequence

from numpy.typing import ArrayLike

from fuzzyctl.fuzzy.variables import by_name


def usual_names(stem: str, count: int) -> list[str]:
    """The names of signals that came without any: y, or y1, y2, ..."""
    return [stem] if count == 1 else [f"{stem}{i + 1}" for i in range(count)]


def labels_of(values: ArrayLike) -> list[Hashable]:
    """The labels of a DataFrame's columns; none for an array, or for pandas' default ones."""
    labels = list(getattr(values, "columns", ()))
    return [] if labels == list(range(len(labels))) else labels


def as_fitted(what: str, values: ArrayLike, labels: Sequence[Hashable]) -> ArrayLike:
    """A DataFrame's columns in the order of `labels`. A Series is one signal here, and is left as it is."""
    return by_name(what, values, labels) if labels and hasattr(values, "columns") else values


def as_named(what: str, values: ArrayLike, names: Sequence[str], stem: str) -> ArrayLike:
    """As `as_fitted`, for a model that knows only its names. Usual names bind only data that have them too."""
    if list(names) == usual_names(stem, len(names)) and not set(names) & set(labels_of(values)):
        return values
    return as_fitted(what, values, names)
