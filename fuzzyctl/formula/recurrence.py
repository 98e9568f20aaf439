"""A formula that is repeated sample after sample, for many cases side by side in vector lanes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from llvmlite import ir

from fuzzyctl._jit import Array, compiled, contiguous
from fuzzyctl.formula._llvm import DOUBLE, IN_DOUBLE, IN_SINGLE, INTEGER, Emitter, address_of
from fuzzyctl.formula.program import Program, in_order
from fuzzyctl.formula.routine import call
from fuzzyctl.formula.value import Number, Value, as_value, most, symbols, where

LANES = 16  # More than one register holds, so that the processor has other work while it waits for a result.
ROWS_IN_SINGLE = 4  # rows of shared numbers that run side by side in single precision, for the same reason
_SHARED, _CASES, _STREAMS, _SCRATCH = range(4)  # the arrays of the routine


class Memory:
    """The states of a formula: what it carries from one sample to the next.

    Attributes
    ----------
    sample : counts the samples from 0
    """

    def __init__(self) -> None:
        (self.sample,) = symbols(1)
        self.starts: dict[Value, Value] = {}
        self.following: dict[Value, Value] = {}
        self.lines: dict[Value, tuple[Value, int]] = {}

    def state(self, name: str = "", start: Number = 0.0) -> Value:
        """A new state, as the last sample left it. `start` must be known before the first sample."""
        (state,) = symbols([name])
        self.starts[state] = as_value(start)
        self.following[state] = state
        return state

    def keep(self, state: Value, value: Number) -> Value:
        """Set a state for the next sample. Returns the value."""
        self.following[state] = as_value(value)
        return self.following[state]

    def previous(self, value: Value, start: Number = 0.0) -> Value:
        """A value as it was one sample ago."""
        state = self.state(start=start)
        self.keep(state, value)
        return state

    def peak(self, value: Number) -> Value:
        """The largest that a value has been so far, or 0."""
        state = self.state()
        return self.keep(state, most(state, value))

    def total(self, value: Number) -> Value:
        """The sum of a value over the samples so far."""
        state = self.state()
        return self.keep(state, state + value)

    def delayed(self, value: Value, samples: int, start: Number) -> Value:
        """A value as it was some samples ago, or `start` until then."""
        if not samples:
            return value
        (old,) = symbols(1)
        self.lines[old] = value, samples
        return where(self.sample >= samples, old, start)

    def used_by(self, results: Sequence[Value]) -> list[Value]:
        """The states that the results depend on, at once or after some samples."""
        reached: set[Value] = set()
        fresh = list(results)
        while fresh:
            found = {value for value in in_order(fresh) if value.operation == "unknown"} - reached
            reached |= found
            fresh = [self.following[value] for value in found if value in self.following]
            fresh += [self.lines[value][0] for value in found if value in self.lines]
        return [state for state in self.starts if state in reached]


class _Sizes(NamedTuple):
    """How many of a program's inputs are of each kind, in their order. The count of samples comes last."""

    shared: int
    cases: int
    streams: int
    states: int
    lines: int


