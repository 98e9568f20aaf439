"""A few readable rules from the recorded reference, output and command of any controller."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array, positive, whole
from fuzzyctl._jit import Array, one_thread
from fuzzyctl.design._family import Family
from fuzzyctl.design._rule_space import RuleSpace
from fuzzyctl.design._rules import MAX_LEVELS, SIGNALS, Frame, Partition, RuleTable
from fuzzyctl.design._samples import Samples
from fuzzyctl.design._sketch import Sketch, Sketcher
from fuzzyctl.design._starts import on_knots
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Value
from fuzzyctl.loop import FuzzyController, Law
from fuzzyctl.loop.law import FIRST_CONSTANT
from fuzzyctl.loop.open_loop import Replay
from fuzzyctl.loop.parts import Constants, Tick
from fuzzyctl.task.scales import Setting

_MIN_ROWS, _MAX_ROWS = 30, 20_000
_RESTRAINT = 1e-3  # keeps the numbers that the log does not show near their start
_PER_RULE, _FOR_AN_INTEGRAL = 0.03, 0.05  # by how much they must lower the error
_NEGLIGIBLE = 5e-3  # an error of about what rounding to three digits adds
_LEAST_FLAT_TOP = 1e-3  # of the largest value


@dataclass(frozen=True, eq=False)
class Imitation:
    """A controller fitted to a log.

    Attributes
    ----------
    command : what it commands when the log's r and y are replayed to it
    split : the rows from here on were not fitted
    fit : (fitted rows, later rows): 100 (1 - RMS error / deviation of u), in percent
    """

    controller: FuzzyController
    sketch: Sketch
    command: Array
    split: int
    fit: tuple[float, float]


class _Log(NamedTuple):
    r: Array
    y: Array
    u: Array


class _Fit(NamedTuple):
    """Refined rules before rounding, their bias, and their RMS error on the fitted rows and on the next ones."""

    table: RuleTable
    frame: Frame
    sketch: Sketch
    errors: tuple[float, float]

    @property
    def merit(self) -> float:
        """The lower the better."""
        price = _PER_RULE * self.table.partition.n_rules + (_FOR_AN_INTEGRAL if self.frame.has_integral else 0.0)
        return (float(np.sqrt(0.3 * self.errors[0] ** 2 + self.errors[1] ** 2)) + _NEGLIGIBLE) * (1 + price)


@dataclass(frozen=True)
class _RestingAtBias(Law):
    """A law that takes over no command, so that its start follows a bias that is tuned as a constant."""

    law: Law

    def constants(self) -> Constants:
        return self.law.constants()

    def equations(self, tick: Tick) -> Sequence[Value]:
        return self.law.equations(tick)


def _refined(table: RuleTable, drawn: Sketch, frame: Frame, least: float, log: _Log, n_fitted: int) -> _Fit:
    """Tune the rules and the bias on the replayed command, which also gets the integral's windup right."""
    from scipy.optimize import least_squares

    sign, spread = 1.0 if table.terms["e"].sum() + table.terms["du"].sum() >= 0 else -1.0, log.u.std()
    rules = RuleSpace(table.partition, frame, sign, least, exact=True)
    start = rules.vector(table)
    family = Family(rules.around(start), Replay.plant(log.y, frame.setting["dt"]))
    assert family.law is not None
    bias_column = FIRST_CONSTANT + list(family.law.constants()).index("BIAS")
    law = _RestingAtBias(family.law, dt=family.law.dt, limits=family.law.limits)
    fitted, whole_log = (Replay(law, log.r[:rows], log.y[:rows]) for rows in (n_fitted, None))

    def errors(changes: Array, replay: Replay) -> Array:
        """For rows of changes: to the bias, and then to the vector."""
        rows = family.parameters(start + changes[:, 1:])
        rows[:, bias_column] += spread * changes[:, 0]
        commands = replay.commands(rows)
        return (commands - log.u[: commands.shape[1]]) / spread

    def residuals(changes: Array) -> Array:
        return np.hstack([errors(changes, fitted) / np.sqrt(n_fitted), _RESTRAINT * changes])

    def slopes(change: Array) -> Array:
        both = residuals(change + 1e-6 * np.eye(change.size + 1, change.size))
        return ((both[:-1] - both[-1]) / 1e-6).T

    change = least_squares(lambda change: residuals(change[None])[0], np.zeros(1 + start.size), slopes, max_nfev=40).x
    before, after = (
        float(np.sqrt(np.mean(part**2))) for part in np.split(errors(change[None], whole_log)[0], [n_fitted])
    )
    setting: Setting = {**frame.setting, "bias": frame.setting["bias"] + spread * change[0]}
    return _Fit(
        rules.table(family.bounded(start + change[1:])), frame._replace(setting=setting), drawn, (before, after)
    )


