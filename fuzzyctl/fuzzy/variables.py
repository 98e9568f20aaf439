"""Linguistic variables, and the labels of a DataFrame, Series or dict matched to their names."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, finite_array, floats, interval
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy.sets import Consequent, FuzzySet, trimf

MAX_VARIABLES = 1_000  #: inputs of a system, and outputs


class Terms(Mapping[str, Any]):
    """A mapping from names to sets or settings that cannot be changed, and unlike a mapping proxy can be pickled."""

    def __init__(self, terms: Mapping[str, Any]) -> None:
        self._terms = dict(terms)

    def __getitem__(self, name: str) -> Any:
        return self._terms[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)

    def __hash__(self) -> int:
        return hash(frozenset(self._terms.items()))

    def __repr__(self) -> str:
        return repr(self._terms)


@dataclass(frozen=True)
class Variable:
    """An input or output: a name, a range (low, high) and named terms.

    The terms are fuzzy sets, except on a Takagi-Sugeno output, where they are `constant` or `linear`.
    """

    name: str
    range: tuple[float, float]
    terms: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.terms, Mapping):
            raise FuzzyctlError(f"the terms of {self.name!r} must be a dict, like {{'low': trimf(0, 0, 5)}}.")
        for name in (self.name, *self.terms):
            if not isinstance(name, str) or not name:
                raise FuzzyctlError(f"variables and terms need a name in text, not {name!r}.")
        for name, term in self.terms.items():
            if not isinstance(term, FuzzySet | Consequent):
                raise FuzzyctlError(
                    f"term {name!r} of {self.name!r} is {term!r}. "
                    "Give a set such as trimf(0, 1, 2), or a consequent such as constant(1)."
                )
        assign(self, range=interval(f"the range of {self.name!r}", self.range), terms=Terms(self.terms))

    @classmethod
    def triangles(
        cls, name: str, range: tuple[float, float], labels: Sequence[str], *, peaks: ArrayLike | None = None
    ) -> Self:
        """A variable whose triangles each reach to their neighbours' peaks, so that degrees sum to 1.

        The peaks are evenly spaced over the range unless given.
        """
        low, high = interval(f"the range of {name!r}", range)
        at = np.linspace(low, high, len(labels)) if peaks is None else finite_array("peaks", peaks)
        if len(set(labels)) < max(len(labels), 2) or at.shape != (len(labels),) or (np.diff(at) <= 0).any():
            raise FuzzyctlError(f"{name!r} needs two or more distinct labels, and rising peaks, one for each.")
        feet = [2 * at[0] - at[1], *at, 2 * at[-1] - at[-2]]
        return cls(name, (low, high), {label: trimf(*feet[i : i + 3]) for i, label in enumerate(labels)})

    @property
    def sets(self) -> dict[str, FuzzySet]:
        """The terms that are fuzzy sets."""
        return {name: term for name, term in self.terms.items() if isinstance(term, FuzzySet)}

    def with_term(self, name: str, term: FuzzySet | Consequent) -> Self:
        """A copy with one term replaced or added."""
        return replace(self, terms={**self.terms, name: term})

    def knots(self) -> Array:
        """The ends of the range, and the knots of the sets between them."""
        points = np.concatenate([self.range, *(term.knots for term in self.terms.values())])
        return np.unique(np.clip(points, *self.range))


Named = ArrayLike | Mapping[str, ArrayLike]

_LISTED = 12  # labels in a message


def _listed(labels: Sequence[Hashable]) -> str:
    return ", ".join(map(repr, labels[:_LISTED])) + (", ..." if len(labels) > _LISTED else "")


def _stacked(what: str, values: Mapping[str, ArrayLike], names: Sequence[Hashable]) -> Array:
    """Numbers as one point, or columns as rows. A number among columns holds in every row."""
    if missing := [name for name in names if name not in values]:
        raise FuzzyctlError(f"{what} is matched by name and lacks {_listed(missing)}; it has {_listed(list(values))}.")
    columns = [floats(repr(name), values[str(name)]) for name in names]
    if max(column.ndim for column in columns) > 1 or len({column.size for column in columns if column.ndim}) > 1:
        shapes = ", ".join(f"{name!r} has shape {column.shape}" for name, column in zip(names, columns, strict=True))
        raise FuzzyctlError(f"{what} takes numbers, or columns of one length, but {shapes}.")
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def by_name(what: str, values: Named, names: Sequence[Hashable]) -> ArrayLike:
    """The columns of a DataFrame, or the entries of a Series or dict, that have `names`, in that order.

    Further ones are left out. Anything without labels, or with pandas' default ones (0, 1, ...), is returned as it is.
    """
    if isinstance(values, Mapping):
        return _stacked(what, values, names)
    table: Any = values  # Known by its attributes, so that pandas need not be imported.
    if hasattr(table, "columns"):
        labels = list(table.columns)
    elif hasattr(table, "loc") and hasattr(table, "index"):
        labels, table = list(table.index), table.loc
    else:
        return values
    counts = Counter(labels)
    if missing := [name for name in names if name not in counts]:
        if labels == list(range(len(labels))):
            return values
        raise FuzzyctlError(
            f"{what} is matched by name and lacks {_listed(missing)}; it has {_listed(labels)}. "
            f"Rename them, or pass .to_numpy() in the order {_listed(names)}."
        )
    if repeated := [name for name in names if counts[name] > 1]:
        raise FuzzyctlError(f"{what} has {_listed(repeated)} more than once; keep one of each.")
    return table[list(names)]