@dataclass(frozen=True)
class Recurrence:
    """Runs a formula over the samples, and gives its results at the last one.

    The program's results are: whether to stop early, the states' starts, their next values, what enters each delay
    line, and the results proper. If it `is_single`, it computes in single precision, two or three times as fast.
    """

    program: Program
    sizes: _Sizes
    delays: tuple[int, ...]
    lanes: int
    is_single: bool = False

    @classmethod
    def of(
        cls,
        memory: Memory,
        results: Sequence[Value],
        *,
        shared: Sequence[Value] = (),
        cases: Sequence[Value] = (),
        streams: Sequence[Value] = (),
        stop: Number = 0.0,
        lanes: int = LANES,
    ) -> Self:
        """The symbols are `shared` by all cases, differ between `cases`, or are `streams` that change at each sample.

        A block of lanes ends early once `stop` holds in all of them.
        """
        states = memory.used_by([*results, as_value(stop), *(value for value, _ in memory.lines.values())])
        inputs = [shared, cases, streams, states, list(memory.lines)]
        outputs = [
            stop,
            *(memory.starts[state] for state in states),
            *(memory.following[state] for state in states),
            *(value for value, _ in memory.lines.values()),
            *results,
        ]
        program = Program.of([*(value for group in inputs for value in group), memory.sample], outputs)
        return cls(program, _Sizes(*map(len, inputs)), tuple(samples for _, samples in memory.lines.values()), lanes)

    @property
    def n_results(self) -> int:
        """How many figures a run gives."""
        return len(self.program.results) - 1 - 2 * self.sizes.states - self.sizes.lines

    @property
    def rows_at_once(self) -> int:
        """So many rows of `shared` run together, and end early only together."""
        return ROWS_IN_SINGLE if self.is_single else 1

    @cached_property
    def _address(self) -> float:
        """Equal recurrences share their machine code, but comparing them takes as long as a short run."""
        return float(address_of(self, _LoopWriter(self).write))

    def run(self, n_samples: int, shared: Array, cases: Array, streams: Array) -> Array:
        """The results as (rows of `shared`, results, cases).

        `cases` is (blocks, symbols, lanes), and `streams` is (blocks, samples, symbols, lanes); see `in_lanes`.
        Streams may go on beyond the run.
        """
        expected = (self.sizes.shared, (self.sizes.cases, self.lanes), (n_samples, self.sizes.streams, self.lanes))
        given = shared.shape[1], cases.shape[1:], streams[:, :n_samples].shape[1:]
        if given != expected or len(cases) != len(streams):
            raise ValueError(f"the shapes {shared.shape}, {cases.shape} and {streams.shape} do not fit {expected}")
        counted = np.empty((len(shared), 1 + self.sizes.shared))
        counted[:, 0] = n_samples
        counted[:, 1:] = shared
        rows = self.rows_at_once
        groups = in_lanes(counted, rows)
        scratch = np.zeros((self.n_results + sum(self.delays), rows * self.lanes))
        out = np.empty((len(groups), rows, self.n_results, len(cases), self.lanes))
        _each_block(self._address, groups, contiguous(cases), contiguous(streams), scratch, out)
        return out.reshape(len(groups) * rows, self.n_results, -1)[: len(shared)]

    def assembly(self) -> str:
        """The machine code, for reading."""
        return _LoopWriter(self).write().assembly()


