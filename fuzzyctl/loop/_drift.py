"""Which states of a law would grow in manual or on a turning shaft, found from the Jacobians of its equations."""

import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._jit import Array, Indices, contiguous
from fuzzyctl.formula import Memory, Number, Program, Value, jacobian, symbols
from fuzzyctl.formula.routine import Routine, call_rows
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.loop.contracts import UNLIMITED
from fuzzyctl.loop.tick import MAX_TURNS, Range, Tick

if TYPE_CHECKING:
    from fuzzyctl.loop.law import Law

Direction = dict[str, float]  #: how far each state moves, by name

_SIZES = np.logspace(-4, 4, 12)  # of the signals and states at the points where a law is probed
_SLOWEST = 1e-6  # A mode that decays by less in a sample counts as one that does not.
_EXACT = 1e-9
_NUDGE = 1e-6  # of the size of an input of the rules
_RETUNED = 1.25  # times each gain: what is found must also hold for other settings
_RESULTS = 3  # among the arrays of the routine


class Accumulator(NamedTuple):
    """States that feed each other, and the projector onto those of their modes that do not decay."""

    names: list[str]
    projector: Array


class Drift(NamedTuple):
    """What keeps a law's states bounded.

    Attributes
    ----------
    accumulators : its integrals, and whatever else in it does not decay
    has_integral : for each command, whether the law can cancel an offset in it
    trims : for each command, the move of an integral that adds 1 to it for good and does nothing else; or empty
    shifts : for each output that wraps, how the states move when the output and its reference or origin are
        counted from another turn, per unit. One is absent if the commands would notice.
    """

    accumulators: list[Accumulator]
    has_integral: list[bool]
    trims: list[Direction]
    shifts: dict[int, Direction]


class _Running(Tick):
    """A sample after the first, at which no part of the law meets a limit."""

    def part(self, name: str, r: Sequence[Value], y: Sequence[Value], limits: Range) -> Tick:
        return super().part(name, r, y, UNLIMITED)

    def recall(self, name: str, start: Value | None = None) -> Value:
        return super().recall(name)


class _Equations:
    """A law without limits. Its inputs are the states, r, y, w, `Tick.turned` and `laps`, and the rules' outputs."""

    def __init__(self, law: "Law", constants: dict[str, Number]) -> None:
        self.memory = Memory()
        self.rule_inputs: list[Value] = []
        self.rule_outputs = symbols(law.inner.n_rule_outputs if law.inner else 0)
        r = symbols(len(law.named_channels.tracked))
        y = symbols(law.n_measurements)
        turned = symbols(law.n_measurements)
        laps = symbols(law.n_measurements)
        w = dict(zip(law.measured, symbols(len(law.measured)), strict=True))
        tick = _Running({**constants, "LOW": -math.inf, "HIGH": math.inf}, self.memory, r, y, w, self._consult)
        for i in np.flatnonzero(law.wrap_periods):
            tick.turned[i] = turned[i]
            if i in law.named_channels.untracked:
                tick.laps[i] = laps[i]
        self.commands = list(law.equations(tick))
        self.states = self.memory.used_by([*self.rule_inputs, *self.commands])
        self.inputs = [*self.states, *r, *y, *w.values(), *turned, *laps, *self.rule_outputs]
        self.results = [*(self.memory.following[state] for state in self.states), *self.commands, *self.rule_inputs]

    def _consult(self, rule_inputs: Sequence[Value]) -> list[Value]:
        self.rule_inputs.extend(rule_inputs)
        return self.rule_outputs


def _feeds(jacobians: Array) -> NDArray[np.bool_]:
    """Whether each result (a row) depends on each input at any of the points."""
    return np.abs(jacobians).sum(axis=0) > 0


