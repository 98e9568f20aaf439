"""A small rule base from the recorded reference, output and command of any controller."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fuzzyctl._checks import finite_array, positive, whole
from fuzzyctl._jit import Array
from fuzzyctl.design._sketch import Sketch, samples_of, sketch
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import FuzzyController, Limits, Replay

_MIN_ROWS, _MAX_ROWS = 30, 20_000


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


def _limits(u: Array) -> Limits:
    """The log shows nothing beyond its largest commands, so those are the limits."""
    return float(u.min()), float(u.max())


def _refined(drawn: Sketch, r: Array, y: Array, u: Array) -> FuzzyController:
    """Tune all of the rules on the replayed command, which also gets the integral's windup right."""
    from scipy.optimize import least_squares

    space = drawn.student.search_space(drawn.units)
    template, spread, pack = space.build(space.starts), u.std(), space.pack
    assert isinstance(template, FuzzyController) and pack is not None
    replay, at = (
        Replay(template, r, y),
        int(np.argmax(template.wiring(bias=template.bias + spread) != template.wiring())),
    )

    # Away from the limits, de in the integral does the same as e in the command; the plainer form is preferred.
    restraint = np.full(1 + space.starts.size, 1e-3)
    restraint[restraint.size - 4 - len(drawn.units) : -4] = 1e-3 if drawn.student.integral is None else 2e-2

    def residuals(thetas: Array) -> Array:
        rows = np.array([pack(np.clip(theta[1:], -20, 20)) for theta in thetas])
        rows[:, at] += spread * thetas[:, 0]
        return np.hstack([(replay.commands(rows) - u) / (spread * np.sqrt(u.size)), restraint * thetas])

    def slopes(theta: Array) -> Array:
        both = residuals(theta + 1e-6 * np.eye(theta.size + 1, theta.size))
        return ((both[:-1] - both[-1]) / 1e-6).T

    theta = least_squares(
        lambda theta: residuals(theta[None])[0], np.zeros(1 + space.starts.size), slopes, max_nfev=40
    ).x
    law: Any = space.build(np.clip(theta[1:], -20, 20))
    return replace(law, bias=law.bias + spread * theta[0])


def imitate(r: Any, y: Any, u: Any, dt: float, *, max_rules: int = 8, seed: int = 0) -> Imitation:
    """Fit a few rules to a controller's log. u[k] is the command that was computed from r[k] and y[k].

    The first 55% of the rows are fitted, the next 20% choose the number of rules and whether there is an integral,
    and the rest are never used. A good fit does not show that the loop is stable: check it on a plant.
    """
    r, y, u = (finite_array(name, values).ravel() for name, values in (("r", r), ("y", y), ("u", u)))
    if not _MIN_ROWS <= len(r) == len(y) == len(u):
        raise FuzzyctlError(f"r, y and u must have the same number of rows, at least {_MIN_ROWS}; record for longer.")
    split = min(3 * len(u) // 4, _MAX_ROWS)
    n = split * 11 // 15
    for name, values in (("command", u[:n]), ("error, r - y,", (r - y)[:n])):
        if not np.ptp(values):
            raise FuzzyctlError(
                f"the {name} is constant in the first {n} rows, so they show nothing of the controller."
            )
    candidates, most = [], whole("max_rules", max_rules)
    with threadpool_limits(1):
        for rules in sorted({1, min(4, most), most}):
            for integral in (False, True):
                settings = {
                    "dt": positive("dt", dt),
                    "limits": _limits(u),
                    "bias": float(u[0]) * integral,
                    "origin": float(y[0]),
                }
                rows = samples_of(r[:n], y[:n], u[:n], settings)
                drawn = sketch(
                    rows, np.ones(n), settings, rules=rules, mirrored=rules > 1, integral=integral, seed=seed
                )
                law = _refined(drawn, r[:n], y[:n], u[:n])
                command = Replay(law, r, y).commands(law.parameters()[None])[0]
                error = np.sqrt(np.mean((command - u)[n:split] ** 2) + 0.3 * np.mean((command - u)[:n] ** 2)) / u.std()
                candidates.append(
                    ((error + 1e-3) * (1 + 0.03 * law.system.n_rules + 0.05 * integral), law, drawn, command)
                )
    _, law, drawn, command = min(candidates, key=lambda candidate: candidate[0])
    fitted, later = (100 * (1 - float(np.sqrt(np.mean(part**2)) / u.std())) for part in np.split(command - u, [split]))
    return Imitation(law, drawn, command, split, (fitted, later))
