"""An adaptive controller that learns its plant online with GSETSK, and inverts the local model."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzyctl.design import Log, Parameters, Scales, SearchSpace
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify.evolving import learn, local_model, pack_settings, sizes, spread_of
from fuzzyctl.loop import Array, Controller, compiled, finite, limit_rows, non_negative, positive, whole

_LOW, _HIGH, _ORDER, _SPEED, _CAUTION, _DITHER, _SIGN, _STRIDE, _MEMORY, _SETTINGS = range(10)  # parameters
_COUNT, _REGRESSORS = range(2)  # state; the learner's memory follows the regressors
_PROBING = 12  # samples
_LONGEST_STRIDE = 0.3  # It guards against a model that a change has made wrong, which tuning never gets to see.


@dataclass(frozen=True)
class Adaptive(Controller):
    """Learns y(k+1) from the last `order` commands and outputs, and picks the command that it expects to work.

    All that it learns is in its state, so a run is repeatable, also inside python-control. It starts with no model
    and probes the plant for 12 samples, over a fifth of the actuator's range. It suits a stable plant that answers
    within a sample, without dead time or an inverse response. It needs finite `limits`.

    Parameters
    ----------
    order : how many past commands and outputs the model sees
    speed : the share of the error to remove in each sample, up to 1
    caution : holds back the command where the model's gain is small, relative to the plant's overall gain
    stride : the largest change of the command in one sample, as a share of the actuator's range
    dither : a steady probing signal, as a share of the actuator's range, which keeps the model identifiable
    direction : 1 if the output rises with the input, or -1
    radius, forgetting, max_rules : as in `GSETSK`
    """

    order: int = 1
    speed: float = 0.7
    caution: float = 0.3
    stride: float = 0.15
    dither: float = 0.001
    direction: int = 1
    radius: float = 1.0
    forgetting: float = 0.9
    max_rules: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        finite("the width of the limits of an adaptive controller", np.ptp(limit_rows(self.limits, 1)))
        non_negative("dither", self.dither)
        for name in ("caution", "stride", "radius"):
            positive(name, getattr(self, name))
        if max(positive("speed", self.speed), positive("forgetting", self.forgetting)) > 1 or abs(self.direction) != 1:
            raise FuzzyctlError("speed and forgetting must be at most 1, and direction 1 or -1.")
        if whole("order", self.order) > 10 or whole("max_rules", self.max_rules) > 1000:
            raise FuzzyctlError("order must be at most 10, and max_rules at most 1000.")

    def _learner(self) -> Array:
        own = {"radius": self.radius, "forgetting": self.forgetting}
        return pack_settings(
            np.zeros(2 * self.order), 1, self.max_rules, phi=0.05, decay=0.995, least=0.1, tolerance=0.02, **own
        )

    @property
    def n_states(self) -> int:
        return _REGRESSORS + 2 * self.order + sizes(self._learner())[0]

    @property
    def work_size(self) -> int:
        return 2 * self.order + 1 + sizes(self._learner())[1]

    def unlimited(self) -> Controller:
        """Itself, because its limits also scale its model."""
        return self

    def parameters(self) -> Array:
        own = [
            self.order,
            self.speed,
            self.caution,
            self.dither,
            self.direction,
            self.stride,
            sizes(self._learner())[0],
        ]
        return np.concatenate([limit_rows(self.limits, 1)[0], own, self._learner()])

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, ry: Array, u: Array) -> int:
        order, low, high, learner = int(p[_ORDER]), p[_LOW], p[_HIGH], p[_SETTINGS:]
        n, r, y = 2 * order, ry[0], min(max(ry[1], -1e100), 1e100)
        past, rest = x[_REGRESSORS : _REGRESSORS + n], x[_REGRESSORS + n :]  # commands, then outputs; newest first
        memory, model, work = rest[: int(p[_MEMORY])], rest[int(p[_MEMORY]) :], rest[int(p[_MEMORY]) + n + 1 :]
        if x[_COUNT] >= order:
            model[0] = y
            learn(learner, memory, past, model[:1], work)
        for j in range(order - 1, 0, -1):
            past[j], past[order + j] = past[j - 1], past[order + j - 1]
        past[order] = y
        # The golden ratio spreads the probe evenly over -1 to 1, with no random generator in the state.
        probe = (2.0 * (x[_COUNT] * 0.6180339887498949 % 1.0) - 1.0) * (high - low)
        overall = spread_of(memory, n) / spread_of(memory, 0)
        if x[_COUNT] < _PROBING + n or not 0.0 < overall < math.inf:
            past[0] = min(max(0.0, low + 0.1 * (high - low)), high - 0.1 * (high - low)) + 0.1 * probe
        else:
            local_model(learner, memory, past, work, model)
            gain = max(p[_SIGN] * model[0], p[_CAUTION] * overall)
            change = p[_SIGN] * (y + p[_SPEED] * (r - y) - model[n]) * gain / (gain**2 + (p[_CAUTION] * overall) ** 2)
            past[0] += min(max(change, p[_STRIDE] * (low - high)), p[_STRIDE] * (high - low)) + p[_DITHER] * probe
        u[0] = past[0] = min(max(past[0], low), high) if math.isfinite(past[0]) else min(max(0.0, low), high)
        x[_COUNT] += 1.0
        return 0

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """The speed, the caution, the stride and the radius."""
        parameters = Parameters(
            speed=Log(0.02, 1), caution=Log(0.02, 2.7), stride=Log(0.02, _LONGEST_STRIDE), radius=Log(0.02, 4.5)
        )
        template = cls(direction=int(scales.sign), dt=scales.dt, limits=scales.limits)
        return SearchSpace.over(template, parameters, vars, [vars(template)])
