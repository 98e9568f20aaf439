"""Tune rules until they give a recorded command. They run along the recording, which gets their windup right too."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._jit import Array
from fuzzyctl.design._family import Family
from fuzzyctl.design._rule_space import RuleSpace
from fuzzyctl.design.initial_rules import InitialRules
from fuzzyctl.design.rule_base import RuleBase, Wiring
from fuzzyctl.formula import Value
from fuzzyctl.loop import Law
from fuzzyctl.loop.law import FIRST_CONSTANT
from fuzzyctl.loop.open_loop import Replay
from fuzzyctl.loop.parts import Constants, Tick
from fuzzyctl.task.scales import Setting

_RESTRAINT = 1e-3  # keeps the numbers that the recording does not show near their start
_PER_RULE = 0.03  # by how much a rule must lower the error,
_FOR_AN_INTEGRAL = 0.05  # and an integral
_DIFFERENCE = 1e-6  # the step of the Jacobian's forward differences
_NEGLIGIBLE = 5e-3  # an error of about what rounding to three digits adds
_MOST_STEPS = 40


class Fit(NamedTuple):
    """Refined rules before rounding, wired with their bias; and their RMS error on the fitted rows and the others."""

    rules: RuleBase
    wiring: Wiring
    initial: InitialRules
    errors: tuple[float, float]

    @property
    def merit(self) -> float:
        """The lower the better."""
        price = _PER_RULE * self.rules.tree.n_rules + (_FOR_AN_INTEGRAL if self.wiring.summed else 0.0)
        return (float(np.sqrt(0.3 * self.errors[0] ** 2 + self.errors[1] ** 2)) + _NEGLIGIBLE) * (1 + price)


@dataclass(frozen=True)
class _RestingAtBias(Law):
    """A law that takes over no command, so that its start follows a bias that is tuned as a constant."""

    law: Law

    def constants(self) -> Constants:
        return self.law.constants()

    def equations(self, tick: Tick) -> Sequence[Value]:
        return self.law.equations(tick)


@dataclass(frozen=True, eq=False)
class Imitator:
    """Some recorded runs, as (runs, samples, channels).

    Attributes
    ----------
    measured : the measured disturbances by name, as (runs, samples)
    weights, is_fitted : (runs, samples): of each error, and whether it is fitted. The others choose among the fits.
    tunes_bias : whether the command at rest is not known. That is for SISO loops.
    """

    r: Array
    y: Array
    u: Array
    measured: dict[str, Array] | None
    weights: Array
    is_fitted: NDArray[np.bool_]
    tunes_bias: bool = False

    def _replay(self, law: Law, part: tuple[slice, slice]) -> Replay:
        measured = (
            np.dstack([self.measured[name][part] for name in law.measured]) if self.measured and law.measured else None
        )
        return Replay(law, self.r[part], self.y[part], measured)

    def refined(self, space: RuleSpace, rules: RuleBase, initial: InitialRules) -> Fit:
        """From some rules of a space, by nonlinear least squares."""
        from scipy.optimize import least_squares

        space = copy(space)
        space.is_rounded = False
        start = space.vector(rules)
        spread = self.u.std(axis=(0, 1)) + np.finfo(float).tiny
        family = Family(space.around(start), Replay.plant(rules.controller(space.wiring)))
        assert family.law is not None
        law = family.law
        if self.tunes_bias:
            law = _RestingAtBias(law, dt=law.dt, limits=law.limits)
        runs, samples = (slice(int(places.max()) + 1) for places in np.nonzero(self.is_fitted))
        fitted = self._replay(law, (runs, samples))
        counted = (self.is_fitted & (self.weights > 0))[runs, samples]

        def errors(changes: Array, replay: Replay) -> Array:
            """For rows of changes: to the bias, and then to the vector."""
            rows = family.parameters(start + changes[:, 1:])
            if self.tunes_bias:
                rows[:, FIRST_CONSTANT + list(law.constants()).index("BIAS")] += spread * changes[:, 0]
            commands = replay.commands(rows)
            part = slice(commands.shape[1]), slice(commands.shape[2])
            return (commands - self.u[part]) * self.weights[part][..., None] / spread

        def residuals(changes: Array) -> Array:
            found = errors(changes, fitted)[:, counted].reshape(len(changes), -1)
            return np.hstack([found / np.sqrt(found.shape[1]), _RESTRAINT * changes])

        def jacobian(change: Array) -> Array:
            both = residuals(change + _DIFFERENCE * np.eye(change.size + 1, change.size))
            return ((both[:-1] - both[-1]) / _DIFFERENCE).T

        unchanged = np.zeros(1 + start.size)
        change = least_squares(lambda own: residuals(own[None])[0], unchanged, jacobian, max_nfev=_MOST_STEPS).x
        left = errors(change[None], self._replay(law, (slice(None), slice(None))))[0]
        before, after = (float(np.sqrt(np.mean(left[own] ** 2))) for own in (self.is_fitted, ~self.is_fitted))
        wiring = space.wiring
        if self.tunes_bias:
            bias = wiring.setting["bias"] + spread.item() * change[0]
            wiring = replace(wiring, setting=cast(Setting, {**wiring.setting, "bias": bias}))
        return Fit(space.rules(family.bounded(start + change[1:])), wiring, initial, (before, after))
