"""Other numbers in a system's packed array, without building, checking and packing a system for each."""

from copy import copy
from dataclasses import fields

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.fuzzy import _layout as layout
from fuzzyctl.fuzzy import packing
from fuzzyctl.fuzzy._blocks import infer_rows
from fuzzyctl.fuzzy._sweep import ROW, TOTALS
from fuzzyctl.fuzzy._table import triangles
from fuzzyctl.fuzzy.inference import inference_for
from fuzzyctl.fuzzy.interval import _kernel as type2_kernel
from fuzzyctl.fuzzy.interval.packing import knots_of
from fuzzyctl.fuzzy.interval.sets import edges_of, ends_of
from fuzzyctl.fuzzy.numbers import Numbering, Numbers, places_of
from fuzzyctl.fuzzy.rules import Clause
from fuzzyctl.fuzzy.sets import FuzzySet
from fuzzyctl.fuzzy.system import FuzzySystem
from fuzzyctl.fuzzy.variables import Variable

_FEW_POINTS = 1500
_KNOTS_PER_PARAMETER = 32  # at most, of a type-2 set with curved edges


class _Table:
    """The table path, on which each node is a knot of some set, and each cell is a rule's conclusion."""

    def __init__(self, numbering: Numbering) -> None:
        system = numbering.system
        self._numbering = numbering
        self._template = system.packed
        parts = packing.table_parts(system)
        links: list[tuple[int, int]] = []
        for variable, own in zip(numbering.variables.values(), parts, strict=True):
            knots = {
                term.params[i]: numbering.slices[variable.name, name].start + i
                for name, term in variable.sets.items()
                for i in places_of(term)
            }
            nodes = zip(np.r_[own.nodes], self._template[own.nodes].tolist(), strict=True)
            links += [(at, knots[node]) for at, node in nodes if node in knots]
        self._nodes, self._knots = np.array(links, dtype=int).reshape(-1, 2).T
        self._above = np.concatenate([np.r_[own.nodes][1:] for own in parts])
        self._below = np.concatenate([np.r_[own.nodes][:-1] for own in parts])
        self._outputs = parts[len(system.inputs) :]
        shape = [len(variable.terms) + 1 for variable in system.inputs]
        cells = []
        for rule, output, _ in numbering.conclusions:
            named = {clause.variable: clause.term for clause in system.rules[rule].clauses}
            cell = np.ravel_multi_index([list(v.terms).index(named[v.name]) for v in system.inputs], shape)
            cells.append(self._outputs[output].entries.start + cell)
        self._cells = np.array(cells)
        peaks = [found[1] for output in system.outputs if (found := packing.output_partition(output))]
        self._peaks = np.concatenate(peaks)
        self._first_peak = np.cumsum([0, *map(len, peaks)])[[own.output for own in numbering.conclusions]]

    def packed(self, numbers: Numbers) -> Array | None:
        """None if the numbers are no longer those of a table."""
        p = self._template.copy()
        p[self._nodes] = numbers.values[self._knots]
        if numbers.values[self._numbering.weights].min() < 1 or (p[self._above] <= p[self._below]).any():
            return None
        for output in self._outputs:
            p[output.nodes.start : output.entries.start] = triangles(p[output.nodes]).ravel()
        p[self._cells] = self._peaks[self._first_peak + numbers.choices]
        return p


