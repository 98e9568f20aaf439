"""Plants and controllers with several channels, for the tests to share."""

import control
import numpy as np

import fuzzyctl as fz
from fuzzyctl.controllers import PID, MultiFuzzyController, MultiPID
from fuzzyctl.fuzzy import linear, trapmf
from fuzzyctl.loop import LinearPlant, LTIController

GAINS = np.array([[12.8, -18.9], [6.6, -19.4]])
LAGS = np.array([[16.7, 21.0], [10.9, 14.4]])
DELAYS = np.array([[1.0, 3.0], [7.0, 3.0]])
COLUMN = {"output_names": ("top", "bottom"), "input_names": ("reflux", "steam")}
CART = {"output_names": ("position", "angle"), "input_names": ("force",), "track": ("position",)}
CART_TASK = fz.Task(steps=(0.05, 1), gain=(0.9, 1.1), duration=7, track=["position"], bounds={"angle": (-0.35, 0.35)})


def lags(gains, times):
    """A matrix of first-order lags."""
    return control.tf(np.asarray(gains)[..., None].tolist(), [[[time, 1.0] for time in row] for row in times])


def wood_berry(dt=0.5, **settings):
    return LinearPlant.from_control(lags(GAINS, LAGS), dt=dt, **{"delay": DELAYS, **COLUMN, **settings})


def blt(dt=0.5, **settings):
    """Luyben's published tuning."""
    loops = [PID(0.375, 0.375 / 8.29, dt=dt), PID(-0.075, -0.075 / 23.6, dt=dt)]
    return MultiPID((("top",), ("bottom",)), loops, dt=dt, **COLUMN, **settings)


def cascade():
    """For the cart-pole, with the lean held to 0.2 rad."""
    loops = [PID(0.15, kd=0.16, dt=0.02), PID(-30.0, kd=-4.0, dt=0.02)]
    return MultiPID((("position", "angle"),), loops, (0.2, np.inf), dt=0.02, limits=(-10, 10), **CART)


def two_rules(**settings):
    """Decoupled PI for the column, gentler where an error is large."""
    sets = {"small": trapmf(-1, 0, 0.3, 0.8), "large": trapmf(0.3, 0.8, 1e30, 1e30)}
    inputs = [fz.Variable(name, (-1, 1)) for name in ("e_top", "e_bottom", "de_top", "u_prev_steam", "dr_bottom")]
    rows = {
        "u_reflux": [0.25, -0.1, 0.2, 0, -0.1],
        "u_steam": [0.05, -0.12, 0, 0.1, 0],
        "du_reflux": [0.012, -0.01, 0, 0, 0],
        "du_steam": [0.004, -0.008, 0, 0, 0],
    }
    outputs = [
        fz.Variable(name, (-1, 1), {"small": linear([*row, 0]), "large": linear([*0.6 * np.array(row), 0])})
        for name, row in rows.items()
    ]
    rules = [f"if largest_error is {size} then " + " and ".join(f"{name} is {size}" for name in rows) for size in sets]
    system = fz.Sugeno([*inputs, fz.Variable("largest_error", (0, 2), sets)], outputs, rules, outside="extend")
    return MultiFuzzyController(system, ((0.02, 0.0), (0.0, -0.01)), dt=0.5, **COLUMN, **settings)


def random_loop(n, seed):
    """A coupled plant with so many inputs and outputs, under a PI on each that differs from loop to loop."""
    rng = np.random.default_rng(seed)
    plant = LinearPlant.from_control(
        lags(np.eye(n) + 0.35 * rng.uniform(-1, 1, (n, n)), rng.uniform(2, 6, (n, n))), dt=0.25, delay=0.5
    )
    gains = np.diag(rng.uniform(1, 2.5, n))
    return plant, LTIController(np.eye(n), 0.08 * np.eye(n), gains, gains, dt=0.25)
