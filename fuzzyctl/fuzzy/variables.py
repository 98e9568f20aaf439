"""Linguistic variables, and the labels of a DataFrame, Series or dict matched to their names."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, finite_array, floats, interval
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy.sets import Consequent, FuzzySet, trimf

T = TypeVar("T")

MAX_VARIABLES = 1_000  #: inputs of a system, and outputs


class Terms(Mapping[str, T]):
    """A mapping from names to sets or settings that cannot be changed, and unlike a mapping proxy can be pickled."""

    def __init__(self, terms: Mapping[str, T]) -> None:
        self._terms = dict(terms)

    def __getitem__(self, name: str) -> T:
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
    """A linguistic variable: an input or an output of a fuzzy system.

    Parameters
    ----------
    name : as rules refer to it
    range : (low, high), its universe of discourse, in its own units
    terms : by name, membership functions; or on a Takagi-Sugeno output, consequents made by `constant` or `linear`

    Examples
    --------
    >>> Variable("level", (0, 2), {"low": trimf(0, 0, 2), "high": trimf(0, 2, 2)}).sets["low"](0.5)
    0.75
    """

    name: str
    range: tuple[float, float]
    terms: Mapping[str, FuzzySet | Consequent] = field(default_factory=dict)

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
        """A variable with a strong partition: triangles that reach to their neighbours' peaks, and sum to 1.

        Parameters
        ----------
        name, range : as for any variable
        labels : the names of two or more sets, from the lowest
        peaks : where each is 1, in the variable's units. By default they are evenly spaced over the range.

        Returns
        -------
        Variable

        Examples
        --------
        >>> Variable.triangles("e", (-1, 1), ["N", "Z", "P"]).sets["Z"]
        trimf(-1.0, 0.0, 1.0)
        """
        low, high = interval(f"the range of {name!r}", range)
        at = np.linspace(low, high, len(labels)) if peaks is None else finite_array("peaks", peaks)
        if len(set(labels)) < max(len(labels), 2) or at.shape != (len(labels),) or (np.diff(at) <= 0).any():
            raise FuzzyctlError(f"{name!r} needs two or more distinct labels, and rising peaks, one for each.")
        feet = [2 * at[0] - at[1], *at, 2 * at[-1] - at[-2]]
        return cls(name, (low, high), {label: trimf(*feet[i : i + 3]) for i, label in enumerate(labels)})

    @cached_property
    def sets(self) -> Mapping[str, FuzzySet]:
        """The terms that are membership functions."""
        return Terms({name: term for name, term in self.terms.items() if isinstance(term, FuzzySet)})

    @cached_property
    def consequents(self) -> Mapping[str, Consequent]:
        """The terms that are Takagi-Sugeno consequents."""
        return Terms({name: term for name, term in self.terms.items() if isinstance(term, Consequent)})

    def with_term(self, name: str, term: FuzzySet | Consequent) -> Self:
        """A copy with one term replaced or added."""
        return replace(self, terms={**self.terms, name: term})

    def knots(self) -> Array:
        """The ends of the range, and the knots of the sets between them."""
        points = np.concatenate([self.range, *(term.knots for term in self.sets.values())])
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
    if hasattr(values, "columns"):  # A table is known by its attributes, so that pandas need not be imported.
        labels = list(values.columns)
        table = values
    elif hasattr(values, "loc") and hasattr(values, "index"):
        labels = list(values.index)  # type: ignore[arg-type]
        table = values.loc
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
    return table[list(names)]  # type: ignore[index]
