"""A plant in plain Python, traced and compiled; and the check that this behaved as the original would have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fuzzyctl._jit import Array, compiled, contiguous, index, inner
from fuzzyctl.formula import Number, Program, Value, symbols
from fuzzyctl.formula.routine import Routine, call, call_rows
from fuzzyctl.loop._nonlinear import ODEPlant
from fuzzyctl.loop._purity import purely
from fuzzyctl.loop.batch import Loop
from fuzzyctl.loop.contracts import Plant, split_delay
from fuzzyctl.loop.coverage import Coverage
from fuzzyctl.loop.engine import Rollouts, Signals
from fuzzyctl.loop.events import TimedCases
from fuzzyctl.loop.kernels import Flow, last_to_define, output_of
from fuzzyctl.loop.named_values import changer, ranges_of, value_of
from fuzzyctl.loop.nlsys import ContinuousControlPlant, ControlPlant
from fuzzyctl.loop.solver import explicit_step, implicit_step, integrator, stiffness

# The kernel's parameters: the addresses of the solver's three routines and of the whole law, sizes and times, and
# then the numbers of the recorded program. _SHORTEST is 0 for a discrete plant.
_LAW, _N_OWN, _N_STATES, _DT, _LATE, _SHORTEST, _OUTPUT, _OUTPUT_NUMBERS, _NUMBERS = range(3, 12)

_LARGE = 0.9  # a quantile
_EARLY_ROWS = 256
_FADED = 1e-4  # of a run's early values. Near a rest at 0, rounding does not fade with them.
_DIVERGED = 1e100  # Somewhere beyond this, the engine no longer advances a plant.
_WHOLE_STEPS = (8, 60)  # How many samples are also integrated again: twice the runs, within these.


def as_array(values: Sequence[Number]) -> Array:
    """Formulas in an array, on which numpy's arithmetic works."""
    return np.array(values, dtype=object)


@inner
def _attempt(p: Array, method: int, x: Array, u: Array, work: Array) -> None:
    call(p[method], p[_NUMBERS:], x, u, work)


_integrate = inner(integrator(_attempt))


@cache
def _routine(program: Program, n_states: int, n_inputs: int, method: Callable[..., object] | None = None) -> Routine:
    """The program, or a step of the solver on it, from (its numbers, x, u) to the fourth array."""
    numbers = symbols(len(program.numbers))
    x = symbols(n_states)
    u = symbols(n_inputs)
    work: list[Value] = []
    results: ArrayLike = as_array(program([*x, *u], numbers))
    if method:
        work = symbols(2 * n_states + 1)
        results = method(lambda state: as_array(program([*state, *u], numbers)), as_array(x), work[-1])  # type: ignore[assignment]
    return Routine.of([numbers, x, u, work], {(3, i): value for i, value in enumerate(np.ravel(results))})


def _address(program: Program, n_states: int, n_inputs: int, method: Callable[..., object] | None = None) -> float:
    """Plants that differ only in their numbers share their machine code."""
    return _routine(program._replace(numbers=(0.0,) * len(program.numbers)), n_states, n_inputs, method).address


def evaluated(program: Program, x: Array, u: Array, numbers: Array | None = None) -> Array:
    """A program's results at each row of states and inputs, and of any other `numbers` than its own."""
    rows = np.array([program.numbers]) if numbers is None else contiguous(numbers)
    out = np.empty((len(x), len(program.results)))
    call_rows(_address(program, x.shape[1], u.shape[1]), rows, contiguous(x), contiguous(u), out)
    return out


def law_of(plant: Plant) -> str | None:
    """The name of the method that holds a plant's whole behaviour, unless it also has code that cannot be copied."""
    if plant.is_native:
        return None
    stepping = last_to_define(plant, "step", "state_after")[0]
    if isinstance(plant, ODEPlant):
        return "derivative" if stepping in (ODEPlant, ContinuousControlPlant) else None
    return "update" if stepping is ControlPlant else "step"


def field_values(plant: Plant, names: Sequence[str]) -> list[float]:
    """The numbers in some fields, each of which is a number or a tuple of them."""
    return [float(value) for name in names for value in np.ravel(value_of(plant, name))]


