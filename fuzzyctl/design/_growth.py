"""Grow a tree of regions: the teacher's samples propose each split, and refinement in closed loop decides."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._cost import near_rest_objective
from fuzzyctl.design._filtering import Filters
from fuzzyctl.design._linear_starts import linear_starts
from fuzzyctl.design._region_space import RegionSpace
from fuzzyctl.design._search import EarlyStop
from fuzzyctl.design._starts import starts_for
from fuzzyctl.design.initial_rules import Clusterer, InitialRules, RuleFitter
from fuzzyctl.design.partition import Partition, RuleTree
from fuzzyctl.design.regions import Proposal, RegionFitter, inherited, region_signals
from fuzzyctl.design.rule_base import Gains, RuleBase, Wiring
from fuzzyctl.design.samples import Samples
from fuzzyctl.design.trials import PRICE_OF_RULES, Refined, Trials
from fuzzyctl.loop import Controller
from fuzzyctl.task import Kind
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.symmetry import is_odd, reads_its_state

_TRIED = 2  # proposals, in each round
_KNOT_CHOICES = 3
_NARROWER = (1.0, 0.5)  # factors on the knots, since the law at rest knows no bound
_AT_BOUND = 0.02  # of an output's range
_OFTEN = 0.08  # of a region's samples
_INSIDE = 0.95  # of the way from the rest to a bound
_OVERRIDES = ((0.7, 0.25), (0.4, 0.1))  # the shares of an output's last change and of its distance that a sample undoes


class Regions(NamedTuple):
    """How rules on regions are made for one problem.

    Attributes
    ----------
    kinds : the terms of their laws
    """

    fitter: RegionFitter
    wiring: Wiring
    kinds: tuple[str, ...]

    @classmethod
    def of(
        cls,
        problem: Problem,
        samples: Samples,
        kinds: Sequence[str],
        seed: int,
        clusterer: Clusterer | None,
        *,
        symmetric: bool,
        fitted_kinds: Sequence[str],
    ) -> Self:
        """Least squares fits only the `fitted_kinds` of terms."""
        origin = problem.rest_outputs[0]
        samples = samples.with_mirror_images(origin) if symmetric else samples
        signals = region_signals(
            samples, origin.tolist(), (problem.plant.wrap_periods > 0).tolist(), rates="de" in fitted_kinds
        )
        clusters = RuleFitter(samples, has_integral=False, seed=seed, clusterer=clusterer)
        fitter = RegionFitter(samples, clusters, signals, fitted_kinds, symmetric)
        wiring = Wiring.of(replace(problem.scales, needs_integral="du" in kinds))
        seen = {kind: np.abs(samples.signals[kind]).max(axis=0) for kind in ("e", "de")}
        reach = {kind: np.where(own > 0, own, wiring.reach[kind]) for kind, own in seen.items()}
        return cls(fitter, replace(wiring, reach={**wiring.reach, **reach, "y": reach["e"]}), tuple(kinds))

    def space(self, rules: RuleBase) -> RegionSpace:
        """That of some rules' tree."""
        fitter = self.fitter
        return RegionSpace(rules.tree, rules.knots, self.wiring, fitter.samples, self.kinds, symmetric=fitter.symmetric)


def _joined(inner: RuleBase, outer: RuleBase, is_inner: Array) -> RuleBase:
    """Rules on one tree, with some of their laws from the first and the others from the second."""
    parts = (np.where(is_inner[:, None, None], a, b) for a, b in zip(inner.gains, outer.gains, strict=True))
    return replace(inner, gains=Gains(*parts))


