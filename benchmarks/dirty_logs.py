"""How `NARX` fares on seeded logs with bad samples, with an input left out, and of unstable plants in closed loop.

Name some of the rows `bad`, `clean`, `other`, `unlogged` and `unstable` to run only those.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator

import control
import numpy as np
import pandas as pd
from rich.console import Console
from rich.table import Table
from scipy.signal import lfilter

from fuzzyctl.errors import ModelWarning
from fuzzyctl.identify import NARX, ProcessModel, excitation

ERROR_VALUES = (-999.0, -127.0, 0.0, 85.0, 32767.0)
LONG = 20_000  # samples, after which a step response has ended


def lagged(u: np.ndarray, lags: tuple[float, ...], delay: int) -> np.ndarray:
    """The answer of some lags of unit gain."""
    y = np.append(np.zeros(delay + 1), u - u[0])[: len(u)]
    for pole in np.exp(-1 / np.array(lags)):
        y = lfilter([1 - pole], [1, -pole], y)
    return y


def gain_of(model: NARX, u: np.ndarray, y: np.ndarray) -> float:
    """By a step of the input, so that any kind of model has one."""
    size = u[np.argmax(np.abs(u - u[0]))] - u[0]
    held = np.full(LONG, u[0])
    ends = [model.simulate(held + step * (np.arange(LONG) > 1), [np.median(y[:10])])[-1] for step in (0, size)]
    return (ends[1] - ends[0]) / size


def step_test(seed: int, is_dirty: bool):
    """The input, the output and the gain. Up to 3% of the readings are spikes, a stuck error value or a burst."""
    rng = np.random.default_rng(seed)
    gain, size = rng.choice([-1, 1], 2) * 10 ** rng.uniform(-0.5, 1.3, 2)
    slow = 10 ** rng.uniform(0.5, 2)
    lags = (slow, slow * rng.uniform(0.05, 0.8))[: rng.integers(1, 3)]
    start, delay = rng.integers(20, 100), rng.integers(30)
    rows = max(start + delay + int(sum(lags) * rng.uniform(6, 12)), 200)
    u = rng.uniform(0, 50) + size * (np.arange(rows) >= start)
    span = abs(gain * size)
    y = rng.uniform(-100, 100) + gain * lagged(u, lags, delay) + rng.uniform(0.002, 0.03) * span * rng.normal(size=rows)
    count = round(rng.uniform(0, 0.03) * rows) if is_dirty else 0
    first = rng.integers(rows - count + 1)
    heights = span * 10 ** rng.uniform(-0.7, 1.5) * rng.uniform(0.5, 1.5, count)
    match seed % 5:
        case 0:
            y[rng.choice(rows, count, replace=False)] += rng.choice([-1, 1], count) * heights
        case 1:
            y[rng.choice(rows, count, replace=False)] = rng.choice(ERROR_VALUES)
        case 2:
            y[first : first + count] = rng.choice(ERROR_VALUES)
        case 3:
            y[first : first + count] += rng.choice([-1, 1]) * heights
        case 4:
            y[first : first + count] += rng.normal(size=count) * heights
    return u, y, gain


def step_outcomes(seed: int, is_dirty: bool) -> Iterator[str]:
    u, y, gain = step_test(seed, is_dirty)
    model = NARX().fit(u, y)
    error = abs(gain_of(model, u, y) / gain - 1)
    if error < 0.05:
        yield "gain within 5%"
    if not model.quality_.passed:
        yield "failed its checks"
    elif not error < 0.25:
        yield "off by over 25%, and passed"
    if model.missing_[0].any():
        yield "with readings left out"


def two_inputs(seed: int):
    """The two inputs, the output, and the gain of the first. The second acts the other way, and mostly more."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(600, 1500)
    t = np.arange(rows)
    start, later, hold = rng.integers(30, 100), rng.integers(40, 250), rng.integers(40, 90)
    match seed % 3:
        case 0:  # one step of each
            first, second = (1.0 * (t >= at) for at in (start, start + later))
        case 1:  # the same moves, in turn
            first = np.where(t >= start, excitation.steps(rows, hold=hold, seed=seed), 0.0)
            second = np.append(np.zeros(later), first)[:rows]
        case _:
            first, second = (excitation.steps(rows, hold=hold, seed=2 * seed + i) for i in range(2))
    gain = rng.choice([-1, 1]) * 10 ** rng.uniform(-0.5, 0.5)
    y = gain * lagged(first, (rng.uniform(3, 25),), rng.integers(6))
    y -= gain * rng.uniform(0.8, 4) * lagged(second, (rng.uniform(3, 25),), rng.integers(6))
    return first, second, 50 + y + rng.uniform(0.002, 0.02) * np.ptp(y) * rng.normal(size=rows), gain