class _Output:
    """The block of one output, with a place for every term that its rules may come to conclude."""

    def __init__(self, numbering: Numbering, output: int) -> None:
        self._system = numbering.system
        self._original = self._system.outputs[output]
        self.name = self._original.name
        own = [(k, found) for k, found in enumerate(numbering.conclusions) if found.output == output]
        hedges = list(dict.fromkeys((found.clause.negated, found.clause.power) for _, found in own))
        names = numbering.names[output]
        self.clauses = [Clause(self.name, name, *hedge) for hedge in hedges for name in names]
        self._conclusions = np.array([k for k, _ in own], dtype=int)
        self._rules = np.array([found.rule for _, found in own], dtype=int)
        self._first = np.array([len(names) * hedges.index(found.clause[2:]) for _, found in own], dtype=int)
        self._how = packing.output_codes(self._system, self._original)
        self._is_weighted = self._system.methods(self.name).is_weighted
        self._latest: tuple[Variable, int, bool] | None = None
        self._latest_written = np.zeros(0), np.zeros(0, int)

    def _records(self, output: Variable, clause: Clause) -> list[list[float]]:
        if clause.term in output.consequents:
            ends = ends_of(output.consequents[clause.term])[: 1 + self._system.is_type2]
            return [list(end.row(len(self._system.inputs))) for end in ends]
        return _records(self._system, output, clause)

    def _written(self, at: int, output: Variable, is_brief: bool) -> tuple[Array, Indices]:
        """The size of the stored terms, those, and the block; and the places of each term's first and last record."""
        records = [self._records(output, clause) for clause in self.clauses]
        stored: list[float] = []
        places: dict[tuple[float, ...], tuple[int, int]] = {}
        keys = [tuple(value for record in own for value in record) for own in records]
        for key, own in zip(keys, records, strict=True):
            if key not in places:
                places[key] = at + len(stored), at + len(stored) + len(key) - len(own[-1])
                stored += key
        found = np.array([places[key] for key in keys], dtype=int).reshape(-1, 2)
        n = self._rules.size
        if self._system.is_type2:
            knots = knots_of(output).tolist() if output.sets else []
            head = [bool(knots), *self._how[:2], self._how.resolution, n, len(knots)]
            block = [*head, *[0.0] * (type2_kernel.CONCLUSION * n), *knots]
        elif self._is_weighted:
            block = [*self._how, n, *[0.0] * (2 * n)]
        else:
            block = [
                *self._how,
                *self._mamdani(at + len(stored) + len(self._how), output, found[:, 0].tolist(), is_brief),
            ]
        return np.array([len(stored), *stored, *block]), found

    def _mamdani(self, at: int, output: Variable, places: list[int], is_brief: bool) -> list[float]:
        """For few points, straight sides that have moved are swept sooner than they are tabulated anew."""
        is_straight = all(term.is_linear for term in output.sets.values())
        narrow = [term for term in output.sets.values() if not _is_plainly_wide(term, *output.range)]
        singletons = sorted({place for term in narrow for place in term.singletons(*output.range).tolist()})
        concluded: dict[Clause, list[int]] = {clause: [] for clause in self.clauses}
        if self.clauses:
            concluded[self.clauses[0]] = self._rules.tolist()
        at_place = dict(zip(self.clauses, places, strict=True))
        tabulated = not (is_straight and is_brief) or output.terms == self._original.terms
        return packing.mamdani_block(at, output, self._how, concluded, at_place, tuple(singletons), tabulated)

    def block(self, at: int, output: Variable, choices: Indices, is_brief: bool) -> tuple[Array, int]:
        """What is to stand at `p[at]`, and the place of the output's own block within `p`."""
        if self._latest != (at_hand := (output, at, is_brief)):
            self._latest = at_hand
            self._latest_written = self._written(at, output, is_brief)
        written, places = self._latest_written
        n_stored = int(written[0])
        result = written[1:].copy()
        block = result[n_stored:]
        chosen = self._first + choices[self._conclusions]
        n = chosen.size
        if self._system.is_type2:
            order = np.argsort(places[chosen, 0], kind="stable")
            rows = np.column_stack([self._rules, places[chosen]])[order].ravel()
            block[type2_kernel.CONCLUSIONS : type2_kernel.CONCLUSIONS + rows.size] = rows
        elif self._is_weighted:
            order = np.argsort(places[chosen, 0], kind="stable")
            block[block.size - 2 * n :] = np.column_stack([self._rules, places[chosen, 0]])[order].ravel()
        else:
            first_set = len(self._how) + layout.SETS
            first_rule = first_set + layout.SET * len(self.clauses)
            sets = block[first_set:first_rule].reshape(-1, layout.SET)
            counts = np.bincount(chosen, minlength=len(sets))
            sets[:, layout.RULES_END] = at + n_stored + first_rule + np.cumsum(counts)
            sets[:, layout.RULES_START] = sets[:, layout.RULES_END] - counts
            block[first_rule : first_rule + n] = self._rules[np.argsort(chosen, kind="stable")]
        return result, at + n_stored


def _is_plainly_wide(term: FuzzySet, low: float, high: float) -> bool:
    """A quick test that spares most sets the search for singletons."""
    return term.shape in ("trimf", "trapmf") and max(term.params[0], low) < min(term.params[-1], high)


