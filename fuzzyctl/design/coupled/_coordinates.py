"""The numbers by which a search moves a linear law on several channels.

Commands are mixed by the inverse of the plant's gain, so that each loop is nearly alone and small cross terms are
small numbers. Each output then has one gain of any size, and the rest of its column is measured against that.
"""

from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Log, Parameter, Parameters, Signed
from fuzzyctl.design.coupled._gains import POLES, Gains
from fuzzyctl.design.coupled._pairing import summed_inputs
from fuzzyctl.task import Kind, Scales

_SMALLEST_GAIN = 1e-6  # A gain of 1 makes a large command of the largest step.
_CROSS_SPREAD = 0.3
_LEAST_HOME = 0.05  # of the largest entry in its column
_LEAD = 0.1  # of the time in which a loop answers: the unit of a derivative time


def _mixing(gain: Array, commands: Array, step: float) -> Array:
    """Columns that each move one tracked output, by an amount that suits its units; and then any that move none."""
    from scipy.linalg import null_space

    alone, spare = np.linalg.pinv(gain * commands), null_space(gain * commands)
    return commands[:, None] * np.hstack([alone / np.abs(alone).max(axis=0), spare]) / step


class Coordinates:
    """Between `Gains` and named parameters. Names end in a suffix, so that one space can hold several laws."""

    def __init__(self, scales: Scales) -> None:
        assert scales.coupling is not None
        self._scales, self._coupling = scales, scales.coupling
        self._tracked = list(scales.coupling.channels.tracked)
        self._mixing = _mixing(scales.coupling.gain, np.array(scales.commands), scales.steps[1])
        summed = summed_inputs(scales.coupling)
        self._summing = np.zeros_like(scales.coupling.gain.T)  # Its columns act as the first of the mixing do.
        self._summing[summed] = np.linalg.solve(
            scales.coupling.gain[:, summed], self._effects(self._mixing)[:, : len(summed)]
        )
        effects = np.abs(scales.coupling.responses @ self._mixing).max(axis=0)
        homes = effects.argmax(axis=1)
        homes[self._tracked] = range(len(self._tracked))
        self._is_home = np.arange(len(self._mixing))[:, None] == homes  # for each output, its own loop
        self._is_unstable = scales.coupling.is_unstable  # Its integrals may then have to push against its gain.
        self._follows = Kind.STEP in scales.kinds or Kind.MOVE in scales.kinds

    def declared(self, suffix: str = "") -> dict[str, Parameter]:
        """The parameters of one law."""
        (m, p), t = self._is_home.shape, len(self._tracked)
        found: dict[str, Parameter] = {
            "gain": Signed(_SMALLEST_GAIN, size=p),
            "cross": Signed(0.4, size=(m - 1) * p),
            "lead": Signed(max(0.5, _LEAD * self._scales.quick[0] / self._scales.dt), size=m * p),
            "pole": Linear(0.3, *POLES, size=m),
        }
        if self._follows:
            found["kick"] = Linear(0.4, size=m * t)
        if self._scales.needs_integral:
            found |= {"rate": Log(size=t), "cross_rate": Signed(0.3, size=(t - 1) * t)}
        return {name + suffix: parameter for name, parameter in found.items()}

    def feedforward_declared(self) -> dict[str, Parameter]:
        """Those of kr, which only a law with an integral can make use of."""
        size = len(self._mixing) * len(self._tracked)
        return {"feedforward": Signed(0.3, size=size)} if self._follows and self._scales.needs_integral else {}

    @staticmethod
    def spreads(parameters: Parameters, usual: float) -> Array:
        """The first changes of a search. Cross terms get small ones, so that each loop is first tuned by itself."""
        found = np.full(parameters.size, usual)
        for name in parameters.names:
            if name.startswith("cross"):
                found[parameters.place(name)] *= _CROSS_SPREAD
        return found

    def _effects(self, commands: Array) -> Array:
        return self._coupling.gain @ commands

    def _mixed(self, columns: Array) -> Array:
        return np.tensordot(self._mixing, columns, 1)

    @staticmethod
    def _columns(is_home: Array, home: Array, cross: Array) -> Array:
        found = np.empty((*is_home.shape, *home.shape[1:]))
        found[:] = home
        found[~is_home] = cross * np.abs(found[~is_home])
        return found

    def _kick_unit(self, size: Array, kd: Array) -> Array:
        return (size + np.abs(kd).max(axis=0))[self._tracked]

    def gains(self, p: SimpleNamespace, suffix: str = "") -> Gains:
        """The law of some parameters' values."""
        own, m = {name: getattr(p, name + suffix) for name in self.declared()}, len(self._mixing)
        size = np.abs(own["gain"])
        kp, kd = self._columns(self._is_home, own["gain"], own["cross"]), size * own["lead"].reshape(m, *size.shape)
        dr = du = np.zeros_like(kp[:, self._tracked])
        if "kick" in own:
            dr = own["kick"].reshape(dr.shape) * self._kick_unit(size, kd)
        if "rate" in own:
            t = len(self._tracked)
            rates = np.copysign(own["rate"], own["gain"][self._tracked]) if self._is_unstable else own["rate"]
            du = np.tensordot(self._summing, self._columns(np.eye(t, dtype=bool), rates, own["cross_rate"]), 1)
        return Gains.of_pid(self._mixed(kp), self._mixed(kd), own["pole"], self._mixed(dr), du)

    def _for_others(self, middle: Gains) -> Array:
        """The feedforward that cancels what the law makes of untracked outputs which move with a reference."""
        others = list(self._coupling.channels.untracked)
        return np.einsum("jo...,ot->jt...", middle.kp[:, others], self._coupling.resting[others])

    def feedforward(self, p: SimpleNamespace, middle: Gains, suffix: str = "") -> Array:
        """kr. `middle` is the law at rest, whose parameters have the suffix."""
        if not self.feedforward_declared():
            return np.zeros_like(middle.du)
        size = np.abs(getattr(p, "gain" + suffix))[self._tracked]
        return self._mixed(p.feedforward.reshape(middle.du.shape) * size) + self._for_others(middle)

    @staticmethod
    def _home_and_cross(is_home: Array, columns: Array, least: float) -> tuple[Array, Array]:
        home = columns.T[is_home.T]
        size = np.maximum(np.abs(home), np.maximum(_LEAST_HOME * np.abs(columns).max(axis=0), least))
        return np.copysign(size, home), (columns / size)[~is_home]

    def values(self, law: Gains, kr: Array | None = None, suffix: str = "") -> dict[str, ArrayLike]:
        """The nearest parameters to a law. Without `kr`, its feedforward is only that for the untracked outputs."""
        kp, kd, dr = (np.linalg.solve(self._mixing, rows) for rows in (law.kp, law.kd, law.dr))
        du = np.linalg.solve(self._effects(self._summing), self._effects(law.du))
        gain, cross = self._home_and_cross(self._is_home, kp, _SMALLEST_GAIN)
        size = np.abs(gain)
        rate, cross_rate = self._home_and_cross(np.eye(len(du), dtype=bool), du, 1e-4 * size[self._tracked].min())
        found = {"gain": gain, "cross": cross, "lead": kd / size, "pole": law.u_prev}
        found |= {"kick": dr / self._kick_unit(size, kd), "rate": np.abs(rate), "cross_rate": cross_rate}
        own = np.zeros_like(dr) if kr is None else np.linalg.solve(self._mixing, kr - self._for_others(law))
        named = {name + suffix: np.ravel(value) for name, value in found.items()}
        return {**named, "feedforward": np.ravel(own / size[self._tracked])}