class TreeGrower:
    """Starts from the best law near rest, and splits regions for as long as the further rules earn their place.

    Where the outputs give the whole state and no integral is needed, the laws have no memory.

    Attributes
    ----------
    initial : the fit from which the last kept tree came
    """

    def __init__(self, trials: Trials, samples: Samples, clusterer: Clusterer | None, filters: Filters) -> None:
        self._trials = trials
        self._problem = trials.problem
        self._filters = filters
        scales = self._problem.scales
        seen = ["e"] if reads_its_state(self._problem.plant) else ["e", "de"]
        memory = ["de", "u_prev"] if "de" in seen or scales.needs_integral else []
        follows = bool({Kind.STEP, Kind.MOVE} & set(scales.kinds))
        kinds = ["e", *memory, *["dr"] * follows, *(["du", *["kr"] * follows] if scales.needs_integral else [])]
        symmetric = is_odd(self._problem)
        self.regions = Regions.of(
            self._problem, samples, kinds, trials.seed, clusterer, symmetric=symmetric, fitted_kinds=seen
        )
        self.initial: InitialRules = self.regions.fitter.fit(RuleTree(), {})
        self._near_rest = self._tuned_near_rest()

    def _tuned_near_rest(self) -> Refined:
        problem = self._problem
        scales = problem.scales if "de" in self.regions.kinds else replace(problem.scales, signals=self.regions.kinds)
        objective = near_rest_objective(problem)
        if not scales.coupling:
            single = starts_for(scales).rule_space(Partition(), problem.scales)
            return self._trials.refine(
                single, single.from_plant(problem.scales), self._filters, "near rest", objective=objective
            )
        laws = [RuleBase(RuleTree(), {}, Gains.stacked([law])) for law in linear_starts(scales)]
        # Small steps hardly limit kr, which would then ruin the large ones.
        space = self.regions._replace(kinds=tuple(set(self.regions.kinds) - {"kr"})).space(self.initial.rules)
        starts = [space.vector(rules) for rules in (self.initial.rules, *laws)]
        return self._trials.refine(space, space.around(starts), self._filters, "near rest", objective=objective)

    def _refine(self, bases: Sequence[RuleBase], like: Refined, origin: str, stop: EarlyStop | None = None) -> Refined:
        space = self.regions.space(bases[0])
        starts = list(dict.fromkeys(tuple(space.vector(rules)) for rules in bases))
        return self._trials.refine(space, space.around(starts), Filters.of(like.controller), origin, early_stop=stop)

    def _starts(self, fits: Sequence[InitialRules], simpler: RuleBase) -> list[RuleBase]:
        """For each choice of knots: the fitted laws around the one at rest; the old laws; and the old with the new."""
        found = []
        for fit in fits:
            tree = fit.rules.tree
            old = inherited(simpler, tree, fit.rules.knots, self.regions.fitter.samples)
            at_rest = np.arange(tree.n_leaves) == 0
            is_old = np.array([path in simpler.tree.paths for path in tree.paths])
            found += self._holding_bounds(old)
            found += [_joined(old, fit.rules, kept) for kept in (at_rest, at_rest | is_old)]
        return [*found, old]

    def _holding_bounds(self, rules: RuleBase) -> list[RuleBase]:
        """Override control: where the teacher often keeps an output at a bound, the law regulates it there.

        Its samples then hardly differ in that output, so least squares cannot find such a law.
        """
        problem = self._problem
        coupling = problem.scales.coupling
        if coupling is None or "u_prev" not in self.regions.kinds:
            return []
        samples = self.regions.fitter.samples
        degrees = rules.tree.degrees(rules.knots, samples.signal)
        found = [replace(rules, gains=Gains(*map(np.copy, rules.gains))) for _ in _OVERRIDES]
        holds_any = False
        for i, name in enumerate(problem.channels.outputs):
            first = coupling.responses[np.abs(coupling.responses[:, i]).any(axis=1).argmax(), i]
            j = int(np.abs(first * problem.scales.commands).argmax())
            y = samples.signals["y"][:, i]
            bounds = np.array(problem.task.bounds.get(name, (-np.inf, np.inf)))
            shares = (np.abs(y - bounds[:, None]) < _AT_BOUND * np.ptp(y)) @ degrees / (degrees.sum(axis=0) + 1e-9)
            for leaf in np.flatnonzero(shares.max(axis=0)[1:] > _OFTEN) + 1:
                holds_any = True
                distance = _INSIDE * (bounds[shares[:, leaf].argmax()] - problem.rest_outputs[0, i])
                for own, (damping, pull) in zip(found, _OVERRIDES, strict=True):
                    law = own.gains.at(int(leaf))
                    for part in law:
                        part[j] = 0.0
                    law.u_prev[j] = 1.0
                    law.dr[j] = -own.feedforward["kr"][j] if "kr" in own.feedforward else 0.0
                    law.de[j, i] = damping / first[j]
                    law.e[j, i] = pull / first[j]
                    law.offset[j] = pull / first[j] * distance
        narrower = [{signal: share * knots for signal, knots in rules.knots.items()} for share in _NARROWER]
        return [replace(own, knots=knots) for own in found for knots in narrower] if holds_any else []

    def _tried(self, proposal: Proposal, simpler: Refined) -> tuple[Refined, InitialRules]:
        fits = proposal.fits[:_KNOT_CHOICES]
        share = PRICE_OF_RULES * (fits[0].rules.tree.n_rules ** 2 - simpler.rules.tree.n_rules**2)
        stop = None if simpler.rules.tree.is_leaf else EarlyStop(simpler.trial.cost, share / 2)
        return self._refine(self._starts(fits, simpler.rules), simpler, "regions", stop), fits[0]

    @staticmethod
    def _merit(result: Refined) -> float:
        return result.trial.cost * (1 + PRICE_OF_RULES * result.rules.tree.n_rules**2)

    def grown(self, max_rules: int) -> Refined | None:
        """The best tree; None if not even one split is allowed."""
        best = None
        while proposals := self.regions.fitter.proposals((best or self._near_rest).rules, max_rules):
            tried = [self._tried(proposal, best or self._near_rest) for proposal in proposals[:_TRIED]]
            winner, fit = min(tried, key=lambda pair: self._merit(pair[0]))
            if best and self._merit(winner) >= self._merit(best):
                break
            # Unless it is tuned to the end, a larger tree would be given the credit for merely tuning on.
            best = min(winner, self._refine([winner.rules], winner, "clusters"), key=self._merit)
            self.initial = fit
        return best

    def fitted(self) -> Controller:
        """The `initial` rules, as least squares left them."""
        return self._filters.around(self.initial.rules.controller(self.regions.wiring))

    def without_teacher(self, tree: RuleTree) -> Refined:
        """What the same refinement makes of that tree from evenly spaced knots, with the law at rest in every leaf."""
        samples = self.regions.fitter.samples
        knots = {}
        for partition in tree.partitions:
            reach = np.abs(samples.signal(partition.signal) - partition.centre).max()
            knots[partition.signal] = np.tile(np.linspace(0, reach, partition.levels + 3)[1:-1], (2, 1))
        return self._refine([inherited(self._near_rest.rules, tree, knots, samples)], self._near_rest, "even knots")