def _fits(log: _Log, n_fitted: int, setting: Setting, most_levels: int, seed: int) -> Iterator[_Fit]:
    """On the error and on its change, for each number of rules: from least squares, and from the fit with fewer."""
    for has_integral, signal in product((False, True), ("e", "de")):
        own: Setting = {**setting, "bias": float(log.u[0])} if has_integral else setting
        samples = Samples.of(log.r[:n_fitted], log.y[:n_fitted], log.u[:n_fitted], own)
        reach = {name: float(np.abs(samples.signals[name]).max()) or 1.0 for name in (*SIGNALS, "u")}
        frame, least = Frame(own, has_integral, reach), _LEAST_FLAT_TOP * reach[signal]
        sketcher, fewer = Sketcher(samples, frame, {signal: least}.__getitem__, None, seed), list[RuleTable]()
        for levels in range(most_levels + 1):
            drawn = sketcher.on(Partition(signal, levels))[0]
            tables = [drawn.table, *(on_knots(table, drawn.table.partition, drawn.table.knots) for table in fewer)]
            best = min(
                (_refined(table, drawn, frame, least, log, n_fitted) for table in tables), key=lambda fit: fit.merit
            )
            fewer = [best.table]
            yield best


def imitate(r: ArrayLike, y: ArrayLike, u: ArrayLike, dt: float, *, max_rules: int = 9, seed: int = 0) -> Imitation:
    """Fit a few rules to a controller's log. u[k] is the command that was computed from r[k] and y[k].

    The first 55% of the rows are fitted, the next 20% choose the rules' number and signal and whether there is an
    integral, and the rest are never used. A good fit does not show that the loop is stable: check it on a plant.
    """
    log = _Log(*(finite_array(name, values).ravel() for name, values in (("r", r), ("y", y), ("u", u))))
    if not _MIN_ROWS <= len(log.r) == len(log.y) == len(log.u):
        raise FuzzyctlError(f"r, y and u must have the same number of rows, at least {_MIN_ROWS}; record for longer.")
    split = min(3 * len(log.u) // 4, _MAX_ROWS)
    n = split * 11 // 15
    for name, values in (("command", log.u[:n]), ("error, r - y,", (log.r - log.y)[:n])):
        if not np.ptp(values):
            raise FuzzyctlError(
                f"the {name} is constant in the first {n} rows, so they show nothing of the controller."
            )

    # The log shows nothing beyond its largest commands, so those are the limits.
    limits = float(log.u.min()), float(log.u.max())
    setting = Setting(dt=positive("dt", dt), limits=limits, bias=0.0, origin=float(log.y[0]))
    most_levels = min((whole("max_rules", max_rules) - 1) // 2, MAX_LEVELS)
    with one_thread():
        best = min(
            _fits(_Log(*(signal[:split] for signal in log)), n, setting, most_levels, seed), key=lambda fit: fit.merit
        )
    law, drawn = best.table.rounded().controller(best.frame), best.sketch
    command = Replay(law, log.r, log.y).commands(law.parameters()[None])[0]
    errors = (np.sqrt(np.mean(part**2)) / log.u.std() for part in np.split(command - log.u, [split]))
    fit_before, fit_after = (100 * (1 - float(error)) for error in errors)
    return Imitation(law, drawn, command, split, (fit_before, fit_after))
