"""The coordinates of MIMO rules, which are those of a static decoupler.

Commands are mixed by the inverse of the plant's gain, so that each loop is nearly alone and small cross terms are
small numbers. Each output then has one gain of any size, and the rest of its column is measured against that.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.design._linear_starts import linear_starts
from fuzzyctl.design._parameters import Linear, Log, Parameter, Parameters, Signed
from fuzzyctl.design._rule_space import FRICTION, PartitionSpace, flat_top
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.initial_rules import MIMO_POLES
from fuzzyctl.design.pairing import summed_inputs
from fuzzyctl.design.partition import Partition, RuleTree
from fuzzyctl.design.rule_base import Gains, RuleBase, Wiring
from fuzzyctl.task import Kind, Scales

FIRST_SPREAD = 0.3
_REFINING_SPREAD = 0.1
_CROSS_SPREAD = 0.3  # of the others
_SMALLEST_GAIN = 1e-6  # A gain of 1 makes a large command of the largest step.
_LEAST_HOME = 0.05  # of the largest entry in its column
_LEAD = 0.1  # of the time in which a loop answers: the unit of a derivative time


def _mixing(gain: Array, commands: Array, step: float) -> Array:
    """Columns that each move one tracked output, by an amount that suits its units; and then any that move none."""
    from scipy.linalg import null_space

    alone = np.linalg.pinv(gain * commands)
    spare = null_space(gain * commands)
    return commands[:, None] * np.hstack([alone / np.abs(alone).max(axis=0), spare]) / step


def _columns(is_home: Array, home: Array, cross: Array) -> Array:
    """A matrix from each column's entry in its own loop, and from the others as shares of that."""
    found = np.empty((*is_home.shape, *home.shape[1:]))
    found[:] = home
    found[~is_home] = cross * np.abs(found[~is_home])
    return found


def _home_and_cross(is_home: Array, columns: Array, least: float) -> tuple[Array, Array]:
    """The inverse of `_columns`."""
    home = columns.T[is_home.T]
    size = np.maximum(np.abs(home), np.maximum(_LEAST_HOME * np.abs(columns).max(axis=0), least))
    return np.copysign(size, home), (columns / size)[~is_home]


def spreads(parameters: Parameters, usual: float) -> Array:
    """The first changes of a search. Cross terms get small ones, so that each loop is first tuned by itself."""
    found = np.full(parameters.size, usual)
    for name in parameters.names:
        if name.startswith("cross"):
            found[parameters.place(name)] *= _CROSS_SPREAD
    return found


class Decoupler:
    """Between the `Gains` of a law and named parameters, whose names end in the number of its leaf."""

    def __init__(self, scales: Scales) -> None:
        assert scales.coupling is not None
        self._scales = scales
        self._coupling = coupling = scales.coupling
        self._tracked = list(coupling.channels.tracked)
        self._mixing = _mixing(coupling.gain, np.array(scales.commands), scales.steps[1])
        summed = summed_inputs(coupling)
        self._summing = np.zeros_like(coupling.gain.T)  # Its columns act as the first of the mixing do.
        self._summing[summed] = np.linalg.solve(
            coupling.gain[:, summed], coupling.gain @ self._mixing[:, : len(summed)]
        )
        homes = np.abs(coupling.responses @ self._mixing).max(axis=0).argmax(axis=1)
        homes[self._tracked] = range(len(self._tracked))
        self._is_home = np.arange(len(self._mixing))[:, None] == homes  # for each output, its own loop
        self._follows = Kind.STEP in scales.kinds or Kind.MOVE in scales.kinds

    def declared(self, leaf: int = 0) -> dict[str, Parameter]:
        """The parameters of one law."""
        n_inputs, n_outputs = self._is_home.shape
        n_tracked = len(self._tracked)
        found: dict[str, Parameter] = {
            "gain": Signed(_SMALLEST_GAIN, size=n_outputs),
            "cross": Signed(0.4, size=(n_inputs - 1) * n_outputs),
            "lead": Signed(max(0.5, _LEAD * self._scales.quick[0] / self._scales.dt), size=n_inputs * n_outputs),
            "pole": Linear(0.3, *MIMO_POLES, size=n_inputs),
        }
        if self._follows:
            found["kick"] = Linear(0.4, size=n_inputs * n_tracked)
        if self._scales.needs_integral:
            found |= {"rate": Log(size=n_tracked), "cross_rate": Signed(0.3, size=(n_tracked - 1) * n_tracked)}
        return {f"{name}{leaf}": parameter for name, parameter in found.items()}

    def feedforward_declared(self) -> dict[str, Parameter]:
        """Those of kr, which only a law with an integral can make use of."""
        size = len(self._mixing) * len(self._tracked)
        return {"feedforward": Signed(0.3, size=size)} if self._follows and self._scales.needs_integral else {}

    def _mixed(self, columns: Array) -> Array:
        return np.tensordot(self._mixing, columns, 1)

    def _kick_unit(self, size: Array, kd: Array) -> Array:
        return (size + np.abs(kd).max(axis=0))[self._tracked]

    def gains(self, p: SimpleNamespace, leaf: int = 0) -> Gains:
        """The law of some parameters' values."""
        own = {name.removesuffix(str(leaf)): getattr(p, name) for name in self.declared(leaf)}
        size = np.abs(own["gain"])
        kp = _columns(self._is_home, own["gain"], own["cross"])
        kd = size * own["lead"].reshape(kp.shape)
        dr = du = np.zeros_like(kp[:, self._tracked])
        if "kick" in own:
            dr = own["kick"].reshape(dr.shape) * self._kick_unit(size, kd)
        if "rate" in own:
            rates = own["rate"]
            if self._coupling.is_unstable:  # Its integrals may have to push against its gain.
                rates = np.copysign(rates, own["gain"][self._tracked])
            is_home = np.eye(len(self._tracked), dtype=bool)
            du = np.tensordot(self._summing, _columns(is_home, rates, own["cross_rate"]), 1)
        return Gains.of_pid(self._mixed(kp), self._mixed(kd), own["pole"][:, None], self._mixed(dr), du)

    def _for_untracked(self, middle: Gains) -> Array:
        """The feedforward that cancels what the law makes of untracked outputs which move with a reference."""
        others = list(self._coupling.channels.untracked)
        return np.einsum("jo...,ot->jt...", middle.kp[:, others], self._coupling.resting[others])

    def feedforward(self, p: SimpleNamespace, middle: Gains) -> dict[str, Array]:
        """That of a `RuleBase`. `middle` is the law at rest, which is leaf 0."""
        if not self.feedforward_declared():
            return {}
        size = np.abs(p.gain0)[self._tracked]
        return {"kr": self._mixed(p.feedforward.reshape(middle.du.shape) * size) + self._for_untracked(middle)}

    def values(self, law: Gains, kr: Array | None = None, leaf: int = 0) -> dict[str, ArrayLike]:
        """The nearest parameters to a law. Without `kr`, its feedforward is only that for the untracked outputs."""
        kp, kd, dr = (np.linalg.solve(self._mixing, rows) for rows in (law.kp, law.kd, law.dr))
        du = np.linalg.solve(self._coupling.gain @ self._summing, self._coupling.gain @ law.du)
        gain, cross = _home_and_cross(self._is_home, kp, _SMALLEST_GAIN)
        size = np.abs(gain)
        rate, cross_rate = _home_and_cross(np.eye(len(du), dtype=bool), du, 1e-4 * size[self._tracked].min())
        found = {"gain": gain, "cross": cross, "lead": kd / size, "pole": law.u_prev}
        found |= {"kick": dr / self._kick_unit(size, kd), "rate": np.abs(rate), "cross_rate": cross_rate}
        own = np.zeros_like(dr) if kr is None else np.linalg.solve(self._mixing, kr - self._for_untracked(law))
        named = {f"{name}{leaf}": np.ravel(value) for name, value in found.items()}
        return {**named, "feedforward": np.ravel(own / size[self._tracked])}