@dataclass(frozen=True, eq=False)
class TracedPlant(Plant):
    """Does the arithmetic that `source` was seen to do. Trust it only on runs that `agrees` has checked.

    `law` gives the derivative of a continuous source, and the next state of a discrete one. `reading` is its output.
    The last numbers of both are the `field_values` of the `symbolic` fields.
    """

    source: Plant
    law: Program
    reading: Program
    symbolic: tuple[str, ...]

    fractional_delay = True

    @property
    def is_integrated(self) -> bool:
        return isinstance(self.source, ODEPlant)

    @property
    def n_states(self) -> int:
        return self.initial_state().size

    @property
    def n_own(self) -> int:
        """The states that `law` reads, which come first."""
        return len(self.law.results)

    @property
    def work_size(self) -> int:
        return 2 * self.n_own + 1

    @property
    def n_inputs(self) -> int:
        return self.source.n_inputs

    @property
    def n_outputs(self) -> int:
        return self.source.n_outputs

    def initial_state(self) -> Array:
        return np.ravel(self.source.initial_state())

    def rest_input(self) -> Array:
        return self.source.rest_input()

    def output(self, x: Array) -> Array:
        return output_of(self.source, x)

    def numbers(self, program: Program, changed: Mapping[str, Number]) -> list[Number]:
        """Those of `law` or `reading`, with other values or symbols for some of the `symbolic` fields."""
        values: list[Number] = []
        for name in self.symbolic:
            values += [changed[name]] if name in changed else field_values(self.source, [name])
        return [*program.numbers[: len(program.numbers) - len(values)], *values]

    def _number_places(self, program: Program, names: Sequence[str]) -> list[int]:
        """Where `law` or `reading` has some of the `symbolic` fields among its numbers."""
        marks = dict(zip(names, symbols(len(names)), strict=True))
        numbers = self.numbers(program, marks)
        return [next(place for place, number in enumerate(numbers) if number is marks[name]) for name in names]

    def parameter_places(self, names: Sequence[str]) -> dict[str, list[int]]:
        """The same in `parameters`."""
        first = _NUMBERS + len(self.law.numbers)
        places = zip(names, self._number_places(self.law, names), self._number_places(self.reading, names), strict=True)
        return {name: [_NUMBERS + in_law, first + in_reading] for name, in_law, in_reading in places}

    def _evaluated(self, program: Program, x: Array, u: Array, names: Sequence[str], values: Array) -> Array:
        numbers = np.tile(program.numbers, (len(x) if names else 1, 1))
        numbers[:, self._number_places(program, names)] = values[: len(numbers)]
        return evaluated(program, x, u, numbers)

    def parameters(self) -> Array:
        sizes = (self.n_own, self.n_inputs)
        solver = [0.0] * 3
        shortest = 0.0
        if self.is_integrated and isinstance(self.source, ODEPlant):
            solver = [_address(self.law, *sizes, method) for method in (explicit_step, implicit_step, stiffness)]
            shortest = self.dt / self.source.max_substeps
        head = [*solver, _address(self.law, *sizes), self.n_own, self.n_states, self.dt]
        head += [split_delay(self.delay, self.dt)[1], shortest, _address(self.reading, self.n_own, 0)]
        return np.array([*head, _NUMBERS + len(self.law.numbers), *self.law.numbers, *self.reading.numbers])

    @staticmethod
    def over(parameters: Array, time: float) -> Array:
        """The `parameters` of an integrated copy, changed so that its kernel advances by `time`, with no dead time."""
        changed = parameters.copy()
        changed[..., _DT] = time
        changed[..., _LATE] = 0.0
        return changed

    def _compiled_flow(self) -> Flow | None:
        return Flow(self.kernel, self.over(self.parameters(), 0.0), _DT) if self.is_integrated else None

    @staticmethod
    @compiled
    def kernel(p: Array, x: Array, u: Array, y: Array) -> int:
        n_own = index(p[_N_OWN])
        n_states = index(p[_N_STATES])
        own = x[:n_own]
        last_input = x[n_own:n_states]
        work = x[n_states:]
        if p[_SHORTEST] == 0.0:
            call(p[_LAW], p[_NUMBERS:], own, u, own)
        else:
            _integrate(p, own, last_input, p[_LATE], p[_SHORTEST], work)
            _integrate(p, own, u, p[_DT] - p[_LATE], p[_SHORTEST], work)
            for i in range(last_input.size):
                last_input[i] = u[i]
        call(p[_OUTPUT], p[index(p[_OUTPUT_NUMBERS]) :], own, u, y)
        return 0

    def _steps_agree(self, visits: Array, step: Callable[[Array, Array, Array], ArrayLike]) -> bool:
        """Whether whole samples agree too: where the copy stops being finite, moves most, and here and there."""
        before = visits[:, :-1]
        after = visits[:, 1:, : self.n_states]
        in_range = np.asarray(((before > -_DIVERGED) & (before < _DIVERGED)).all(axis=2))
        if not in_range.any():
            return True
        usual_moves, relative_moves = _moves(visits[..., : self.n_states], in_range)
        order = np.argsort(relative_moves)[::-1]
        failed = np.flatnonzero(np.asarray(~np.isfinite(after).all(axis=2))[in_range])
        half = int(np.clip(2 * len(visits), *_WHOLE_STEPS)) // 2
        chosen = np.unique([*failed, *order[:half], *order[:: 1 + len(order) // half]])
        rows = np.unravel_index(np.flatnonzero(in_range)[chosen], in_range.shape)
        columns = np.split(before[rows], [self.n_states, self.n_states + self.n_inputs], axis=1)
        with np.errstate(all="ignore"):
            early_moves = _early(after) - _early(before)[:, : self.n_states]
        scale = _scale(usual_moves, early_moves)
        return close(asked(step, self.n_states, *columns), after[rows], scale, 1e-5)

    def _formulas(self, places: Array, names: Sequence[str]) -> tuple[Array, Array]:
        """The law and the reading at some rows of visits."""
        x, _, u, values = np.split(places, [self.n_own, self.n_states, self.n_states + self.n_inputs], axis=1)
        return self._evaluated(self.law, x, u, names, values), self._evaluated(self.reading, x, u[:, :0], names, values)

    def agrees(self, visits: Array, places: Array, names: Sequence[str], *, whole_steps: bool) -> bool:
        """Whether the source gives what the copy gave, at some `places` along some runs.

        `visits` is (runs, samples, signals): the states, the inputs, and the values of the fields with these `names`.
        """
        first_value = self.n_states + self.n_inputs
        changed = changer(self.source, ranges_of(names, visits[..., first_value:]))

        def method(name: str) -> Callable[..., ArrayLike]:
            """The source's, with the fields' values as its last argument."""
            own = getattr(self.source, name)
            return lambda *given: (getattr(changed(given[-1].tolist()), name) if names else own)(*given[:-1])

        x, _, u, values = np.split(places, [self.n_own, self.n_states, first_value], axis=1)
        law = asked(method(law_of(self.source) or "step"), self.n_own, x, u, values)
        reading = asked(method("output"), self.n_outputs, x, values)
        if isinstance(self.source, ControlPlant):  # Its own steps do this, and the copy's cannot.
            refuse = method("refuse_feed_through")
            asked(lambda *row: refuse(*row) or 0.0, 1, x, u, values)
        triples = zip((law, reading), self._formulas(places, names), self._formulas(_early(visits), names), strict=True)
        are_close = all(close(theirs, ours, _scale(_typical(ours), early), 1e-8) for theirs, ours, early in triples)
        return are_close and (not whole_steps or self._steps_agree(visits, method("step")))


def _typical(rows: Array) -> Array:
    """A large value of each column, which a few runs that diverge do not set."""
    sizes = np.abs(rows)
    sizes[~np.isfinite(rows)] = 0.0
    sizes.sort(axis=0)
    return sizes[int(_LARGE * len(sizes))] if len(sizes) else np.zeros(rows.shape[1])


def _moves(states: Array, counted: NDArray[np.bool_]) -> tuple[Array, Array]:
    """Each state's typical move in the `counted` steps of some runs; and each such step's largest, on that scale."""
    usual = np.empty(states.shape[2])
    relative = np.zeros(np.count_nonzero(counted))
    for i in range(usual.size):  # One at a time, so that a long run's states are never copied whole.
        with np.errstate(all="ignore"):
            moves = np.abs(np.diff(states[..., i])[counted])
            (usual[i],) = _typical(moves[:, None])
            moves /= usual[i]
        np.maximum(relative, moves, out=relative, where=np.isfinite(moves))
    return usual, relative


def _early(runs: Array) -> Array:
    """Some rows from the first eighth of some runs, (runs, samples, signals)."""
    rows = runs[:, : max(runs.shape[1] // 8, 2)].reshape(-1, runs.shape[2])
    return rows[:: 1 + len(rows) // _EARLY_ROWS]


def _scale(usual: Array, early: Array) -> Array:
    return np.maximum(usual, _FADED * _typical(early))


def close(theirs: Array, ours: Array, scale: Array, tolerance: float) -> bool:
    """Whether each row agrees, or has failed in both."""
    with np.errstate(all="ignore"):
        near = np.abs(theirs - ours) <= tolerance * (np.abs(ours) + scale)
    both_failed = ~np.isfinite(theirs).all(axis=1) & ~np.isfinite(ours).all(axis=1)
    return bool((near.all(axis=1) | both_failed).all())


def asked(function: Callable[..., ArrayLike], size: int, *columns: Array) -> Array:
    """The user's function on each row. Where it leaves its domain, the answer is NaN, as the copy's is."""
    answers = np.full((len(columns[0]), size), np.nan)
    with np.errstate(all="ignore"):
        for row, *arguments in zip(answers, *(column.copy() for column in columns), strict=True):
            try:
                answer = function(*arguments)
                row[:] = answer if isinstance(answer, float) else np.asarray(answer).ravel()
            except (ValueError, ArithmeticError) as error:
                if type(error).__module__ != "builtins":
                    raise
    return answers


def checked_run(
    loop: Loop,
    signals: Signals,
    coverage: Coverage,
    timed: TimedCases | None = None,
    *,
    visits: bool = False,
    threads: bool = True,
) -> Rollouts | None:
    """The controller on every case. None if the plant is a `TracedPlant` that departs from its source on these runs."""
    plant = loop.drive.source
    if not isinstance(plant, TracedPlant):
        return loop.run(signals, timed, visits=visits, threads=threads)
    out = loop.run(signals, timed, visits=True, threads=threads)
    fields = loop.fields_along(signals, timed.timing.points if timed else 1)
    visited = np.dstack([out.visits[0], *fields.values()]) if fields else out.visits[0]
    # Under timing faults, one visit does not follow from the last by a whole step.
    whole_steps = not timed and (coverage.is_thorough or not np.isfinite(visited).all())
    places = coverage.chosen(visited, list(fields))
    if not (whole_steps or places.size):
        return out
    check = partial(plant.agrees, visited, places, list(fields), whole_steps=whole_steps)
    return out if purely([plant.source], check) else None
