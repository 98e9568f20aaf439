"""A few readable rules from the recorded reference, output and command of any controller."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array, positive, whole
from fuzzyctl._jit import Array, one_thread
from fuzzyctl._notices import announced
from fuzzyctl.design._pid_space import PIDSpace
from fuzzyctl.design._replayed_fit import Fit, Imitator
from fuzzyctl.design.initial_rules import InitialRules, RuleFitter
from fuzzyctl.design.partition import MAX_LEVELS, Partition
from fuzzyctl.design.rule_base import READ, RuleBase, Wiring
from fuzzyctl.design.samples import Samples
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import FuzzyController
from fuzzyctl.loop.channels import Channels
from fuzzyctl.loop.open_loop import Replay
from fuzzyctl.task.scales import Setting

_MIN_ROWS = 30
_MAX_ROWS = 20_000
_LEAST_FLAT_TOP = 1e-3  # of the largest value


@dataclass(frozen=True, eq=False)
class Imitation:
    """A controller fitted to a log.

    Attributes
    ----------
    initial_rules : the log's clustered samples, and the rules from which the fit started
    command : what it commands when the log's r and y are replayed to it
    split : the rows from here on were not fitted
    fit : (fitted rows, later rows): 100 (1 - RMS error / deviation of u), in percent
    """

    controller: FuzzyController
    initial_rules: InitialRules
    command: Array
    split: int
    fit: tuple[float, float]


class _Log(NamedTuple):
    r: Array
    y: Array
    u: Array
    weights: Array  # of the errors: 0 where a row was filled in


def _fits(log: _Log, n_fitted: int, setting: Setting, most_levels: int, seed: int) -> Iterator[Fit]:
    """On the error and on its change, for each number of rules: from least squares, and from the fit with fewer."""
    channels = Channels.of(1, 1)
    is_fitted = np.arange(len(log.u)) < n_fitted
    r, y, u = (signal[None, :, None] for signal in (log.r, log.y, log.u))
    imitator = Imitator(r, y, u, None, log.weights[None], is_fitted[None], tunes_bias=True)
    for has_integral, signal in product((False, True), ("e", "de")):
        own: Setting = {**setting, "bias": float(log.u[0])} if has_integral else setting
        fitted_rows = (values[:n_fitted] for values in (log.r, log.y, log.u))
        samples = Samples.of(channels, *fitted_rows, bias=own["bias"], origin=own["origin"], limits=own["limits"])
        seen = {**{kind: samples.signals[kind] for kind in READ}, "u": samples.u}
        reach = {kind: float(np.abs(values).max()) or 1.0 for kind, values in seen.items()}
        wiring = Wiring(channels, own, [0] if has_integral else [], reach)
        flat_top = _LEAST_FLAT_TOP * reach[signal]
        fitter = RuleFitter(samples, has_integral=has_integral, seed=seed)
        fewer: list[RuleBase] = []
        for levels in range(most_levels + 1):
            initial = fitter.on(Partition(signal, levels), flat_top)[0]
            starts = [
                initial.rules,
                *(own.on_knots(initial.rules.partition, initial.rules.root_knots) for own in fewer),
            ]
            signs = (1.0 if rules.gains.e.sum() + rules.gains.du.sum() >= 0 else -1.0 for rules in starts)
            spaces = (PIDSpace(initial.rules.partition, wiring, flat_top, sign) for sign in signs)
            fits = (imitator.refined(space, rules, initial) for space, rules in zip(spaces, starts, strict=True))
            best = min(fits, key=lambda fit: fit.merit)
            fewer = [best.rules]
            yield best


@announced("imitating a controller")
def imitate(
    r: ArrayLike,
    y: ArrayLike,
    u: ArrayLike,
    dt: float,
    *,
    max_rules: int = 9,
    seed: int = 0,
    missing: ArrayLike = False,
) -> Imitation:
    """Fit a few rules to a controller's log. u[k] is the command that was computed from r[k] and y[k].

    The first 55% of the rows are fitted, the next 20% choose the rules' number and signal and whether there is an
    integral, and the rest are never used. A good fit does not show that the loop is stable: check it on a plant.

    Parameters
    ----------
    r, y, u : the reference, the measured output and the command at each sample, in the plant's units
    dt : the sample time, in seconds
    max_rules : the most rules that the result may have
    seed : of the samples that are clustered
    missing : true at each sample where r, y or u was filled in. It counts in no error, nor does the next sample.

    Returns
    -------
    Imitation
        The rules as its `controller`, and their `fit` in percent.

    Examples
    --------
    >>> r, y = np.random.default_rng(0).normal(size=(2, 200))
    >>> result = imitate(r, y, 2 * (r - y), dt=0.1, max_rules=1)
    >>> result.fit[1] > 95
    True
    """
    r, y, u = (finite_array(name, values).ravel() for name, values in (("r", r), ("y", y), ("u", u)))
    if not _MIN_ROWS <= len(r) == len(y) == len(u):
        raise FuzzyctlError(f"r, y and u must have the same number of rows, at least {_MIN_ROWS}; record for longer.")
    if np.size(missing) not in (1, len(u)):
        raise FuzzyctlError(f"missing needs one truth value for each of the {len(u)} rows.")
    is_filled = np.broadcast_to(np.ravel(missing).astype(bool), len(u))
    counts = ~(is_filled | np.append(False, is_filled[:-1]))  # The next sample's derivative reads it too.
    split = min(3 * len(u) // 4, _MAX_ROWS)
    n = split * 11 // 15
    parts = np.split(counts, [n, split])
    if not all(part.any() for part in parts):
        raise FuzzyctlError("too many rows are missing to fit and test rules; record again.")
    log = _Log(r, y, u, np.concatenate([part / np.sqrt(part.mean()) for part in parts]))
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
    law = best.rules.controller(best.wiring)
    assert isinstance(law, FuzzyController)
    command = Replay(law, log.r[None, :, None], log.y[None, :, None]).commands(law.parameters()[None]).ravel()
    errors = (np.sqrt(np.mean(part**2)) / log.u.std() for part in np.split((command - log.u) * log.weights, [split]))
    fit_before, fit_after = (100 * (1 - float(error)) for error in errors)
    return Imitation(law, best.initial, command, split, (fit_before, fit_after))
