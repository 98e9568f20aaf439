"""From a teacher's runs on several channels to first rules: clusters give the knots, and least squares the laws."""

from itertools import combinations

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._rules import FLAT_TOP
from fuzzyctl.design._samples import SAMPLES_AFTER, TRACED_CASES
from fuzzyctl.design._sketch import Clusterer, Sketch, clustered, spaced
from fuzzyctl.design.coupled._gains import Gains, Record, fitted
from fuzzyctl.design.coupled._rows import ErrorPartition, Rows, Wiring
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, MultiFuzzyController, limit_rows
from fuzzyctl.loop.controller_linearisation import resting_rules
from fuzzyctl.loop.metrics import RECOVERED
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem


def _transients(problem: Problem, teacher: Controller, seed: int) -> list[Record]:
    """Each run until it has settled. Small steps weigh as much as large ones, and a command at a limit nothing."""
    cases = problem.draw(TRACED_CASES, np.random.default_rng([seed, Stream.TRACES]), Stream.DESIGN).quiet()
    runs, found = problem.run(teacher, cases), []
    low, high = limit_rows(problem.plant.input_limits, problem.plant.n_inputs).T
    all_errors, bands = np.abs(runs.errors).max(axis=2), problem.task.bands(cases.step)
    for run, (errors, band) in enumerate(zip(all_errors, bands, strict=True)):
        u = runs.u[run] - problem.plants[cases.variant[run]].rest_input()
        largest = np.abs(u / problem.scales.commands).max()
        if not (largest and errors[-1] < errors.max()):
            continue
        is_busy = errors >= (band if cases.step[run] else max(band, RECOVERED * errors.max()))
        busy, start = slice(np.flatnonzero(is_busy).max(initial=0) + SAMPLES_AFTER), runs.y[run, 0]
        weights = np.where(((runs.u[run] > low) & (runs.u[run] < high)).all(axis=1), 1 / largest, 0.0)
        found.append(
            Record.of(problem.channels, runs.r[run, busy] - start, runs.y[run, busy] - start, u[busy], weights[busy])
        )
    if not found:
        raise FuzzyctlError("the teacher diverges or does nothing in every case of the task; tune it first.")
    return found


def _law_at_rest(teacher: Controller, wiring: Wiring) -> tuple[Gains, Array] | None:
    """The law and kr of a teacher that is wired as the rules will be. Samples at the limits would only blur those."""
    if not isinstance(teacher, MultiFuzzyController):
        return None
    inputs, outputs = ([variable.name for variable in own] for own in (teacher.system.inputs, teacher.system.outputs))
    if (inputs[: len(wiring.read)], outputs) != (wiring.read, wiring.concluded):
        return None
    return wiring.gains(resting_rules(teacher, teacher.origin).matrix), np.array(teacher.kr)


class RowSketcher:
    """Clusters the teacher's samples by the partition's signal and the first command, and proposes rules."""

    def __init__(self, problem: Problem, teacher: Controller, clusterer: Clusterer | None, seed: int) -> None:
        parts, self._problem = _transients(problem, teacher, seed), problem
        self._at_rest = _law_at_rest(teacher, Wiring(problem.scales))
        self._record = Record.joined(parts)
        self._errors = self._record.signals["e"][:, list(problem.channels.tracked)]
        self._signal = ErrorPartition.of(problem.channels, 0).values(self._errors)
        shares = np.concatenate([np.full(len(part.u), 1 / len(part.u)) for part in parts])
        points = np.column_stack([self._signal, self._record.u[:, 0]])
        self._points, self._labels, self._centres = clustered(points, shares, 0.0, clusterer, seed)

    def _fitted(self, partition: ErrorPartition, knots: Array) -> Sketch[Rows]:
        """The outer laws get gains on the tracked errors and offsets of their own. A free fit of all would be loose."""
        problem, tracked = self._problem, list(self._problem.channels.tracked)
        shares, signs = partition.shares(knots[None], self._signal)
        terms = np.column_stack([self._errors, signs if partition.has_offsets else np.zeros_like(signs)])
        further = (shares[:, 1:, None] * terms[:, None]).reshape(len(terms), -1)
        fit = fitted(self._record, problem.channels, problem.scales.needs_integral, further)
        middle, kr = self._at_rest or (fit.gains, fit.kr)
        laws = [middle]
        for own in fit.further.reshape(len(fit.further), partition.levels, terms.shape[1]).transpose(1, 0, 2):
            e = middle.e.copy()
            e[:, tracked] += own[:, :-1]
            laws.append(middle._replace(e=e, offset=own[:, -1]))
        return Sketch(self._points, self._labels, Rows(partition, knots, laws, kr), fit.misfit)

    def on(self, partition: ErrorPartition) -> list[Sketch[Rows]]:
        """Rules for each choice of knots among the clusters' centres, the best fit first."""
        if not partition.levels:
            return [self._fitted(partition, np.zeros(0))]
        least = FLAT_TOP * self._problem.scales.steps[0]
        places = spaced(self._centres, partition.levels + 2, least, np.abs(self._signal).max())
        found = [self._fitted(partition, np.array(knots)) for knots in combinations(places, partition.levels + 1)]
        return sorted(found, key=lambda sketch: sketch.misfit)