def _records(system: FuzzySystem, variable: Variable, clause: Clause) -> list[list[float]]:
    """A clause as the kernels read it: one set, or the two edges of a type-2 one."""
    term = variable.sets[clause.term]
    if system.is_type2:
        return [edge.record() for edge in edges_of(clause, term)]
    return [term.record(clause.negated, clause.power)]


class _General:
    """The general and the type-2 path. New records and blocks follow the system's own, which are pointed away from."""

    def __init__(self, numbering: Numbering) -> None:
        system = numbering.system
        self._numbering = numbering
        self._head = system.packed if system.is_type2 else system._general.copy()
        self._directory = layout.RANGES + 2 * len(numbering.variables)
        at = int(self._head[self._directory])
        self._clauses = list(dict.fromkeys(clause for rule in system.rules for clause in rule.clauses))
        if system.is_type2:
            self._pointers = at + 2 + 2 * np.arange(2 * len(self._clauses))
            at += 1 + 4 * len(self._clauses)
            weights = []
            for _ in range(2 * system.n_rules):
                weights.append(at)
                at += 2 + int(self._head[at + 1])
            self._weights = np.reshape(weights, (-1, 2)).T
        else:
            self._pointers = at + 3 + 2 * np.arange(len(self._clauses))
            at += 2 + 2 * len(self._clauses) + int(self._head[at + 1])
            self._weights = self._head[at : at + system.n_rules].astype(int)
        self.outputs = [_Output(numbering, o) for o in range(len(system.outputs))]
        self._inputs: list[Variable] = []
        self._premises = np.zeros(0)

    def packed(self, numbers: Numbers, is_brief: bool) -> Array:
        numbering = self._numbering
        system = numbering.system
        inputs = {own.name: numbering.variable(own.name, numbers.values) for own in system.inputs}
        if [*map(id, inputs.values())] != [*map(id, self._inputs)]:
            records = [own for clause in self._clauses for own in _records(system, inputs[clause.variable], clause)]
            self._head[self._pointers] = np.cumsum([self._head.size, *map(len, records)])[:-1]
            self._premises = np.array([value for record in records for value in record])
            self._inputs = list(inputs.values())
        self._head[self._weights] = numbers.values[numbering.weights]
        parts = [self._head, self._premises]
        for o, output in enumerate(self.outputs):
            variable = numbering.variable(output.name, numbers.values)
            at = sum(map(len, parts))
            block, self._head[self._directory + 1 + o] = output.block(at, variable, numbers.choices, is_brief)
            parts.append(block)
        return np.concatenate(parts)


class Repacker:
    """Packs a system with other numbers. Knots that its sets share must still be shared.

    Attributes
    ----------
    work_size : enough for any numbers
    """

    def __init__(self, numbering: Numbering) -> None:
        system = numbering.system
        self._numbering = numbering
        self._table = _Table(numbering) if system.path == "table" else None
        self._general = _General(numbering)
        most_sets = max(len(output.clauses) for output in self._general.outputs)
        self.work_size = system.work_size + TOTALS + most_sets + ROW * max(most_sets, system.n_rules)
        if system.is_type2:
            n_parameters = max(sum(len(term.params) for term in own.sets.values()) for own in system.outputs)
            self.work_size += type2_kernel.CELL * _KNOTS_PER_PARAMETER * n_parameters

    def packed(self, numbers: Numbers, n_points: float = np.inf) -> Array:
        """As a system's `packed`, to be evaluated at about so many points. Its length depends on the numbers."""
        table = self._table.packed(numbers) if self._table else None
        return self._general.packed(numbers, n_points < _FEW_POINTS) if table is None else table

    def outputs(self, p: Array, rows: Array) -> Array:
        """Those of a packed array as (rows, outputs), with NaN where no rule fires."""
        out = np.empty((len(rows), len(self._numbering.names)))
        if self._numbering.system.is_type2:
            ends = np.empty((*out.shape, 2))
            type2_kernel.reduce_rows(p, rows, ends, np.empty(self.work_size))
            return ends.mean(axis=-1)
        infer_rows(p, self.work_size, inference_for(p), rows, out)
        return out

    def unchecked(self, numbers: Numbers) -> FuzzySystem:
        """A system with these numbers, which is not checked or packed anew."""
        original = self._numbering.system
        system = copy(original)
        vars(system).clear()
        vars(system).update({field.name: getattr(original, field.name) for field in fields(original)})
        vars(system).update(
            self._numbering.fields(numbers), _packed=self.packed(numbers, n_points=0), work_size=self.work_size
        )
        return system
