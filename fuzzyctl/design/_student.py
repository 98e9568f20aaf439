"""A small Takagi-Sugeno controller as arrays: fitted to traces, then opened up for closed-loop search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from fuzzyctl._jit import Array
from fuzzyctl.design._tune import SearchSpace
from fuzzyctl.fuzzy import Sugeno, Variable, move_gaussians
from fuzzyctl.loop import FuzzyController, Limits, limit_rows


@dataclass(frozen=True, eq=False)
class Student:
    """Gaussian rules over `signals`, with an affine consequent each.

    Attributes
    ----------
    centres, widths : (rules, signals); a width is inf where the signal appears only in the consequent
    coefficients : (rules, signals + 1)
    mirrored : whether each rule has a twin with its centre and offset negated, which makes the law odd
    """

    signals: Sequence[Variable]
    command: Variable
    centres: Array
    widths: Array
    coefficients: Array
    mirrored: bool
    dt: float
    limits: Limits

    def _all_rules(self, centres: Array, widths: Array, coefficients: Array) -> tuple[Array, Array, Array]:
        if not self.mirrored:
            return centres, widths, coefficients
        # Twins stand side by side, so that their offsets cancel exactly at rest.
        centres, widths, coefficients = (np.repeat(a, 2, axis=0) for a in (centres, widths, coefficients))
        centres[1::2] *= -1
        coefficients[1::2, -1] *= -1
        return centres, widths, coefficients

    def controller(self) -> FuzzyController:
        """The rules as a controller."""
        rules = self._all_rules(self.centres, self.widths, self.coefficients)
        system = Sugeno.from_gaussians(self.signals, [self.command], *rules, name="distilled")
        return FuzzyController(system, dt=self.dt, limits=self.limits)

    def regressors(self, x: Array) -> Array:
        """The matrix whose product with the flattened coefficients is the command at each row of `x`."""
        centres, widths, signs = self._all_rules(self.centres, self.widths, np.ones_like(self.coefficients))
        shares = softmax(-0.5 * (((x[:, None] - centres) / widths) ** 2).sum(axis=2), axis=1)
        columns = shares[:, :, None] * signs * np.column_stack([x, np.ones(len(x))])[:, None]
        return (columns[:, ::2] + columns[:, 1::2] if self.mirrored else columns).reshape(len(x), -1)

    def fitted(self, x: Array, u: Array, weights: Array, used: Array, ridge: float) -> "Student":
        """Weighted least squares for the coefficients marked in `used`; the rest are 0.

        A command at a limit shows only that the law was at least that large, so such a sample counts only
        while the fit falls short of the limit.
        """
        keep = np.broadcast_to(used, self.coefficients.shape).ravel()
        columns = self.regressors(x)[:, keep] * weights[:, None]
        norms = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
        columns, target = columns / norms, u * weights
        low, high = limit_rows(self.limits, 1)[0]
        side, counted = (u >= high) * 1.0 - (u <= low), np.ones(len(u), dtype=bool)
        for _ in range(20):
            rows = columns[counted]
            solution = np.linalg.solve(rows.T @ rows + ridge * np.eye(len(norms)), rows.T @ target[counted])
            counted, before = side * (columns @ solution - target) <= 0, counted
            if (counted == before).all():
                break
        coefficients = np.zeros(keep.size)
        coefficients[keep] = solution / norms
        return replace(self, coefficients=coefficients.reshape(self.coefficients.shape))

    def search_space(self, units: Array) -> SearchSpace:
        """Every centre, width and coefficient, around their present values.

        `units`, shaped like the coefficients, is a large change in each. Further parameters scale a whole
        consequent, or scale and shift one coefficient in all rules at once.
        """
        premise = np.isfinite(self.widths)
        n_rules, n_columns = self.coefficients.shape
        cuts = np.cumsum([premise.sum(), premise.sum(), units.size, n_rules, n_columns, n_columns - 1])
        reach = np.hypot(self.centres, self.widths)[premise]
        common = np.append(np.median(units[:, :-1], axis=0), 0.0)
        template = self.controller()
        wiring, packed = template.wiring(), template.system.packed

        def unfold(theta: Array) -> tuple[Array, Array, Array]:
            centres, widths = self.centres.copy(), self.widths.copy()
            zoom = np.exp(theta[cuts[0] : cuts[1]])
            centres[premise] += 0.5 * reach * theta[: cuts[0]]
            widths[premise] *= zoom
            coefficients = self.coefficients + units * theta[cuts[1] : cuts[2]].reshape(units.shape)
            coefficients *= np.exp(0.5 * (theta[cuts[2] : cuts[3], None] + theta[cuts[3] : cuts[4]]))
            coefficients[:, :-1] += common[:-1] * theta[cuts[4] :]
            return centres, widths, coefficients

        def build(theta: Array) -> FuzzyController:
            centres, widths, coefficients = unfold(theta)
            return replace(self, centres=centres, widths=widths, coefficients=coefficients).controller()

        def pack(theta: Array) -> Array:
            return np.concatenate([wiring, move_gaussians(packed, *self._all_rules(*unfold(theta)))])

        return SearchSpace(np.zeros(cuts[-1]), build, pack, spread=0.3, restraint=0.01)
