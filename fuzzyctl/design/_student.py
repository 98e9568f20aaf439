"""A small Takagi-Sugeno controller as arrays: fitted to recorded samples, then opened up for a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from fuzzyctl._jit import Array
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.fuzzy import Sugeno, Variable, move_gaussians
from fuzzyctl.loop import FuzzyController, limit_rows

E, DE, U_PREV = range(3)


@dataclass(frozen=True, eq=False)
class Student:
    """Gaussian rules over `signals`, which start with e and de, each with an affine consequent.

    Attributes
    ----------
    centres, widths : (rules, signals); a width is inf where the signal is not in the premise
    coefficients : (rules, signals + 1), for the output u
    mirrored : whether each rule has a twin with its centre and offset negated, which makes the law odd
    settings : the controller's keyword arguments
    integral : (rules, 2) or None: du = k e + m de in each rule. It has no offset, so the loop rests only at e = 0.
    """

    signals: Sequence[Variable]
    command: Variable
    centres: Array
    widths: Array
    coefficients: Array
    mirrored: bool
    settings: Mapping[str, Any]
    integral: Array | None = None

    def _all_rules(
        self, centres: Array, widths: Array, coefficients: Array, integral: Array | None
    ) -> tuple[Array, ...]:
        rows = np.zeros((len(centres), 1 if integral is None else 2, coefficients.shape[1]))
        rows[:, 0] = coefficients
        if integral is not None:
            rows[:, 1, :2] = integral
        if not self.mirrored:
            return centres, widths, rows
        # Twins stand side by side, so that their offsets cancel exactly at rest.
        centres, widths, rows = (np.repeat(a, 2, axis=0) for a in (centres, widths, rows))
        centres[1::2] *= -1
        rows[1::2, 0, -1] *= -1
        return centres, widths, rows

    def arrays(self) -> tuple[Array, ...]:
        """Centres, widths and consequents of all rules, twins included."""
        return self._all_rules(self.centres, self.widths, self.coefficients, self.integral)

    def controller(self) -> FuzzyController:
        """The rules as a controller."""
        outputs = [self.command, replace(self.command, name="du")][: 1 if self.integral is None else 2]
        system = Sugeno.from_gaussians(self.signals, outputs, *self.arrays(), name="distilled")
        return FuzzyController(system, **self.settings)

    def regressors(self, x: Array) -> Array:
        """The matrix whose product with the flattened coefficients is the rules' u at each row of `x`."""
        centres, widths, signs = self._all_rules(self.centres, self.widths, np.ones_like(self.coefficients), None)
        shares = softmax(-0.5 * (((x[:, None] - centres) / widths) ** 2).sum(axis=2), axis=1)
        columns = shares[:, :, None] * signs[:, 0] * np.column_stack([x, np.ones(len(x))])[:, None]
        return (columns[:, ::2] + columns[:, 1::2] if self.mirrored else columns).reshape(len(x), -1)

    def fitted(
        self, x: Array, u: Array, weights: Array, used: Array, ridge: float, slow: Array | None = None
    ) -> "Student":
        """Weighted least squares for the coefficients marked in `used`; the rest are 0.

        `slow` holds the sum of e and the reference's distance from the origin, for a law with an integral.
        A command at a limit shows only that the law was at least that large, so such a sample counts only
        while the fit falls short of the limit.
        """
        keep = np.broadcast_to(used, self.coefficients.shape).ravel()
        columns = np.hstack([self.regressors(x)[:, keep], *([] if slow is None else [slow])]) * weights[:, None]
        norms = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
        columns, target = columns / norms, (u - self.settings["bias"]) * weights
        low, high = limit_rows(self.settings["limits"], 1)[0]
        side, counted = (u >= high) * 1.0 - (u <= low), np.ones(len(u), dtype=bool)
        for _ in range(20):
            rows = columns[counted]
            solution = np.linalg.solve(rows.T @ rows + ridge * np.eye(len(norms)), rows.T @ target[counted])
            counted, before = side * (columns @ solution - target) <= 0, counted
            if (counted == before).all():
                break
        solution, coefficients = solution / norms, np.zeros(keep.size)
        coefficients[keep] = solution[: keep.sum()]
        fitted = replace(self, coefficients=coefficients.reshape(self.coefficients.shape))
        if slow is None:
            return fitted
        integral = np.tile([solution[-2], 0.0], (len(self.centres), 1))
        return replace(fitted, integral=integral, settings={**self.settings, "kr": float(solution[-1])})

    def search_space(self, units: Array) -> SearchSpace:
        """Every centre, width and coefficient, around their present values.

        `units`, shaped like the coefficients, is a large change in each, or 0 for one that is fixed. Further
        parameters scale a whole consequent, or scale and shift one coefficient in all rules at once.
        """
        premise, free, (n_rules, n_columns) = np.isfinite(self.widths), units != 0, units.shape
        slow = 0 if self.integral is None else 2 * n_rules + 4
        cuts = np.cumsum([premise.sum(), premise.sum(), free.sum(), n_rules * (n_rules > 1), 3, 3, slow])
        reach = np.hypot(self.centres * (np.arange(n_columns - 1) <= DE), self.widths)[premise]
        common = np.median(units[:, :3], axis=0)
        template = self.controller()
        packed, wiring = template.system.packed, template.wiring()

        def unfold(theta: Array) -> tuple[Array, Array, Array, Array | None, dict[str, float]]:
            moves, zooms, changes, own, scales, shifts, rest = (
                theta[a:b] for a, b in zip([0, *cuts], cuts, strict=False)
            )
            centres, widths, coefficients = self.centres.copy(), self.widths.copy(), self.coefficients.copy()
            centres[premise] += 0.5 * reach * moves
            widths[premise] *= np.exp(zooms)
            coefficients[free] += units[free] * changes
            coefficients *= np.exp(0.5 * own[:, None]) if own.size else 1.0
            coefficients[:, :3] = coefficients[:, :3] * np.exp(0.5 * scales) + common * shifts
            if self.integral is None:
                return centres, widths, coefficients, None, {}
            rates = self.integral[:, 0] * np.exp(rest[:n_rules] + 0.5 * rest[-4])
            integral = np.column_stack([rates, self.integral[:, 1] + 0.5 * common[E] * rest[n_rules:-4]])
            lag = (template.tf + 0.5 * template.dt) * np.exp(rest[-3]) - 0.5 * template.dt
            kr, c = template.kr + common[E] * rest[-2], min(max(template.c + 0.3 * rest[-1], 0.0), 1.0)
            return centres, widths, coefficients, integral, {"tf": max(lag, 0.0), "kr": kr, "c": c}

        def build(theta: Array) -> FuzzyController:
            centres, widths, coefficients, integral, changes = unfold(theta)
            arrays: dict[str, Any] = {"centres": centres, "widths": widths, "coefficients": coefficients}
            return replace(self, **arrays, integral=integral, settings={**self.settings, **changes}).controller()

        def pack(theta: Array) -> Array:
            *arrays, changes = unfold(theta)
            rules = move_gaussians(packed, *self._all_rules(*arrays))  # type: ignore[arg-type]
            return np.concatenate([template.wiring(**changes) if changes else wiring, rules])

        return SearchSpace(np.zeros(cuts[-1]), build, pack, spread=0.3, restraint=0.01)
