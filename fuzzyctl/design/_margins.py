"""How much a loop tolerates: margins of its linearisation at rest, and failures that simulation can find."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._linearise import Linearised, Matrices, plant_matrices, response
from fuzzyctl.design._problem import Problem
from fuzzyctl.design._task import Cases, Task
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Mamdani
from fuzzyctl.loop import Controller, Loop, accelerated, as_plant, limit_rows, respond, traces_of

_MAX_STATES = 2000


@dataclass(frozen=True, eq=False)
class Margins:
    """The loop linearised at rest. This proves stability for small signals only, and only if `smooth`.

    Attributes
    ----------
    loop : the loop gain L, as a discrete python-control system, for negative feedback
    poles : of the closed loop; it is `stable` if they lie inside the unit circle
    gain : the factors (lower, upper) on the loop's gain between which it stays stable
    phase, delay : the least extra lag in degrees, and dead time in seconds, that makes it unstable
    disk : the symmetric disk margin, 1 / max |S - 1/2|, which covers gain and phase changing together
    peak_sensitivity : max |S|, with S = 1 / (1 + L)
    smooth : False if the law has a kink at rest, as a Mamdani table has. The figures are then estimates.
    frequencies, response : L for a Bode plot, in Hz
    """

    loop: Any = field(repr=False)
    poles: Array = field(repr=False)
    stable: bool
    gain: tuple[float, float]
    phase: float
    delay: float
    disk: float
    peak_sensitivity: float
    smooth: bool
    frequencies: Array = field(repr=False)
    response: Array = field(repr=False)

    def summary(self) -> dict[str, Any]:
        """The figures, as plain values."""
        names = ("stable", "gain", "phase", "delay", "disk", "peak_sensitivity", "smooth")
        return {name: getattr(self, name) for name in names} | {"pole_radius": float(np.abs(self.poles).max(initial=0))}


def _roots(function: Any, grid: Array, values: Array) -> list[float]:
    from scipy.optimize import brentq

    crossings = np.flatnonzero(values[:-1] * values[1:] < 0)[:200]
    return [
        brentq(function, grid[i], grid[i + 1], xtol=1e-14)
        for i in crossings
        if function(grid[i]) * function(grid[i + 1]) < 0
    ]


def _system(plant: Matrices, law: Matrices, delay: int, dt: float) -> Any:
    import control

    if len(plant[0]) + len(law[0]) + delay > _MAX_STATES:
        raise FuzzyctlError(f"the loop has over {_MAX_STATES} states, too many to linearise.")
    shift = control.ss(np.eye(delay, k=-1), np.eye(delay, 1), np.eye(1, delay, delay - 1), 0, dt) if delay else 1
    return -control.ss(*law, dt) * control.ss(*plant, dt) * shift


def margins(plant: Any, controller: Controller) -> Margins:
    """Linearise a plant and any controller where the plant rests, and measure the loop. Unstable loops get NaN."""
    import control

    plant = accelerated(as_plant(plant, controller.dt))
    if (Loop(plant, controller).plant.n_inputs, plant.n_outputs) != (1, 1):
        raise FuzzyctlError("margins need a plant with one input and one output.")
    span = float(np.ptp(limit_rows(plant.input_limits, 1)))
    nudge = 1e-6 * (span if math.isfinite(span) else 1.0)
    matrices, delay = plant_matrices(plant, nudge)
    slopes = [response(m, np.exp(0.5j)).item() for m in (matrices, plant_matrices(plant, 10 * nudge)[0])]
    if not abs(slopes[0] - slopes[1]) < 0.1 * abs(slopes[0]):
        raise FuzzyctlError("the plant has no definite slope where it rests; choose another operating point.")
    origin = float(respond(plant, plant.rest_input())[0])
    size = max(nudge * abs(slopes[0]), 1e-9 * abs(origin))
    # The limits are taken away, so that a loop which rests on one is not mistaken for an open loop.
    free = controller.unlimited()
    law = Linearised(free, origin, size).matrices(free.parameters())
    loop = _system(matrices, law, delay, plant.dt)
    poles = control.feedback(loop, 1).poles()

    def gain_at(angle: Any) -> Any:
        z = np.exp(1j * np.atleast_1d(angle))
        return -response(law, z) * response(matrices, z) * z**-delay

    sharp = np.abs(np.angle(np.append(poles, loop.poles())))
    near = (sharp[:, None] * (1 + np.linspace(-0.03, 0.03, 61))).ravel()
    grid = np.unique(
        np.clip(np.concatenate([np.geomspace(1e-6, np.pi, 1500), np.linspace(0, np.pi, 1500), near]), 1e-6, np.pi)
    )
    values = gain_at(grid)
    # The loop gain is also real at half the sampling rate, and at 0 unless the loop integrates.
    real = [
        *_roots(lambda w: gain_at(w).imag.item(), grid, values.imag),
        np.pi,
        *[0.0] * bool(np.abs(loop.poles() - 1).min(initial=1) > 1e-5),
    ]
    factors = [-1 / value for value in gain_at(real).real if value < 0]
    unity = np.array(_roots(lambda w: abs(gain_at(w).item()) - 1, grid, np.abs(values) - 1))
    lags = np.angle(-gain_at(unity))
    stable = bool(np.abs(poles).max(initial=0) < 1)
    figures = np.array(
        [
            max((f for f in factors if f < 1), default=0.0),
            min((f for f in factors if f >= 1), default=np.inf),
            np.degrees(np.abs(lags).min(initial=np.inf)),
            (lags % (2 * np.pi) / unity * plant.dt).min(initial=np.inf),
            1 / np.abs(1 / (1 + values) - 0.5).max(),
            np.abs(1 / (1 + values)).max(),
        ]
    )
    lower, upper, *others = (figures if stable else figures * np.nan).tolist()
    # A Mamdani table's kink can be too slight to detect, so none counts as smooth.
    is_mamdani = isinstance(getattr(free, "system", None), Mamdani)
    smooth = not is_mamdani and Linearised(free.core, origin, size).is_smooth(free.core.parameters())
    return Margins(loop, poles, stable, (lower, upper), *others, smooth, grid / (2 * np.pi * plant.dt), values)  # type: ignore[call-arg]


@dataclass(frozen=True)
class Stress:
    """What simulation found. It samples the loop's behaviour, and proves nothing about other signals.

    Attributes
    ----------
    tried : the smallest and largest step, and `runs` how many runs
    limit_cycle : (step, amplitude) of the largest sustained oscillation, or None
    diverges_from : the smallest step that diverged, or None
    gain_limit : the least factor on the gain, up to 100, at which a small step no longer dies down
    """

    tried: tuple[float, float]
    runs: int
    limit_cycle: tuple[float, float] | None
    diverges_from: float | None
    gain_limit: float


def stress(plant: Any, controller: Controller, task: Task) -> Stress:
    """Look for limit cycles and large-signal failures, from a hundredth of the task's steps to ten times them."""
    problem = Problem.of(plant, task)
    task, loop = problem.task, Loop(problem.plant, controller)
    sizes = np.geomspace(task.steps[0] / 100, 10 * task.steps[1], 24)

    def swings(steps: Array, gains: Array) -> tuple[Array, Array]:
        """The sustained amplitude of each long run, or 0, and whether it diverged."""
        signals = problem.signals(Cases.nominal(steps)._replace(gain=gains), clean=True)
        traces = traces_of(loop, signals._replace(n_samples=8 * problem.n_samples))
        quarters = np.array([np.array_split(np.nan_to_num(trace.y), 4)[-2:] for trace in traces])
        before, last = np.ptp(quarters, axis=2).T / 2
        turns = (np.diff(np.sign(np.diff(quarters[:, 1], axis=1)), axis=1) != 0).sum(axis=1)
        sustained = (last > 0.9 * before) & (last > 1e-4 * np.abs(steps)) & (turns >= 3)
        return last * sustained, np.array([trace.metrics().diverged for trace in traces])

    steps, gains = (a.ravel() for a in np.meshgrid(np.outer(task.directions, sizes), sorted(set(task.gain))))
    amplitudes, diverged = swings(steps, gains)
    amplitudes[diverged] = 0
    factors = np.geomspace(1, 100, 49)
    for _ in range(2):
        failed = np.logical_or(*swings(np.full(factors.size, task.directions[0] * sizes[0]), factors))
        first = int(failed.argmax())
        limit, factors = (
            factors[first] if failed.any() else np.inf,
            np.linspace(factors[max(first - 1, 0)], factors[first], 17),
        )
        if not failed.any():
            break
    worst = int(amplitudes.argmax())
    cycle = (float(steps[worst]), float(amplitudes[worst])) if amplitudes.any() else None
    smallest = float(np.abs(steps[diverged]).min()) if diverged.any() else None
    return Stress((float(sizes[0]), float(sizes[-1])), steps.size, cycle, smallest, float(limit))
