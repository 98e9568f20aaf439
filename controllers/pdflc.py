"""The standard 49-rule PD fuzzy logic controller."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property

import numpy as np

from fuzzyctl.design import Scales, SearchSpace
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.fuzzy import Mamdani, Variable, move_nodes
from fuzzyctl.loop import Array, CLaw, Controller, FuzzyController, finite, non_negative, positive

LABELS = ("NB", "NM", "NS", "ZE", "PS", "PM", "PB")


def _peaks(spacing: float) -> Array:
    steps = np.arange(-3, 4) / 3
    return np.sign(steps) * np.abs(steps) ** spacing


def _system(spacing: Sequence[float]) -> Mamdani:
    e, de, u = (
        Variable.triangles(name, (-1, 1), LABELS, peaks=_peaks(power))
        for name, power in zip(("e", "de", "u"), spacing, strict=True)
    )
    rules = [
        f"if e is {LABELS[i]} and de is {LABELS[j]} then u is {LABELS[min(max(i + j - 3, 0), 6)]}"
        for i in range(7)
        for j in range(7)
    ]
    return Mamdani([e, de], [u], rules, name="PD-FLC")


@dataclass(frozen=True)
class PDFLC(Controller):
    """Seven triangles on each of e, de and u, the diagonal rule table, and min / max / centroid inference.

    Parameters
    ----------
    ke, kde : scale the error, and de = -(y(k) - y(k-1)), onto [-1, 1]
    ku : the command when the outermost rule fires alone, so that `ku` at the actuator's limit reaches it.
        (The system itself stops short of 1, at the centroid of its last half triangle.)
    spacing : for e, de and u, peak i of 3 lies at (i / 3)^spacing. 1 is even; more is finer near zero.
    ki, kr, tf, bias, origin : as in `FuzzyController`. With `ki` this is a fuzzy PID, with anti-windup.
    """

    ke: float
    kde: float
    ku: float
    spacing: tuple[float, float, float] = (1.0, 1.0, 1.0)
    _: KW_ONLY
    ki: float = 0.0
    kr: float = 0.0
    tf: float = 0.0
    bias: float = 0.0
    origin: float = 0.0

    kernel = staticmethod(FuzzyController.kernel)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("ke", "kde", "ku", "ki", "kr", "bias", "origin"):
            finite(name, getattr(self, name))
        non_negative("tf", self.tf)
        if np.shape(self.spacing) != (3,) or not all(0.05 <= positive("spacing", s) <= 20 for s in self.spacing):
            raise FuzzyctlError(f"spacing must be three numbers from 0.05 to 20, not {self.spacing!r}.")
        object.__setattr__(self, "spacing", tuple(map(float, self.spacing)))

    @staticmethod
    @cache
    def standard_system() -> Mamdani:
        """The 49-rule system with evenly spaced sets, and all three variables on [-1, 1]."""
        return _system((1.0, 1.0, 1.0))

    @cached_property
    def system(self) -> Mamdani:
        """The rule base, on scaled variables."""
        return _system(self.spacing)

    def _around(self, system: Mamdani) -> FuzzyController:
        reach = (2 + (2 / 3) ** self.spacing[2]) / 3
        shared = {name: getattr(self, name) for name in ("ki", "kr", "tf", "bias", "origin", "dt", "limits")}
        return FuzzyController(system, gains=(self.ke, self.kde), output_gains=(self.ku / reach,), **shared)

    def to_fuzzy(self) -> FuzzyController:
        """The same law as a general `FuzzyController`, whose rules can be edited."""
        return self._around(self.system)

    @cached_property
    def _standard(self) -> FuzzyController:
        """Stands in for `to_fuzzy()`, so that a search need not build a rule base for each candidate."""
        return self._around(self.standard_system())

    @property
    def n_states(self) -> int:
        return self._standard.n_states

    @property
    def work_size(self) -> int:
        return self._standard.work_size

    def safe_command(self) -> Array:
        return np.array([self.bias])

    def to_c(self) -> CLaw:
        return self._standard.to_c()

    def parameters(self) -> Array:
        packed = move_nodes(self.standard_system().packed, [_peaks(power) for power in self.spacing])
        return np.concatenate([self._standard.wiring(), packed])

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """By their logarithms: the gain, the derivative time, the output's scale and the three spacings.

        Where the task needs them, also the integral time, the filter and the feedforward.
        """

        def build(theta: Array) -> Controller:
            gain, td, ku = np.exp(theta[:3]).tolist()
            e, de, u = np.exp(np.clip(theta[3:6] / 2, -2.5, 2.5)).tolist()
            more = scales.setting()
            if scales.needs_integral:
                ti, tf = np.exp(theta[6:8]).tolist()
                more |= {"ki": scales.sign * gain / ti, "tf": tf * td, "kr": scales.sign * gain * float(theta[8]) / 2}
            return cls(gain / ku, gain / ku * td / scales.dt, scales.sign * ku, (e, de, u), **more)

        starts = [
            [*np.log([0.3 * gain, td * time, reach * scales.command]), 0, 0, 0, np.log(ti * time), -2, 0]
            for time, gain in scales.horizons
            for td, reach, ti in ((0.3, 1.0, 2.0), (1.0, 1.0, 10.0), (1.0, 10.0, 10.0), (0.2, 10.0, 2.0))
        ]
        return SearchSpace(np.array(starts)[:, : 9 if scales.needs_integral else 6], build)
