"""The standard 49-rule PD fuzzy logic controller."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import product
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl.design import (
    Linear,
    Log,
    Parameter,
    Parameters,
    RuleFormula,
    SearchSpace,
    Signed,
    modules_space,
    move_fields,
    move_parameters,
    move_starts,
)
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula import Number, Value
from fuzzyctl.fuzzy import Mamdani, Variable, symbolic
from fuzzyctl.loop import Array, FuzzyController, Law, finite, non_negative, positive
from fuzzyctl.loop.parts import Constants, Inner, Tick, unchecked
from fuzzyctl.task import Kind, Scales

LABELS = ("NB", "NM", "NS", "ZE", "PS", "PM", "PB")
_VARIABLES = ("e", "de", "u")
_CELLS = {(i, j): min(max(i + j - 3, 0), 6) for i, j in product(range(7), repeat=2)}  # the diagonal rule table
_STARTING_SPACINGS = ((1.0, 1.0, 1.0), (2.0, 1.0, 1.0))  # even; and with the square root that braking needs
_SHARED = (
    "ki",
    "kr",
    "tf",
    "c",
    "cu",
    "bias",
    "origin",
    "kv",
    "ka",
    "dt",
    "limits",
    "rate_limits",
    "wrap",
    "safe_command",
)  # with `FuzzyController`


@lru_cache(maxsize=32)
def _system(spacing: tuple[float, float, float]) -> Mamdani:
    thirds = np.arange(-3, 4) / 3
    e, de, u = (
        Variable.triangles(name, (-1, 1), LABELS, peaks=np.sign(thirds) * np.abs(thirds) ** power)
        for name, power in zip(_VARIABLES, spacing, strict=True)
    )
    rules = [f"if e is {LABELS[i]} and de is {LABELS[j]} then u is {LABELS[k]}" for (i, j), k in _CELLS.items()]
    return Mamdani([e, de], [u], rules, name="PD-FLC")


def _outputs(k: SimpleNamespace, inputs: Sequence[Value]) -> list[Value]:
    """The system as a formula, with its peaks among the constants."""
    terms: dict[tuple[str, str], list[Number]] = {}
    for variable in _VARIABLES:
        first, second = (getattr(k, f"{variable.upper()}_PEAK{i}") for i in (1, 2))
        knots: list[Number] = [-2.0, -1.0, -second, -first, 0.0, first, second, 1.0, 2.0]
        terms |= {(variable, label): knots[i : i + 3] for i, label in enumerate(LABELS)}
    return symbolic.outputs(PDFLC.standard_system(), inputs, terms)


def _peak_constants(spacing: Array) -> dict[str, Array]:
    return {
        f"{name.upper()}_PEAK{i}": (i / 3) ** power
        for name, power in zip(_VARIABLES, spacing, strict=True)
        for i in (1, 2)
    }


def _regimes(k: SimpleNamespace) -> list[list[list[Number]]]:
    """The table's slopes along its axes at rest, and from there to the first peaks."""
    at_rest = (k.U_PEAK2**2 - k.U_PEAK1**2) / (2 * k.U_PEAK1)
    to_first_peak = (k.U_PEAK1 + k.U_PEAK2) / 3
    return [[[rise / k.E_PEAK1, rise / k.DE_PEAK1]] for rise in (at_rest, to_first_peak)]


def _reach(spacing: Sequence[float] | Array) -> float:
    """The system's largest output: the centroid of its last half triangle."""
    return (2 + (2 / 3) ** spacing[_VARIABLES.index("u")]) / 3