def other_outcomes(seed: int, is_logged: bool) -> Iterator[str]:
    fan, feed, y, gain = two_inputs(seed)
    model = NARX().fit(fan, y, others=pd.DataFrame({"feed": feed}) if is_logged else None)
    if not model.quality_.passed:
        yield "failed, naming the column" if "feed" in " ".join(model.quality_.faults) else "failed its checks"
    else:
        yield "right sign, and passed" if gain_of(model, fan, y) * gain > 0 else "wrong sign, and passed"


def unstable_loop(seed: int):
    """The command, the output, the set-point and the unstable pole, of a PID loop with noise and a drifting load."""
    rng = np.random.default_rng(seed)
    pole = 10 ** rng.uniform(-2, -1.2)
    gain = rng.choice([-1, 1]) * 10 ** rng.uniform(-0.5, 0.7)
    lag = (0.0, rng.uniform(0.05, 0.3) / pole, 1 / pole)[seed % 3]  # The last is an inverted pendulum.
    plant = control.ss(control.c2d(control.tf(gain, np.polymul([1 / pole, -1], [lag, 1])), 1))
    rows, delay = rng.integers(1500, 3000), rng.integers(2)
    kp, ki = rng.uniform(2, 3) / gain, pole * rng.uniform(0.05, 0.15)
    r = excitation.steps(rows, hold=rng.integers(100, 250), seed=seed)
    noise = rng.uniform(0.001, 0.02) * rng.normal(size=rows)
    load = lfilter([rng.uniform(0, 0.02) / gain], [1, -0.98], rng.normal(size=rows))
    u, y = np.zeros((2, rows))
    x = np.zeros(plant.nstates)
    integral = rate = 0.0
    for k in range(rows):
        y[k] = plant.C[0] @ x + noise[k]
        integral += ki * (r[k] - y[k])
        rate += 0.5 * (y[k] - y[max(k - 1, 0)] - rate)
        u[k] = kp * (r[k] - y[k] + integral - lag * rate)
        x = plant.A @ x + plant.B[:, 0] * (u[k - delay] + load[k])
    return 30 + u, 10 + y, 10 + r, pole


def unstable_outcomes(seed: int) -> Iterator[str]:
    u, y, r, pole = unstable_loop(seed)
    model = NARX().fit(u, y, reference=r)
    found = np.linalg.eigvals(model.plant_.A).real.max() if isinstance(model.plant_, ProcessModel) else 0.0
    if abs(found / pole - 1) < 0.15:
        yield "pole within 15%"
    elif model.quality_.passed:
        yield "pole further off, and passed"
    if not model.quality_.passed:
        yield "failed its checks"
    if "manual" in " ".join(model.quality_.faults):
        yield "advised manual"


ROWS = {
    "bad": ("Step tests with 0 to 3% of bad samples", 200, lambda seed: step_outcomes(seed, True)),
    "clean": ("The same without them", 200, lambda seed: step_outcomes(seed, False)),
    "other": ("A second input left out", 50, lambda seed: other_outcomes(seed, True)),
    "unlogged": ("The same, if it is not even logged", 50, lambda seed: other_outcomes(seed, False)),
    "unstable": ("Unstable plants in closed loop", 50, unstable_outcomes),
}


def main() -> None:
    warnings.simplefilter("ignore", ModelWarning)
    table = Table("Logs", "Seeds", "Outcomes")
    for name in sys.argv[1:] or ROWS:
        title, seeds, outcomes = ROWS[name]
        counts = Counter(outcome for seed in range(seeds) for outcome in outcomes(seed))
        table.add_row(title, str(seeds), "\n".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
