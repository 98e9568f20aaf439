"""The paper's recipe, for comparison."""

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.fuzzy import Sugeno, Variable
from fuzzyctl.loop import Controller, FuzzyController, respond, simulate
from fuzzyctl.loop.simulation import PlantLike, as_plant


def _spanning(name: str, values: Array) -> Variable:
    reach = float(np.abs(values).max()) or 1.0
    return Variable(name, (-reach, reach))


def distill_one_step(
    plant: PlantLike, teacher: Controller, step: float = 1.0, *, n_samples: int = 101
) -> FuzzyController:
    """The recipe of Kowalski et al.: cluster (e, de, u) of one step response, and fit a rule to each cluster.

    The sets are exp(-4 d^2 / r^2) with r = 1 / clusters, on inputs scaled to [0, 1]. The result repeats that one
    step and fails on others; it is here for comparison, and `distill` is the method to use.
    """
    from scipy.special import softmax

    from fuzzyctl.cluster.density_peaks import kde_centres

    plant = as_plant(plant, teacher.dt)
    start = float(respond(plant, plant.rest_input())[0])
    trace = simulate(plant, teacher, start + step, (whole("n_samples", n_samples, 2) - 1) * plant.dt)
    e = trace.r - trace.y
    de = -np.diff(trace.y, prepend=trace.y[0])
    x = np.column_stack([e, de])
    centres = kde_centres(np.column_stack([x, trace.u]), factor=1.0, max_points=800)[:, :2]
    widths = np.tile(np.maximum(np.ptp(x, axis=0), 1e-12) / (len(centres) * np.sqrt(8)), (len(centres), 1))
    shares = softmax(-0.5 * (((x[:, None] - centres) / widths) ** 2).sum(axis=2), axis=1)
    regressors = shares[:, :, None] * np.column_stack([x, np.ones(len(x))])[:, None]
    solution = np.linalg.lstsq(regressors.reshape(len(x), -1), trace.u, rcond=1e-10)[0]
    inputs = [_spanning("e", e), _spanning("de", de)]
    output = _spanning("u", trace.u)
    system = Sugeno.from_gaussians(inputs, [output], centres, widths, solution, name="distilled")
    return FuzzyController(system, dt=plant.dt, limits=plant.input_limits)
