"""A `GSETSK` in mid-stream, as plain values that can be saved."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify import _contest, evolving
from fuzzyctl.identify._gsetsk import GSETSK

Rows = tuple[tuple[float, ...], ...]
Counts = tuple[int, int, int]
Tables = tuple[Counts, Rows, Rows, Rows]


def _as_rows(table: Array) -> Rows:
    return tuple(map(tuple, table.tolist()))


def _tables(head: Array, stats: Array, sets: Array, rules: Array) -> Tables:
    """One candidate's counts, statistics, sets and rules."""
    counts = int(head[evolving.SEEN]), int(head[evolving.BORN]), int(head[evolving.REMOVED])
    used = np.argwhere(sets[..., evolving.USERS] > 0)
    used_sets = np.hstack([used, sets[*used.T, : evolving.USERS]])
    return counts, _as_rows(stats), _as_rows(used_sets), _as_rows(rules[: int(head[evolving.LIVE])])


def _fill(saved: Tables, head: Array, stats: Array, sets: Array, rules: Array) -> None:
    """Put one candidate's tables into its empty memory."""
    (counts, *tables) = saved
    n = len(sets)
    given = [finite_array(name, table) for name, table in zip(("statistics", "sets", "rules"), tables, strict=True)]
    slots = given[1][:, :2]
    chosen = given[2][:, 1 : 1 + n]
    if (given[0].shape, given[1].shape[1], given[2].shape[1]) != (stats.shape, 5, rules.shape[1]):
        raise ValueError("a table has the wrong shape")
    if any(((a < 0) | (a % 1 != 0) | (a > len(rules) + n)).any() for a in (slots, chosen)) or min(counts) < 0:
        raise ValueError("an index or count is out of range")
    head[:] = counts[0], len(given[2]), *counts[1:]
    stats[:] = given[0]
    rules[: len(given[2])] = given[2]
    sets[*slots.astype(int).T, : evolving.USERS] = given[1][:, 2:]
    np.add.at(sets[..., evolving.USERS], (np.arange(n), chosen.astype(int)), 1)
    if (sets[sets[..., evolving.USERS] > 0, evolving.REACH] < 1).any() or (stats[:, evolving.VARIANCE] < 0).any():
        raise ValueError("a rule uses a set that is missing, or a variance is negative")


@dataclass(frozen=True)
class SavedLearner:
    """The fields follow the description of the memory in `evolving`. Without `inputs`, nothing was learnt yet.

    `counts` is (samples seen, rules born, rules removed), and a row of `sets` is (input, slot, centre, radius,
    plasticity). Those are the first candidate's. `rivals` has the same four tables for each other candidate, and
    `scores` is as in `_contest`.
    """

    settings: dict[str, int | float | tuple[float, ...] | None]
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    named_columns: bool = False
    flat_target: bool = True
    counts: Counts = (0, 0, 0)
    statistics: Rows = ()
    sets: Rows = ()
    rules: Rows = ()
    rivals: tuple[Tables, ...] = ()
    scores: Rows = ()

    @classmethod
    def of(cls, model: GSETSK) -> Self:
        """Everything that the model needs to continue."""
        if not hasattr(model, "_memory"):
            return cls(model.get_params())
        first, *rivals = (_tables(*model._parts(c)) for c in range(len(model._scores)))
        return cls(
            model.get_params(),
            tuple(model._names[0]),
            tuple(model._names[1]),
            hasattr(model, "feature_names_in_"),
            not model._target_shape,
            *first,
            tuple(rivals),
            _as_rows(model._scores) if rivals else (),
        )

    def restore(self) -> GSETSK:
        """The model. Every index is checked, since compiled code will trust it."""
        try:
            model = GSETSK().set_params(**self.settings)
            if self.inputs:
                self._fill(model)
        except (ValueError, IndexError, TypeError, OverflowError) as error:
            raise FuzzyctlError(f"the saved learner is damaged ({error}); restore it or save it again.") from None
        return model

    def _fill(self, model: GSETSK) -> None:
        model.n_features_in_ = len(self.inputs)
        model._begin((list(self.inputs), list(self.outputs)), () if self.flat_target else (len(self.outputs),))
        if self.named_columns:
            model.feature_names_in_ = np.array(self.inputs, dtype=object)
        _fill((self.counts, self.statistics, self.sets, self.rules), *model._parts(0))
        if not self.rivals or model.forgetting is not None:  # There is no contest, or it is yet to start.
            return
        scores = finite_array("scores", self.scores)
        if scores.shape != model._scores.shape or len(self.rivals) != len(scores) - 1:
            raise ValueError("a candidate or its score is missing")
        if scores.min() < 0 or scores[:, _contest.LEADS].sum() not in (0, 1) or (scores[:, _contest.LEADS] % 1).any():
            raise ValueError("a score is out of range")
        model._scores[:] = scores
        for c, rival in enumerate(self.rivals, 1):
            _fill(rival, *model._parts(c))
