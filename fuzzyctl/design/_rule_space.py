"""Readable rules as a family to search. Each law is searched as the PID that it is, since those numbers act apart."""

from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Log, Ordered, Parameter, Parameters, Signed
from fuzzyctl.design._rules import FLAT_TOP, KNOT_RATIO, SIGNALS, Frame, Partition, RuleTable
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.coupled._row_space import RowSpace
from fuzzyctl.loop.parts import Constants
from fuzzyctl.task import Kind, Scales

MIDDLE_SPREAD, OUTER_SPREAD = 0.02, 0.2
_NARROW_TOP = 0.02  # of the signal's reach
_FRICTION = 0.15  # of a large command: the unit of an offset on dr
_POLES = (-0.8, 0.97)  # of the weight on u_prev. Below these the command rings.
_LOWEST_OFFSET = -0.5  # times the command that e gives at the knot before, so that no rule pushes the wrong way


def frame_of(scales: Scales) -> Frame:
    """Rules for a task."""
    step = scales.steps[1]
    setpoints = (scales.schedule[0][0], scales.schedule[-1][0]) if scales.schedule else None
    level = setpoints[1] - setpoints[0] if setpoints else step
    reach = {**dict.fromkeys(SIGNALS, step), "y": level, "r": level, "u_prev": scales.command, "u": scales.command}
    moves = scales.feedforward if Kind.MOVE in scales.kinds else None
    return Frame(scales.setting(), scales.needs_integral, reach, Kind.STEP in scales.kinds, moves, setpoints)


def flat_top(signal: str, scales: Scales) -> float:
    """The least distance from the centre within which one rule holds alone."""
    if signal == "dr" or (signal in ("y", "r") and scales.schedule):
        return _NARROW_TOP * frame_of(scales).reach[signal]
    return FLAT_TOP * scales.steps[0]


