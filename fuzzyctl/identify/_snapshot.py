"""A `GSETSK` in mid-stream, as plain values that can be saved."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fuzzyctl._checks import finite_array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify import evolving
from fuzzyctl.identify._gsetsk import GSETSK

Rows = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Snapshot:
    """The fields follow the description of the memory in `evolving`. Without `inputs`, nothing was learnt yet.

    `counts` is (samples seen, rules born, rules removed), and a row of `sets` is (input, slot, centre, radius,
    plasticity).
    """

    settings: dict[str, int | float | tuple[float, ...] | None]
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    named_columns: bool = False
    flat_target: bool = True
    counts: tuple[int, int, int] = (0, 0, 0)
    statistics: Rows = ()
    sets: Rows = ()
    rules: Rows = ()

    @classmethod
    def of(cls, model: GSETSK) -> Self:
        """Everything that the model needs to continue."""
        if not hasattr(model, "_memory"):
            return cls(model.get_params())
        _, stats, sets, rules = model._parts()
        used = np.argwhere(sets[..., evolving.USERS] > 0)
        tables = stats, np.hstack([used, sets[*used.T, : evolving.USERS]]), rules[: model.n_rules_]
        return cls(
            model.get_params(),
            tuple(model._names[0]),
            tuple(model._names[1]),
            hasattr(model, "feature_names_in_"),
            not model._target_shape,
            (model.n_samples_seen_, model.n_born_, model.n_removed_),
            *(tuple(map(tuple, table.tolist())) for table in tables),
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
        n = model.n_features_in_ = len(self.inputs)
        model._begin((list(self.inputs), list(self.outputs)), () if self.flat_target else (len(self.outputs),))
        if self.named_columns:
            model.feature_names_in_ = np.array(self.inputs, dtype=object)
        head, stats, sets, rules = model._parts()
        given = [finite_array(name, getattr(self, name)) for name in ("statistics", "sets", "rules")]
        slots, chosen = given[1][:, :2], given[2][:, 1 : 1 + n]
        if (given[0].shape, given[1].shape[1], given[2].shape[1]) != (stats.shape, 5, rules.shape[1]):
            raise ValueError("a table has the wrong shape")
        if any(((a < 0) | (a % 1 != 0) | (a > len(rules) + n)).any() for a in (slots, chosen)) or min(self.counts) < 0:
            raise ValueError("an index or count is out of range")
        head[:] = self.counts[0], len(given[2]), *self.counts[1:]
        stats[:], rules[: len(given[2])] = given[0], given[2]
        sets[*slots.astype(int).T, : evolving.USERS] = given[1][:, 2:]
        np.add.at(sets[..., evolving.USERS], (np.arange(n), chosen.astype(int)), 1)
        if (sets[sets[..., evolving.USERS] > 0, evolving.REACH] < 1).any() or (stats[:, evolving.VARIANCE] < 0).any():
            raise ValueError("a rule uses a set that is missing, or a variance is negative")
