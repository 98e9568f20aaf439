"""The buck converter, the reactor, the car and the oven in a plain loop that shares no code with the package."""

import math

import numpy as np


def run(law, f, x, u, inputs, *, dt, delay=0, sense, limits, rate=np.inf, substeps=8):
    """`inputs` has (r, measured, unmeasured) for each sample. Gives the states, a row for each sample."""
    running = law.start(u)
    line = [u] * delay
    x = np.array(x, float)
    states = []
    h = dt / substeps
    for r, measured, unmeasured in inputs:
        states.append(x)
        wanted = running.step(r, sense(x), **{name: measured[name] for name in law.measured})
        u = min(max(wanted, u - rate * dt, limits[0]), u + rate * dt, limits[1])
        line.append(u)
        applied = line.pop(0)
        for _ in range(substeps):
            k1 = f(x, applied, **measured, **unmeasured)
            k2 = f(x + h / 2 * k1, applied, **measured, **unmeasured)
            k3 = f(x + h / 2 * k2, applied, **measured, **unmeasured)
            k4 = f(x + h * k3, applied, **measured, **unmeasured)
            x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return np.array(states)


def buck(law, r=(12, 12), vin=(24, 24), R=(5, 5), seed=0):
    """The voltage's error, from the sample at which each pair jumps from its first value to its second."""

    def f(x, u, vin, R):
        return np.array([(vin * u - 0.05 * x[0] - x[1]) / 100e-6, (x[0] - x[1] / R) / 220e-6])

    rng = np.random.default_rng(seed)
    inputs = [(r[k >= 50], {"vin": vin[k >= 50]}, {"R": R[k >= 50]}) for k in range(350)]
    rest = r[0] * (1 + 0.05 / R[0]) / vin[0]
    loop = {"dt": 20e-6, "delay": 1, "limits": (0, 1), "sense": lambda x: x[1] + rng.normal(0, 0.003), "substeps": 2}
    return run(law, f, [r[0] / R[0], r[0]], rest, inputs, **loop)[50:, 1] - r[1]


def cstr(law, r=(350, 350), Tf=(350, 350), transfer=1.0, noise=0.03, seed=0):
    """Likewise, the temperature's error."""

    def rate(T):
        return 7.2e10 * math.exp(-8750 / T)

    def f(x, u, Tf):
        c, T = x
        return np.array([1 - c - rate(T) * c, Tf - T + 209.2 * rate(T) * c + 2.092 * transfer * (u - T)])

    rng = np.random.default_rng(seed)
    x = [1 / (1 + rate(r[0])), r[0]]
    rest = r[0] - (Tf[0] - r[0] + 209.2 * rate(r[0]) * x[0]) / (2.092 * transfer)
    inputs = [(r[k >= 10], {"Tf": Tf[k >= 10]}, {}) for k in range(260)]
    loop = {"dt": 0.02, "limits": (250, 350), "sense": lambda x: x[1] + rng.normal(0, noise)}
    return run(law, f, x, rest, inputs, **loop)[10:, 1] - r[1]


def lane(law, speed, step=0.0, curvature=0.0):
    """The offset's error in a step, or as the road takes a curvature over one second."""

    def f(x, u, speed, curvature):
        _, heading, side, yaw = x
        front = 1.6e5 * (u - (side + 1.1 * yaw) / speed)
        rear = -1.6e5 * (side - 1.58 * yaw) / speed
        turning = (1.1 * front - 1.58 * rear) / 2873
        return np.array([side + speed * heading, yaw - speed * curvature, (front + rear) / 1573 - speed * yaw, turning])

    inputs = [(step, {"speed": speed, "curvature": curvature * min(k / 50, 1)}, {}) for k in range(400)]
    loop = {"dt": 0.02, "delay": 3, "limits": (-0.3, 0.3), "rate": 0.4, "sense": lambda x: x[0] + 2 * x[1]}
    return run(law, f, np.zeros(4), 0.0, inputs, **loop, substeps=2) @ [1, 2, 0, 0] - step


def lane_settling(law):
    """The mean time to stay within 2% of a step, over the speeds."""
    cases = [(speed, step) for speed in np.linspace(5, 35, 7) for step in (0.25, 0.5, 0.9)]
    return 0.02 * np.mean([np.flatnonzero(np.abs(lane(law, *case)) > 0.02 * case[1])[-1] + 1 for case in cases])


def oven(law, ambient=20.0, rounding=np.round):
    """The error against the exact ramp and soak, of which the controller gets whole degrees."""

    def loss(T):
        return 3 * (T - ambient) + 6e-9 * ((T + 273) ** 4 - (ambient + 273) ** 4)

    def f(x, u):
        heating = 20 * (x[0] - x[1])
        return np.array([(25 * u - heating) / 800, (heating - loss(x[1])) / 4000])

    exact = np.interp(np.arange(0, 4500, 5.0), [100, 1100, 1600, 3600], [100, 150, 150, 250])
    inputs = [(r, {}, {}) for r in rounding(exact)]
    loop = {"dt": 5.0, "delay": 3, "limits": (0, 100), "sense": lambda x: round(x[1] * 4) / 4, "substeps": 1}
    return run(law, f, [100 + loss(100) / 20, 100], loss(100) / 25, inputs, **loop)[:, 1] - exact
