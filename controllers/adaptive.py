"""An adaptive controller that learns its plant online with GSETSK, and inverts the local model."""

import math
from dataclasses import dataclass

import numpy as np

from fuzzyctl.design import Log, Parameters, SearchSpace
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.identify.evolving import learn, local_model, pack_settings, range_of, sizes, spread_of
from fuzzyctl.loop import Array, Controller, compiled, finite, limit_rows, non_negative, positive
from fuzzyctl.loop.parts import FORCED, LONG_FAILURE, MISSED, whole
from fuzzyctl.task import Scales

_LOW, _HIGH, _ORDER, _SPEED, _CAUTION, _DITHER, _SIGN, _STRIDE, _MEMORY, _SETTINGS = range(10)  # parameters
# The state: samples so far; the last move of the command, and what the model expected without it and with it; the
# model's largest recent miss, and its usual one; the largest recent gain; bad samples just now, and what was sent at
# them. The learner's memory follows the regressors.
_COUNT, _MOVE, _UNMOVED, _EXPECTED, _MISS, _USUAL_MISS, _SEEN_GAIN, _MISSED, _FORCED, _REGRESSORS = range(10)
_PROBING = 12  # samples
_SMALL_MOVE = 0.02  # of the actuator's range: a smaller move says little about the gain
_VENTURE = 0.02  # of the actuator's range: how far a command may go beyond all earlier ones
_GAIN_FADING = 0.95  # in each sample
_MISS_FADING = 0.8
_USUAL_OVER = 50.0  # samples
# A miss is a surprise beyond this many usual ones, plus this share of the output's last change.
_SURPRISE = 4.0
_SHARE_OF_TREND = 0.3


@compiled
def _review(x: Array, y: float, trend: float, small: float) -> bool:
    """Compare the output with what was expected of the last move. Returns whether the model has lately surprised."""
    miss = abs(y - x[_EXPECTED])
    move = x[_MOVE]
    usual = x[_USUAL_MISS]
    x[_SEEN_GAIN] = max(_GAIN_FADING * x[_SEEN_GAIN], (y - x[_UNMOVED]) * move / (move**2 + small**2))
    x[_MISS] = max(_MISS_FADING * x[_MISS], miss)
    x[_USUAL_MISS] += (miss - usual) / _USUAL_OVER
    return x[_MISS] > _SURPRISE * usual + _SHARE_OF_TREND * abs(trend)


@compiled
def _command(p: Array, memory: Array, last: float, wanted: float, gain: float, caution: float, dither: float) -> float:
    """The command that changes the output by `wanted`, within the stride, the limits and the ground already covered."""
    width = p[_HIGH] - p[_LOW]
    least, greatest = range_of(memory, 0)
    move = p[_SIGN] * wanted * gain / (gain**2 + caution**2)
    command = last + min(max(move, -p[_STRIDE] * width), p[_STRIDE] * width) + dither
    return min(max(command, least - _VENTURE * width, p[_LOW]), greatest + _VENTURE * width, p[_HIGH])