def _reach(feeds: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each state (a row) is, or after some samples depends on, each other."""
    reach = feeds | np.eye(len(feeds), dtype=bool)
    for _ in range(len(feeds).bit_length()):
        reach = reach @ reach
    return reach


@cache
def _with_derivatives(program: Program, n_constants: int, n_inputs: int) -> float:
    """The address of a routine for a program's results, and for their derivatives in a direction of its inputs."""
    constants = symbols(n_constants)
    inputs = symbols(n_inputs)
    direction = symbols(n_inputs)
    (distance,) = symbols(1)
    results = program([*constants, *(value + distance * step for value, step in zip(inputs, direction, strict=True))])
    along = [slope for (slope,) in jacobian(results, [distance])]
    found = {(_RESULTS, place): value for place, value in enumerate([*results, *along])}
    return Routine.of([constants, inputs, [*direction, distance]], found).address


class _Probe:
    """A law's values and Jacobians at some points. Its rows are the next states, the commands and the rules' inputs."""

    def __init__(self, law: "Law") -> None:
        designed = law.constants()
        retuned = law.adjusted(lambda name, gain: _RETUNED * gain or 1.0).constants()
        constants = symbols(len(designed))
        own = _Equations(law, dict(zip(designed, constants, strict=True)))
        self.names = [state.name for state in own.states]
        self.system = law.fuzzy_system if own.rule_inputs else None
        self.designed = np.array([*designed.values()], dtype=np.float64)
        self.retuned = np.array([retuned[name] for name in designed], dtype=np.float64)
        self.n_inputs = len(own.inputs)
        self.n_results = len(own.results)
        self.states = slice(0, len(self.names))
        self.commands = slice(self.states.stop, self.states.stop + law.n_commands)
        self.rule_inputs = slice(self.commands.stop, self.n_results)
        self.signals = slice(self.states.stop, self.n_inputs - len(own.rule_outputs) - 2 * law.n_measurements)
        self.rule_outputs = slice(self.n_inputs - len(own.rule_outputs), self.n_inputs)
        program = Program.of([*constants, *own.inputs], own.results)
        self._address = _with_derivatives(program, len(constants), self.n_inputs)

    def points(self, largest: float = math.inf) -> Array:
        """Rows of inputs, with states and signals of every size up to the `largest`."""
        points = np.zeros((len(_SIZES), self.n_inputs))
        shares = np.random.default_rng(0).uniform(-1, 1, (len(_SIZES), self.signals.stop))
        points[:, : self.signals.stop] = np.minimum(_SIZES, largest)[:, None] * shares
        return points

    def _along(self, constants: Array, points: Array, directions: Array) -> list[Array]:
        """The results at each point, and their derivatives in its direction. What is not finite is 0."""
        found = np.empty((len(points), 2 * self.n_results))
        moves = np.column_stack([directions, np.zeros(len(directions))])
        call_rows(self._address, contiguous(constants[None]), contiguous(points), contiguous(moves), found)
        return np.hsplit(np.where(np.isfinite(found), found, 0.0), 2)

    def _values(self, constants: Array, points: Array) -> Array:
        return self._along(constants, points, np.zeros_like(points))[0]

    def _answered(self, constants: Array, points: Array) -> Array:
        answered = points.copy()
        if self.system:
            rule_inputs = self._values(constants, points)[:, self.rule_inputs]
            answered[:, self.rule_outputs] = np.nan_to_num(self.system.where_fired(rule_inputs))
        return answered

    def commands_at(self, constants: Array, points: Array) -> Array:
        return self._values(constants, self._answered(constants, points))[:, self.commands]

    def jacobians(self, constants: Array, points: Array) -> Array:
        """(points, results, inputs), with the rules' outputs as inputs."""
        directions = np.tile(np.eye(self.n_inputs), (len(points), 1))
        _, found = self._along(constants, points.repeat(self.n_inputs, axis=0), directions)
        return found.reshape(len(points), self.n_inputs, self.n_results).transpose(0, 2, 1)

    def through_rules(self, constants: Array, points: Array) -> Array:
        """As `jacobians`, but the rules' outputs follow their inputs."""
        found = self.jacobians(constants, self._answered(constants, points))
        if self.system is None:
            return found
        x = self._values(constants, points)[:, self.rule_inputs]
        sizes = np.maximum(np.abs(x), [np.ptp(variable.range) for variable in self.system.inputs])
        gains = differenced_gains(self.system, x, _NUDGE * sizes)
        return found + found[:, :, self.rule_outputs] @ gains @ found[:, self.rule_inputs]

    def has_loop_through_rules(self, jacobians: Array) -> bool:
        feeds = _feeds(jacobians)
        reach = _reach(feeds[self.states, self.states])
        return bool((feeds[self.rule_inputs, self.states] @ reach @ feeds[self.states, self.rule_outputs]).any())

    def direction(self, moves: Array) -> Direction:
        """By name, and in whole numbers where only rounding kept it from those."""
        cleaned = np.where(np.abs(moves - np.rint(moves)) < _EXACT, np.rint(moves), moves)
        return {name: move for name, move in zip(self.names, cleaned.tolist(), strict=True) if move}


def differenced_gains(system: FuzzySystem, points: Array, steps: Array) -> Array:
    """The Jacobians of any rules by central differences: (points, outputs, inputs). `steps` is like `points`."""
    n_points, n_inputs = points.shape
    nudges = steps[:, :, None] * np.eye(n_inputs)
    above, below = (system.where_fired((points[:, None] + own).reshape(-1, n_inputs)) for own in (nudges, -nudges))
    rises = np.nan_to_num(above - below).reshape(n_points, n_inputs, -1)
    return (rises / (2 * steps[:, :, None])).transpose(0, 2, 1)


def _lasts(real: Array | float, imaginary: Array | float) -> NDArray[np.bool_]:
    return np.hypot(real, imaginary) > 1 - _SLOWEST


def _projector(blocks: Array, poles: Array) -> Array:
    """Onto the modes that do not decay, along the others. If the states' matrix differs among the points, onto all."""
    size = blocks.shape[1]
    if _lasts(poles.real, poles.imag).all() or not np.allclose(blocks, blocks[0], rtol=_EXACT, atol=0):
        return np.eye(size)
    from scipy.linalg import schur, solve_sylvester

    triangle, basis, n = schur(blocks[0], sort=_lasts)
    coupling = solve_sylvester(triangle[:n, :n], -triangle[n:, n:], triangle[:n, n:])
    return basis[:, :n] @ np.hstack([np.eye(n), coupling]) @ basis.T


def _solution(rows: Array, targets: Array) -> Array | None:
    """The smallest x with rows @ x = targets, if there is any."""
    sizes = np.abs(rows).max(axis=1, initial=0.0)
    sizes[sizes == 0] = 1.0
    scaled = rows / sizes[:, None]
    wanted = targets / sizes
    found = np.linalg.lstsq(scaled, wanted, rcond=None)[0]
    slack = _SLOWEST * np.abs(found).max(initial=_EXACT)
    return found if np.abs(scaled @ found - wanted).max(initial=0.0) <= slack else None


def _changes(probe: _Probe, jacobians: Array) -> Array:
    """How the states' changes, the commands and the rules' inputs depend on the states."""
    return jacobians[:, :, probe.states] - np.eye(probe.n_results, len(probe.names))


def _trim(probe: _Probe, jacobians: Array, command: int, integrals: list[Indices], decaying: Indices) -> Direction:
    """By the last of the integrals that can do it, together with the states that follow from it."""
    rows = np.vstack(list(_changes(probe, jacobians)))
    targets = np.tile(np.eye(probe.n_results)[probe.commands.start + command], len(jacobians))
    for integral in reversed(integrals):
        moving = np.concatenate([integral, decaying])
        if (found := _solution(rows[:, moving], targets)) is not None:
            moves = np.zeros(len(probe.names))
            moves[moving] = found
            return probe.direction(moves)
    return {}


def _is_negligible(probe: _Probe, jacobians: Array, command: int, trim: Direction) -> bool:
    """Whether an integral's gain is only a trace, as that of a pole at 1 which a zero all but cancels."""
    first = jacobians[0]
    moves = [trim.get(name, 0.0) for name in probe.names]
    rows = np.vstack([_changes(probe, jacobians)[0, probe.states].T, moves])
    weights = _solution(rows, np.eye(len(rows))[-1])
    if weights is None:
        return False
    gain = np.abs(weights @ first[probe.states, probe.signals]).max()
    return bool(gain < _EXACT * np.abs(first[probe.commands.start + command, probe.signals]).max())


def _shift(probe: _Probe, law: "Law", output: int) -> Direction | None:
    """For one output. It is probed where turns are dropped, on either side."""
    tracked = law.named_channels.tracked
    period = law.wrap_periods[output]
    laps = probe.signals.stop + law.n_measurements + output
    target = probe.signals.start + tracked.index(output) if output in tracked else laps
    moved = np.zeros(probe.n_inputs)
    moved[[target, probe.signals.start + len(tracked) + output]] = 1.0
    turned = np.eye(probe.n_inputs)[probe.signals.stop + output]
    sides = np.resize([-1.0, 1.0], (len(_SIZES), 1))
    points = probe.points(period / 4) + sides * (MAX_TURNS + 0.5) * period * moved
    settings = (probe.designed, probe.retuned)
    jacobians = np.vstack([probe.through_rules(constants, points) for constants in settings])
    changes = _changes(probe, jacobians)
    effects = jacobians @ (moved + turned)
    effects[np.abs(effects) < _EXACT * (np.abs(jacobians) @ (moved + turned))] = 0.0
    is_sum = np.zeros(effects.shape, dtype=bool)
    is_sum[:, probe.states] = changes.diagonal(axis1=1, axis2=2) == 0
    is_moved_by_law = is_sum & (jacobians @ turned != 0)
    changes[is_moved_by_law] = 0.0
    effects[is_moved_by_law] = 0.0
    for count in (probe.commands.stop, probe.states.stop):  # The commands may be periodic in y, and so have a slope.
        found = _solution(np.vstack(list(changes[:, :count])), -effects[:, :count].ravel())
        if found is None:
            continue
        turn = moved + turned
        turn[probe.states] = found
        before = np.vstack([probe.commands_at(constants, points) for constants in settings])
        after = np.vstack([probe.commands_at(constants, points + sides * period * turn) for constants in settings])
        if np.abs(after - before).max() <= _SLOWEST * np.abs(before).max():
            return probe.direction(found)
    return None


def _has_integral(law: "Law", integrals: set[str]) -> list[bool]:
    """An integral whose gain is 0 does not count. One that acts through the rules counts for every command."""
    own = _Equations(law, {name: float(value) for name, value in law.constants().items()})
    found = [any(state.name in integrals for state in own.memory.used_by([command])) for command in own.commands]
    return found if any(found) else [law.integrates] * law.n_commands


def drift_of(law: "Law") -> Drift:
    """It holds for any values of the law's adjustable gains."""
    probe = _Probe(law)
    points = probe.points()
    jacobians = probe.jacobians(probe.designed, points)
    closed = probe.through_rules(probe.designed, points) if probe.has_loop_through_rules(jacobians) else jacobians
    reach = _reach(_feeds(closed)[probe.states, probe.states])
    accumulators: list[Accumulator] = []
    integrals: list[Indices] = []
    is_decaying = np.ones(len(reach), dtype=bool)
    for group in map(np.array, sorted({tuple(np.flatnonzero(row)) for row in reach & reach.T})):
        blocks = closed[:, group[:, None], group]
        poles = np.linalg.eigvals(blocks)
        if _lasts(poles.real, poles.imag).any():
            accumulators.append(Accumulator([probe.names[i] for i in group], _projector(blocks, poles)))
            is_decaying[group] = False
        if (np.abs(poles - 1) < _SLOWEST).any():
            integrals.append(group)

    both = np.vstack([jacobians, probe.jacobians(probe.retuned, points)])
    has_integral = _has_integral(law, {probe.names[i] for group in integrals for i in group})
    trims = [
        _trim(probe, both, command, integrals, np.flatnonzero(is_decaying)) if has_one else {}
        for command, has_one in enumerate(has_integral)
    ]
    for command, trim in enumerate(trims):
        if trim and not law.integrates and _is_negligible(probe, jacobians, command, trim):
            has_integral[command] = False
            trims[command] = {}
    wrapping = np.flatnonzero(law.wrap_periods).tolist() if probe.system or not law.inner else []
    shifts = {output: _shift(probe, law, output) for output in wrapping}
    return Drift(accumulators, has_integral, trims, {i: shift for i, shift in shifts.items() if shift is not None})
