"""The coordinates of SISO rules: each law is searched as the PID that it is, since those numbers act apart."""

from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.design._parameters import Linear, Log, Parameter, Signed
from fuzzyctl.design._rule_space import FRICTION, OUTER_SPREAD, PartitionSpace
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.partition import Partition, RuleTree
from fuzzyctl.design.rule_base import Gains, RuleBase, Wiring
from fuzzyctl.task import Scales

MIDDLE_SPREAD = 0.02
_SINGLE_SPREAD = 0.5
_POLES = (-0.8, 0.97)  # of the weight on u_prev. Below these the command rings.
_LOWEST_OFFSET = -0.5  # times the command that e gives at the knot before, so that no rule pushes the wrong way


def siso_terms(gains: Gains) -> dict[str, Array]:
    """The one entry of each 1 x 1 gain, in each leaf."""
    return {part: values[:, 0, 0] for part, values in gains._asdict().items()}


def siso_gains(terms: Mapping[str, Array]) -> Gains:
    """The inverse of `siso_terms`."""
    return Gains(**{part: values[:, None, None] for part, values in terms.items()})


class PIDSpace(PartitionSpace):
    """SISO rules on one partition.

    Parameters
    ----------
    flat_top : the least distance from the centre within which the law is linear
    sign : of the plant's gain
    steps : whether the rules must follow steps, and so weigh the reference
    moves : if they must follow moves, `Scales.feedforward`
    """

    def __init__(
        self,
        partition: Partition,
        wiring: Wiring,
        flat_top: float,
        sign: float,
        *,
        steps: bool = True,
        moves: tuple[float, float] | None = None,
    ) -> None:
        self.sign = sign
        n = partition.n_branches
        declared: dict[str, Parameter] = {
            "kp": Log(size=n),
            "lead": Signed(0.5, size=n),  # the derivative time, in samples
            "pole": Linear(0.3, *_POLES, size=n),
        }
        if moves:  # The gain on dr is that on de, which makes an error of speed, and this much more.
            speed, acceleration = moves
            declared |= {
                "surplus": Signed(0.5 * speed / wiring.setting["dt"], size=n),
                "ka": Linear(0.4 * acceleration),
            }
        elif steps:
            declared["kick"] = Linear(0.4, size=n)  # the gain on dr, over those on e and de together
        declared |= self.knot_parameters(partition, flat_top)
        if partition.has_offsets:
            declared["offset"] = Signed(0.5, size=n - 1)  # over the command that e gives at the rule's peak
        if wiring.summed:
            declared["rate"] = Log(size=n)  # du's gain
        if wiring.summed and steps:
            declared["feedforward"] = Signed(0.3)  # kr over the middle kp
        super().__init__(RuleTree(partition), wiring, declared)

    @property
    def friction(self) -> float:
        """The unit of an offset on dr."""
        return FRICTION * float(np.max(self.wiring.reach["u"]))

    def _offset_scales(self, on_error: Array, knots: Array) -> tuple[Array, Array]:
        """For each outer law, the command that e gives at its peak, and at the knot before."""
        if self.tree.partition.kind == "dr":
            return (np.full_like(on_error[1:], self.friction),) * 2
        peaks, before = (part.reshape(-1, *knots.shape[2:]) for part in (knots[:, 1:], knots[:, :-1]))
        return on_error[1:] * peaks, on_error[1:] * before

    def from_knots(self, p: SimpleNamespace, knots: Array) -> tuple[Gains, dict[str, Array]]:
        on_error = p.kp * (1 - p.pole)
        on_change = p.kp * (p.lead * (1 - p.pole) + p.pole)
        terms = {"e": on_error, "de": on_change, **{part: np.zeros_like(p.kp) for part in ("dr", "du", "offset")}}
        feedforward = {}
        if "surplus" in self.declared:
            terms["dr"] = on_change + p.surplus
            feedforward["ka"] = p.ka
        if "kick" in self.declared:
            terms["dr"] = p.kick * (on_error + np.abs(on_change))
        if "offset" in self.declared:
            at_peak, before = self._offset_scales(on_error, knots)
            terms["offset"][1:] = np.maximum(p.offset * at_peak, _LOWEST_OFFSET * before)
        if "rate" in self.declared:
            terms["du"] = p.rate
        if "feedforward" in self.declared:
            feedforward["kr"] = p.feedforward * p.kp[0]
        gains = siso_gains({part: self.sign * values for part, values in terms.items()} | {"u_prev": p.pole})
        return gains, {name: np.array([[self.sign * gain]]) for name, gain in feedforward.items()}

    def vector(self, rules: RuleBase) -> Array:
        """The nearest member to some rules, or rows of them for rules with an axis of candidates."""
        terms = {part: self.sign * values for part, values in siso_terms(rules.gains).items()}
        feedforward = {name: self.sign * gain[0, 0] for name, gain in rules.feedforward.items()}
        pole = np.clip(rules.gains.u_prev[:, 0, 0], *_POLES)
        on_error = np.maximum(terms["e"], 0.02 * np.abs(terms["e"]).max(axis=0) + 1e-60)
        kp = on_error / (1 - pole)
        values: dict[str, ArrayLike] = {
            "kp": kp,
            "pole": pole,
            "lead": (terms["de"] / kp - pole) / (1 - pole),
            "kick": terms["dr"] / (on_error + np.abs(terms["de"])),
            "surplus": terms["dr"] - terms["de"],
            "ka": feedforward.get("ka", 0.0),
            "rate": np.maximum(terms["du"], 1e-4 * kp),
            "feedforward": feedforward.get("kr", 0.0) / kp[0],
            **self.knot_values(rules),
        }
        if "offset" in self.declared:
            at_peak, before = self._offset_scales(on_error, rules.root_knots)
            values["offset"] = np.maximum(terms["offset"][1:], _LOWEST_OFFSET * before) / at_peak
        return self.parameters.vector(values, kp.shape[1] if kp.ndim > 1 else None)

    def spread(self) -> Array:
        partition = self.tree.partition
        spread = np.full(self.parameters.size, OUTER_SPREAD if partition.levels else _SINGLE_SPREAD)
        if partition.levels and not partition.is_operating_point:
            # The middle law starts tuned, on a narrow ridge that a wide search would lose.
            middle = self.declared.keys() & {"kp", "lead", "pole", "kick", "rate", "feedforward"}
            spread[[self.parameters.place(name).start for name in middle]] = MIDDLE_SPREAD
        return spread

    def bolder(self, vector: Array) -> Array:
        change = np.zeros_like(vector)
        change[self.parameters.place("kp")] = 1.0
        return change

    def from_plant(self, scales: Scales) -> SearchSpace:
        plain = {"pole": 0, "kick": 0, "feedforward": 0, "surplus": 0, "ka": scales.feedforward[1]}
        starts = [
            {"kp": 0.3 * gain, "lead": td * time / scales.dt, "rate": 0.3 * gain * scales.dt / (ti * time), **plain}
            for time, gain in scales.horizons
            for ti, td in ((2.0, 0.2), (10.0, 1.0), (3.0, 1.0))
        ]
        return self.around([self.parameters.vector(start) for start in starts])