def in_lanes(values: Array, lanes: int = LANES) -> Array:
    """(cases, ...) as (blocks, ..., lanes). The last case fills up the last block."""
    blocks = -(-len(values) // lanes)
    filled = values[np.minimum(np.arange(blocks * lanes), len(values) - 1)]
    return np.ascontiguousarray(
        filled.reshape(blocks, lanes, *values.shape[1:]).transpose(0, *range(2, values.ndim + 1), 1)
    )


@compiled
def _each_block(address: float, shared: Array, cases: Array, streams: Array, scratch: Array, out: Array) -> None:
    n_groups, n_rows, n_results, n_blocks, n_lanes = out.shape
    for group in range(n_groups):
        for block in range(n_blocks):
            call(address, shared[group], cases[block], streams[block], scratch)
            for row in range(n_rows):
                for result in range(n_results):
                    for lane in range(n_lanes):
                        out[group, row, result, block, lane] = scratch[result, row * n_lanes + lane]


class _LoopWriter:
    """The routine of a recurrence. What is constant comes before the loop, and what only the results need, after it.

    The shared array starts with the number of samples. The scratch array holds the results, and then the delay lines.
    """

    def __init__(self, recurrence: Recurrence) -> None:
        self.recurrence = recurrence
        self.program = recurrence.program
        self.sizes = recurrence.sizes
        precision = IN_SINGLE if recurrence.is_single else IN_DOUBLE
        self.emitter = Emitter(self.program, recurrence.rows_at_once * recurrence.lanes, precision)
        self.builder = self.emitter.builder
        cuts = np.cumsum([1, self.sizes.states, self.sizes.states, self.sizes.lines])
        parts = (part.tolist() for part in np.split(np.array(self.program.results), cuts))
        (self.stop,), self.starts, self.following, self.entering, self.results = parts
        self.states: list[ir.PhiInstr] = []

    def _changing(self) -> set[int]:
        changing: set[int] = set()
        for place, instruction in enumerate(self.program.instructions):
            is_input = instruction.operation == "unknown"
            if (is_input and instruction.position >= self.sizes.shared + self.sizes.cases) or changing.intersection(
                instruction.operands
            ):
                changing.add(place)
        return changing

    def _line_rows(self) -> Iterator[ir.Value]:
        """The oldest entry of each delay line, which the newest replaces."""
        first = self.recurrence.n_results
        for length in self.recurrence.delays:
            yield self.builder.add(INTEGER(first), self.builder.urem(self.sample, INTEGER(length)))
            first += length

    def _input(self, position: int) -> ir.Value:
        emitter = self.emitter
        builder = self.builder
        sizes = self.sizes
        lanes = self.recurrence.lanes
        kind = int(np.searchsorted(np.cumsum(sizes), position, side="right"))
        index = position - sum(sizes[:kind])
        match (*sizes._fields, "sample")[kind]:
            case "shared":
                return emitter.spread(emitter.doubles(_SHARED, INTEGER(1 + index), self.recurrence.rows_at_once), lanes)
            case "cases":
                return emitter.spread(emitter.doubles(_CASES, INTEGER(index), lanes))
            case "streams":
                first = builder.mul(self.sample, INTEGER(sizes.streams))
                return emitter.spread(emitter.doubles(_STREAMS, builder.add(first, INTEGER(index)), lanes))
            case "states":
                return self.states[index]
            case "lines":
                return self.leaving[index]
        return emitter.spread(builder.sitofp(self.sample, DOUBLE))

    def _emit(self, places: set[int]) -> None:
        for place in sorted(places - self.emitter.values.keys()):
            instruction = self.program.instructions[place]
            if instruction.operation == "unknown":
                self.emitter.values[place] = self._input(instruction.position)
            else:
                self.emitter.compute(place)

    def _all_stopped(self) -> ir.Value:
        bits = ir.IntType(self.emitter.lanes)
        return self.builder.icmp_signed("==", self.builder.bitcast(self.emitter.truth(self.stop), bits), bits(-1))

    def write(self) -> Emitter:
        with self.emitter.without_subnormals():
            self._write_run()
        self.builder.ret_void()
        return self.emitter

    def _write_run(self) -> None:
        emitter = self.emitter
        builder = self.builder
        values = self.emitter.values
        everything = set(range(len(self.program.instructions)))
        self._emit(everything - self._changing())
        n_samples = builder.fptosi(emitter.doubles(_SHARED, INTEGER(0)), INTEGER)
        before = builder.block
        loop = emitter.function.append_basic_block()
        after = emitter.function.append_basic_block()
        builder.branch(loop)

        builder.position_at_end(loop)
        self.sample = builder.phi(INTEGER)
        self.states = [builder.phi(emitter.type) for _ in self.starts]
        rows = list(self._line_rows())
        self.leaving = [emitter.load(_SCRATCH, row) for row in rows]
        self._emit(self.program.needed_for([self.stop, *self.following, *self.entering]))
        for row, place in zip(rows, self.entering, strict=True):
            emitter.store(_SCRATCH, row, values[place])
        for state, start, following in zip(self.states, self.starts, self.following, strict=True):
            state.add_incoming(values[start], before)
            state.add_incoming(values[following], loop)
        next_sample = builder.add(self.sample, INTEGER(1))
        self.sample.add_incoming(INTEGER(0), before)
        self.sample.add_incoming(next_sample, loop)
        builder.cbranch(
            builder.or_(builder.icmp_signed(">=", next_sample, n_samples), self._all_stopped()), after, loop
        )

        builder.position_at_end(after)
        self._emit(everything)
        for row, place in enumerate(self.results):
            emitter.store(_SCRATCH, INTEGER(row), emitter.widened(values[place]))
