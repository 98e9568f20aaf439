"""Match the labels of a DataFrame or Series to the names of variables."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from fuzzyctl.errors import FuzzyctlError

_LISTED = 12  # labels in a message


def _listed(labels: Sequence[Hashable]) -> str:
    return ", ".join(map(repr, labels[:_LISTED])) + (", ..." if len(labels) > _LISTED else "")


def by_name(what: str, values: ArrayLike, names: Sequence[Hashable]) -> ArrayLike:
    """The columns of a DataFrame, or the entries of a Series, that have `names`, in that order.

    Further ones are left out. Anything without labels, or with pandas' default ones (0, 1, ...), is returned as it is.
    """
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