class DecoupledSpace(PartitionSpace):
    """MIMO rules on one partition."""

    def __init__(self, partition: Partition, scales: Scales) -> None:
        self._decoupler = Decoupler(scales)
        declared = self._decoupler.feedforward_declared()
        for leaf in range(partition.n_branches):
            declared |= self._decoupler.declared(leaf)
        declared |= self.knot_parameters(partition, flat_top(partition, scales))
        if partition.has_offsets:
            declared["offsets"] = Signed(0.3, size=(partition.n_branches - 1) * len(scales.commands))
        super().__init__(RuleTree(partition), Wiring.of(scales), declared)

    def _offset_unit(self, gains: Gains, knots: Array) -> Array:
        """For each actuator, what the middle law makes of the error where the next one peaks; on dr, a set share."""
        on_error = gains.e[0][:, self.wiring.channels.tracked]
        if self.tree.partition.kind == "dr":
            return (FRICTION * np.ones_like(on_error).T * self.wiring.reach["u"]).T
        return on_error * knots[0, 1]

    def from_knots(self, p: SimpleNamespace, knots: Array) -> tuple[Gains, dict[str, Array]]:
        gains = Gains.stacked([self._decoupler.gains(p, leaf) for leaf in range(self.tree.n_leaves)])
        if "offsets" in self.declared:
            gains.offset[1:] = p.offsets.reshape(gains.offset[1:].shape) * self._offset_unit(gains, knots)
        return gains, self._decoupler.feedforward(p, gains.at(0))

    def vector(self, rules: RuleBase) -> Array:
        values = self.knot_values(rules)
        for leaf in reversed(range(self.tree.n_leaves)):  # The middle law gives the feedforward.
            values |= self._decoupler.values(rules.gains.at(leaf), rules.feedforward.get("kr"), leaf)
        if "offsets" in self.declared:
            unit = self._offset_unit(rules.gains, rules.root_knots)
            values["offsets"] = np.ravel(rules.gains.offset[1:] / np.where(unit == 0, np.inf, unit))
        return self.parameters.vector(values)

    def spread(self) -> Array:
        return spreads(self.parameters, _REFINING_SPREAD)

    def bolder(self, vector: Array) -> Array:
        change = np.zeros_like(vector)
        for place in (self.parameters.place(f"gain{leaf}") for leaf in range(self.tree.n_leaves)):
            change[place] = np.sign(vector[place])
        return change

    def from_plant(self, scales: Scales) -> SearchSpace:
        starts = [self.parameters.vector(self._decoupler.values(law)) for law in linear_starts(scales)]
        return replace(self.around(starts), spread=spreads(self.parameters, FIRST_SPREAD))