class RuleSpace:
    """The rules on one partition.

    Parameters
    ----------
    sign : of the plant's gain
    flat_top : the least distance from the centre within which the law is linear
    exact : leave the numbers unrounded, for a search that needs slopes
    """

    def __init__(
        self, partition: Partition, frame: Frame, sign: float, flat_top: float, *, exact: bool = False
    ) -> None:
        self.partition, self.frame, self.sign, self._exact = partition, frame, sign, exact
        n = partition.n_laws
        declared: dict[str, Parameter] = {
            "kp": Log(size=n),
            "lead": Signed(0.5, size=n),  # the derivative time, in samples
            "pole": Linear(0.3, *_POLES, size=n),
        }
        if frame.moves:  # The gain on dr is that on de, which makes an error of speed, and this much more.
            speed, acceleration = frame.moves
            declared |= {"surplus": Signed(0.5 * speed / frame.setting["dt"], size=n), "ka": Linear(0.4 * acceleration)}
        elif frame.steps:
            declared["kick"] = Linear(0.4, size=n)  # the gain on dr, over those on e and de together
        declared |= {
            f"knots{side}": Ordered(partition.levels + 1, flat_top, KNOT_RATIO) for side in range(partition.n_sides)
        }
        self.has_offsets = partition.has_offsets
        if self.has_offsets:
            declared["offset"] = Signed(0.5, size=n - 1)  # over the command that e gives at the rule's peak
        if frame.has_integral:
            declared["rate"] = Log(size=n)  # du's gain
        if frame.has_integral and frame.steps:
            declared["feedforward"] = Signed(0.3)  # kr over the middle kp
        self.parameters, self._declared = Parameters(**declared), declared.keys()

    def _offset_scales(self, on_error: Array, knots: Array) -> tuple[Array, Array]:
        """For each outer law, the command that e gives at its peak, and at the knot before. On dr, a set share of u."""
        if self.partition.signal == "dr":
            return (np.full_like(on_error[1:], _FRICTION * self.frame.reach["u"]),) * 2
        peaks, before = (part.reshape(-1, *knots.shape[2:]) for part in (knots[:, 1:], knots[:, :-1]))
        return on_error[1:] * peaks, on_error[1:] * before

    def _table(self, p: SimpleNamespace) -> RuleTable:
        knots = np.array([getattr(p, f"knots{side}") for side in range(self.partition.n_sides)])
        if self.partition.is_level and self.frame.setpoints:  # The outermost rules lie on the ends of the range.
            for side, end in enumerate(reversed(self.frame.setpoints)):
                knots[side] *= abs(end - self.partition.centre) / knots[side, -1]
        on_error, on_change = p.kp * (1 - p.pole), p.kp * (p.lead * (1 - p.pole) + p.pole)
        terms = {"e": on_error, "de": on_change, "dr": np.zeros_like(p.kp)}
        if self.frame.moves:
            terms["dr"] = on_change + p.surplus
        elif self.frame.steps:
            terms["dr"] = p.kick * (on_error + np.abs(on_change))
        terms["offset"], terms["du"] = np.zeros_like(p.kp), p.rate if self.frame.has_integral else np.zeros_like(p.kp)
        if self.has_offsets:
            at_peak, before = self._offset_scales(on_error, knots)
            terms["offset"][1:] = np.maximum(p.offset * at_peak, _LOWEST_OFFSET * before)
        terms = {name: self.sign * values for name, values in terms.items()} | {"u_prev": p.pole}
        kr = self.sign * p.feedforward * p.kp[0] if "feedforward" in self._declared else 0.0
        return RuleTable(self.partition, knots, terms, kr, self.sign * p.ka if self.frame.moves else 0.0)

    def table(self, vectors: Array) -> RuleTable:
        """The rules for one vector or rows of them, rounded as they will run."""
        table = self._table(self.parameters.values(vectors))
        return table if self._exact else table.rounded()

    def vector(self, table: RuleTable) -> Array:
        """The nearest member to some rules, or rows of them for a table of candidates."""
        terms = {name: self.sign * values for name, values in table.terms.items()}
        pole = np.clip(table.terms["u_prev"], *_POLES)
        on_error = np.maximum(terms["e"], 0.02 * np.abs(terms["e"]).max(axis=0) + 1e-60)
        kp = on_error / (1 - pole)
        values: dict[str, ArrayLike] = {
            "kp": kp,
            "pole": pole,
            "lead": (terms["de"] / kp - pole) / (1 - pole),
            "kick": terms["dr"] / (on_error + np.abs(terms["de"])),
            "surplus": terms["dr"] - terms["de"],
            "ka": self.sign * table.ka,
            "rate": np.maximum(terms["du"], 1e-4 * kp),
            "feedforward": self.sign * table.kr / kp[0],
            **{f"knots{side}": knots for side, knots in enumerate(table.knots)},
        }
        if self.has_offsets:
            at_peak, before = self._offset_scales(on_error, table.knots)
            values["offset"] = np.maximum(terms["offset"][1:], _LOWEST_OFFSET * before) / at_peak
        return self.parameters.vector(values, kp.shape[1] if kp.ndim > 1 else None)

    def _constants(self, vectors: Array) -> Constants:
        """What is always 0 is given as a plain number, so that its term drops out of the formula."""
        found = dict(self.table(vectors).constants(self.frame.setting["dt"]))
        for law in range(self.partition.n_laws):
            if not (law and self.has_offsets):
                found[f"OFFSET_{law}"] = 0.0
            if not self.frame.has_integral:
                found[f"DU_{law}"] = 0.0
        return found

    def around(self, starts: ArrayLike) -> SearchSpace:
        """The search space, with some vectors to start from."""
        spread = np.full(self.parameters.size, 0.5)
        if self.partition.levels:
            spread[:] = OUTER_SPREAD
        if self.partition.levels and not self.partition.is_level:
            # The middle law starts tuned, on a narrow ridge that a wide search would lose.
            middle = self._declared & {"kp", "lead", "pole", "kick", "rate", "feedforward"}
            spread[[self.parameters.place(name).start for name in middle]] = MIDDLE_SPREAD
        return SearchSpace(
            starts,
            lambda vector: self.table(vector).controller(self.frame),
            spread=spread,
            constants=self._constants,
            rules=self.partition.formula(self.frame.has_integral),
            scheduled=self.partition.is_level and bool(self.frame.setpoints),
        )


def rule_space(partition: Partition, scales: Scales) -> RuleSpace:
    """The rules on a partition, for a task."""
    return RuleSpace(partition, frame_of(scales), scales.sign, flat_top(partition.signal, scales))


class LinearRule:
    """One linear rule on exactly the signals that distilled rules get, for `tune`. It includes every PID."""

    @staticmethod
    def search_space(scales: Scales) -> SearchSpace:
        """A gain for each signal that the task offers."""
        if scales.coupling:
            return RowSpace(scales, 0).from_linearisation()
        space = rule_space(Partition(), scales)
        starts = [
            {"kp": 0.3 * gain, "lead": td * time / scales.dt, "rate": 0.3 * gain * scales.dt / (ti * time)}
            for time, gain in scales.horizons
            for ti, td in ((2.0, 0.2), (10.0, 1.0), (3.0, 1.0))
        ]
        return space.around(
            [
                space.parameters.vector(
                    {**start, "pole": 0, "kick": 0, "feedforward": 0, "surplus": 0, "ka": scales.feedforward[1]}
                )
                for start in starts
            ]
        )