@dataclass(frozen=True)
class PDFLC(Law):
    """Seven triangles on each of e, de and u, the diagonal rule table, and min / max / centroid inference.

    Parameters
    ----------
    ke, kde : scale the error, and de = -(y(k) - y(k-1)), onto [-1, 1]
    ku : the command when the outermost rule fires alone, so that `ku` at the actuator's limit reaches it.
        (The system itself stops short of 1, at the centroid of its last half triangle.)
    spacing : for e, de and u, peak i of 3 lies at (i / 3)^spacing. 1 is even; more is finer near zero.
    ki, kr, kv, ka, tf, bias, origin : as in `FuzzyController`. With `ki` this is a fuzzy PID, with anti-windup.
    c, cu : as there too: de also gets this much of the reference's change, and of the last command
    """

    ke: float
    kde: float
    ku: float
    spacing: tuple[float, float, float] = (1.0, 1.0, 1.0)
    _: KW_ONLY
    ki: float = 0.0
    kr: float = 0.0
    tf: float = 0.0
    c: float = 0.0
    cu: float = 0.0
    bias: float = 0.0
    origin: float = 0.0
    kv: float = 0.0
    ka: float = 0.0

    adjustable = ("ke", "kde", "ku", "ki")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("ke", "kde", "ku", "ki", "kr", "c", "cu", "bias", "origin", "kv", "ka"):
            finite(name, getattr(self, name))
        non_negative("tf", self.tf)
        if np.shape(self.spacing) != (3,) or not all(0.05 <= positive("spacing", s) <= 20 for s in self.spacing):
            raise FuzzyctlError(f"spacing must be three numbers from 0.05 to 20, not {self.spacing!r}.")
        object.__setattr__(self, "spacing", tuple(map(float, self.spacing)))

    @staticmethod
    def standard_system() -> Mamdani:
        """The 49-rule system with evenly spaced sets, and all three variables on [-1, 1]."""
        return _system((1.0, 1.0, 1.0))

    @cached_property
    def system(self) -> Mamdani:
        """The rule base, on scaled variables."""
        return _system(self.spacing)

    def _wiring(self) -> dict[str, object]:
        shared = {name: getattr(self, name) for name in _SHARED}
        return {"gains": (self.ke, self.kde), "output_gains": (self.ku / _reach(self.spacing),), **shared}

    @staticmethod
    @cache
    def _unwired() -> FuzzyController:
        return FuzzyController(PDFLC.standard_system(), dt=1.0)

    def to_fuzzy(self) -> FuzzyController:
        """The same law as a general `FuzzyController`, whose rules can be edited."""
        return self._unwired().replace(system=self.system, **self._wiring())

    @cached_property
    def inner(self) -> Inner:
        return self.to_fuzzy().inner

    @property
    def integrates(self) -> bool:
        return bool(self.ki)

    def rest_command(self) -> Array:
        return np.array([self.bias])

    def constants(self) -> Constants:
        return unchecked(self._unwired(), **self._wiring()).constants()

    def equations(self, tick: Tick) -> list[Value]:
        return self._unwired().equations(tick)

    @classmethod
    def search_space(cls, scales: Scales) -> SearchSpace:
        """The gain, the derivative time, the output's scale, the three spacings, and the weights in de.

        Where the task needs them, also the integral time, the filter and the feedforward. For a plant with several
        channels, where a full table would have thousands of rules, it is a table of seven for each tracked error.
        """
        if scales.coupling:
            return modules_space(scales)
        declared: dict[str, Parameter] = {
            "gain": Log(),
            "td": Log(),
            "ku": Log(),
            "log_spacing": Linear(0.4, -2.5, 2.5, size=3),
        }
        declared |= move_parameters(scales)
        if "dr" in scales.signals and (Kind.STEP in scales.kinds or scales.quantum > 0):
            declared["c"] = Linear(0.5)
        if "u_prev" in scales.signals:
            declared["pole"] = Linear(0.3)  # about the weight of the last command in the next
        if scales.needs_integral:
            declared |= {"ti": Log(), "filter_share": Log()}
        if scales.needs_integral and Kind.STEP in scales.kinds:
            declared["feedforward"] = Signed(0.5)
        parameters = Parameters(**declared)

        def fields(p: SimpleNamespace) -> dict[str, object]:
            # The gain and td are those near rest, whatever the spacing, which so shapes only the larger signals.
            gain = scales.sign * p.gain
            lead = p.td / scales.dt
            spacing = np.exp(p.log_spacing)
            ((on_e, on_de),) = np.max(np.array(_regimes(SimpleNamespace(**_peak_constants(spacing)))), axis=0)
            scale = p.gain * _reach(spacing) / p.ku
            found = {"ke": scale / on_e, "kde": scale * lead / on_de, "ku": scales.sign * p.ku, "spacing": spacing}
            found |= move_fields(scales, p)
            if "c" in declared:
                found["c"] = p.c
            if "u_prev" in scales.signals:
                found["cu"] = p.pole / (gain * lead)
            if scales.needs_integral:
                found |= {"ki": gain / p.ti, "tf": p.filter_share * p.td}
            if "feedforward" in declared:
                found["kr"] = gain * p.feedforward
            return found

        plain = {
            "c": 1 if Kind.MOVE in scales.kinds else 0,
            "pole": 0,
            "filter_share": 0.1,
            "feedforward": 0,
            **move_starts(scales),
        }
        starts: list[dict[str, ArrayLike]] = [
            {
                "gain": 0.3 * gain,
                "td": td * time,
                "ku": reach * scales.command,
                "ti": ti * time,
                "log_spacing": np.log(spacing),
                **plain,
            }
            for time, gain in scales.horizons
            for spacing in _STARTING_SPACINGS
            for td, reach, ti in ((0.3, 1.0, 2.0), (1.0, 1.0, 10.0), (1.0, 10.0, 10.0), (0.2, 10.0, 2.0))
        ]
        space = SearchSpace.over(cls(1.0, 1.0, 1.0, **scales.setting()), parameters, fields, starts)

        def constants(vectors: Array) -> Constants:
            assert space.constants is not None
            return {**space.constants(vectors), **_peak_constants(np.exp(parameters.values(vectors).log_spacing))}

        return replace(space, constants=constants, rules=RuleFormula(_outputs, _regimes))