@dataclass(frozen=True)
class Adaptive(Controller):
    """Learns y(k+1) from the last `order` commands and outputs, and picks the command that it expects to work.

    All that it learns is in its state, so a run is repeatable, also inside python-control. It starts with no model
    and probes the plant for 12 samples, over a fifth of the actuator's range. It suits a stable plant that answers
    within a sample, without dead time or an inverse response. It needs finite `limits`.

    A wrong model is kept from doing much harm. The gain that it inverts is never below what the plant has lately
    shown. After a surprising miss, its forecast is projected between "the output stays" and "it goes on as it did",
    at which ends the law is a plain integral and a plain PI law. A command goes at most 2% of the range beyond all
    earlier ones.

    Parameters
    ----------
    order : how many samples of past commands and outputs the model sees
    speed : the share of the error to remove in each sample, up to 1
    caution : holds back the command where the model's gain is small, relative to the plant's overall gain
    stride : the largest change of the command in one sample, as a share of the actuator's range
    dither : a steady probing signal, as a share of the actuator's range, which keeps the model identifiable
    direction : 1 if the output rises with the input, or -1
    radius, forgetting, max_rules : as in `GSETSK`

    Examples
    --------
    >>> running = Adaptive(dt=1.0, limits=(0, 10)).start()
    >>> y = 0.0
    >>> for _ in range(200):
    ...     y = 0.5 * y + running.step(4.0, y)
    >>> round(y, 1)
    4.0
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

    @property
    def state_places(self) -> dict[str, int]:
        return {MISSED: _MISSED, FORCED: _FORCED}

    def unlimited(self) -> Controller:
        """There is no such copy, and so no linearisation: its limits scale its model, and it has no fixed law."""
        raise FuzzyctlError("an adaptive controller has no fixed law, and so no margins; judge it by simulation.")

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
        order = int(p[_ORDER])
        low = p[_LOW]
        high = p[_HIGH]
        learner = p[_SETTINGS:]
        n = 2 * order
        r = ry[0]
        y = min(max(ry[1], -1e100), 1e100)
        past = x[_REGRESSORS : _REGRESSORS + n]  # commands, then outputs; newest first
        rest = x[_REGRESSORS + n :]
        memory = rest[: int(p[_MEMORY])]
        model = rest[int(p[_MEMORY]) :]
        work = rest[int(p[_MEMORY]) + n + 1 :]
        if x[_MISSED] >= LONG_FAILURE:  # What it remembers did not lead to this output, and must not be learnt.
            for j in range(order):
                past[j] = x[_FORCED]
                past[order + j] = y
            x[_MOVE] = 0.0
            x[_EXPECTED] = y
        elif x[_COUNT] >= order:
            model[0] = y
            learn(learner, memory, past, model[:1], work)
        x[_MISSED] = 0.0
        last = past[0]
        trend = y - past[order]
        for j in range(order - 1, 0, -1):
            past[j] = past[j - 1]
            past[order + j] = past[order + j - 1]
        past[order] = y
        # The golden ratio spreads the probe evenly over -1 to 1, with no random generator in the state.
        probe = (2.0 * (x[_COUNT] * 0.6180339887498949 % 1.0) - 1.0) * (high - low)
        overall = spread_of(memory, n) / spread_of(memory, 0)
        if x[_COUNT] < _PROBING + n or not 0.0 < overall < math.inf:
            past[0] = min(max(0.0, low + 0.1 * (high - low)), high - 0.1 * (high - low)) + 0.1 * probe
            x[_MOVE] = 0.0
            x[_EXPECTED] = y
        else:
            small = _SMALL_MOVE * (high - low)
            caution = p[_CAUTION] * overall
            dither = p[_DITHER] * probe
            is_doubtful = _review(x, y, trend, small)
            local_model(learner, memory, past, work, model)
            gain = max(p[_SIGN] * model[0], caution, x[_SEEN_GAIN])
            unmoved = model[n]
            drift = unmoved - y
            if is_doubtful:
                drift = min(max(drift, min(trend, 0.0)), max(trend, 0.0))
            wanted = p[_SPEED] * (r - y) - drift
            past[0] = _command(p, memory, last, wanted, gain, caution, dither)
            if abs(past[0] - last) > small:  # The plant may be steeper along the way than it is here.
                local_model(learner, memory, past, work, model)
                gain = max(gain, p[_SIGN] * (model[n] - unmoved) / (past[0] - last))
                past[0] = _command(p, memory, last, wanted, gain, caution, dither)
            local_model(learner, memory, past, work, model)
            x[_MOVE] = p[_SIGN] * (past[0] - last)
            x[_UNMOVED] = unmoved
            x[_EXPECTED] = model[n]
        u[0] = past[0]  # If it is not finite, the safe command is sent in its place.
        past[0] = min(max(past[0] if math.isfinite(past[0]) else 0.0, low), high)
        if math.isfinite(u[0]):
            u[0] = past[0]
        x[_COUNT] += 1.0
        return 0

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """The speed, the caution, the stride and the radius."""
        parameters = Parameters(speed=Log(0.02, 1), caution=Log(0.02, 2.7), stride=Log(0.02, 1), radius=Log(0.02, 4.5))
        template = cls(direction=int(scales.sign), dt=scales.dt, limits=scales.limits)
        return SearchSpace.over(template, parameters, vars, [vars(template)])
