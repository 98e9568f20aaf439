"""Families of controllers for the tuner to search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._scales import Scales
from fuzzyctl.design._task import Task
from fuzzyctl.loop import Controller, FuzzyController


@dataclass(frozen=True)
class SearchSpace:
    """A family of controllers, indexed by a vector in which a change of 1 is large for every entry.

    Parameters
    ----------
    starts : one or more vectors to begin from, as rows
    build : makes the controller for a vector. All must share one kernel and one size of state.
    pack : optionally, a faster way to `build(vector).parameters()`
    spread : the size of the first random changes
    restraint : the search adds this share of the cost for each unit of mean squared entry, so that entries
        which hardly matter stay near 0
    """

    starts: Any
    build: Callable[[Array], Controller]
    pack: Callable[[Array], Array] | None = None
    spread: float = 0.5
    restraint: float = 0.0


def gain_space(law: FuzzyController, scales: Scales, task: Task) -> SearchSpace:
    """A fuzzy controller's input and output gains, by their logarithms, with its rules as they are.

    The PID in parallel is tuned too where the rules schedule it, and its ki where the task needs an integral that the
    rules lack. The first entry's sign turns the outputs round, since a rule table can be written either way.
    """
    schedules = bool({"kp", "ki", "kd"} & set(law.roles))
    lacks_integral = scales.needs_integral and "du" not in law.roles and "ie" not in law.signals
    parallel = ["kp", "ki", "kd"] if schedules else ["ki"] * lacks_integral
    reach = [max(map(abs, variable.range)) for variable in (*law.system.inputs, *law.system.outputs)]
    given = np.array([*law.gains, *law.output_gains])
    free = np.array([name not in ("r", "y") for name in (*law.signals, *law.roles)])

    def build(theta: Array) -> Controller:
        factors = np.where(free, np.copysign(np.exp(theta[1 : 1 + given.size]), given), given)
        gains, outputs = np.split(factors, [len(law.signals)])
        pid = dict(zip(parallel, (scales.sign * np.exp(theta[1 + given.size :])).tolist(), strict=True))
        return law.replace(gains=gains, output_gains=outputs * (1 if theta[0] >= 0 else -1), **pid, **scales.setting())

    starts = []
    for time, gain in scales.horizons:
        for td, ti, e in ((0.2 * time, 2 * time, task.steps[1]), (time, 10 * time, scales.command / (0.3 * gain))):
            kp = 0.3 * gain
            inputs = {"e": e, "de": e * scales.dt / td, "de_dt": e / td, "ie": e * ti, "u_prev": scales.command}
            outputs = {"u": kp * e, "du": kp * e * scales.dt / ti, "kp": kp, "ki": kp / ti, "kd": kp * td}
            sizes = [1 / inputs.get(name, 1.0) for name in law.signals] + [outputs[role] for role in law.roles]
            factors = np.array(sizes) * np.array(reach) ** np.repeat([1, -1], [len(law.signals), len(law.roles)])
            factors[len(law.signals) :] *= 0.3 if schedules else 1.0
            starts += [[sign, *np.log([*factors, *(outputs[name] for name in parallel)])] for sign in (3, -3)]
    own = [abs(getattr(law, name)) or np.exp(starts[0][1 + given.size + i]) for i, name in enumerate(parallel)]
    return SearchSpace([[3, *np.log(np.maximum(np.abs([*given, *own]), 1e-12))], *starts], build)
