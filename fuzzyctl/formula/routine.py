"""Formulas as routines on four arrays, which kernels call by their address."""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from itertools import starmap
from typing import NamedTuple, Self

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from fuzzyctl._jit import Array, compiled
from fuzzyctl.formula._llvm import DOUBLE, INTEGER, SIGNATURE, Emitter, address_of
from fuzzyctl.formula.program import Program
from fuzzyctl.formula.value import Number, Value, symbols

Slot = tuple[int, int]  # which array, and where in it


class Routine(NamedTuple):
    """Reads a program's inputs from slots of four arrays, and then writes its results to slots of the same.

    While some slots hold their `usual` numbers, it takes a shorter way, on which those are folded into the formula.
    """

    program: Program
    reads: tuple[Slot, ...]
    writes: tuple[Slot, ...]
    usual: tuple[tuple[Slot, float], ...] = ()

    @classmethod
    def of(
        cls, arrays: Sequence[Sequence[Value]], results: Mapping[Slot, Number], usual: Mapping[Value, float] = {}
    ) -> Self:
        """`arrays` holds the unknown that stands for each float of each array."""
        reads = tuple((array, index) for array, values in enumerate(arrays) for index in range(len(values)))
        inputs = [value for values in arrays for value in values]
        routine = cls(Program.of(inputs, results.values()), reads, tuple(results))
        known = {slot: usual[value] for slot, value in zip(reads, inputs, strict=True) if value in usual}
        return routine._replace(usual=tuple((slot, known[slot]) for slot in sorted(known.keys() & routine.read_slots)))

    @property
    def read_slots(self) -> set[Slot]:
        """Those on which its results depend."""
        return {self.reads[own.position] for own in self.program.instructions if own.operation == "unknown"}

    @property
    def address(self) -> float:
        """For `call`, in this process only. It is a float, so that it can stand among a kernel's parameters."""
        return _address(self)


@cache
def _address(routine: Routine) -> float:
    return float(address_of(routine, lambda: _written(routine)))


def _written(routine: Routine) -> Emitter:
    usual = dict(routine.usual)
    inputs = symbols(len(routine.reads))
    folded = [usual.get(slot, value) for slot, value in zip(routine.reads, inputs, strict=True)]
    program = Program.of(inputs, [*routine.program(inputs), *routine.program(folded)]) if usual else routine.program
    emitter = Emitter(program, lanes=1)
    builder = emitter.builder

    def read(slot: Slot) -> ir.Value:
        return emitter.doubles(slot[0], INTEGER(slot[1]))

    def finish(results: Sequence[int]) -> None:
        for place in sorted(program.needed_for(results)):
            if program.instructions[place].operation == "unknown":
                emitter.values[place] = read(routine.reads[program.instructions[place].position])
            else:
                emitter.compute(place)
        for (array, index), place in zip(routine.writes, results, strict=True):
            emitter.store(array, INTEGER(index), emitter.values[place])
        builder.ret_void()

    if usual:
        pairs = ([builder.bitcast(own, INTEGER) for own in (read(slot), DOUBLE(usual[slot]))] for slot in usual)
        differing_bits = reduce(builder.or_, starmap(builder.xor, pairs))
        with builder.if_then(builder.icmp_unsigned("==", differing_bits, INTEGER(0)), likely=True):
            finish(program.results[len(routine.writes) :])
    finish(program.results[: len(routine.writes)])
    return emitter


@intrinsic
def _jump(
    typing: Context, address: types.Float, a: types.Array, b: types.Array, c: types.Array, d: types.Array
) -> object:
    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> None:
        routine = builder.inttoptr(builder.fptoui(values[0], INTEGER), SIGNATURE.as_pointer())
        arrays = zip(signature.args[1:], values[1:], strict=True)
        builder.call(routine, [context.make_array(kind)(context, builder, value).data for kind, value in arrays])

    return types.void(address, a, b, c, d), build


@compiled
def call(address: float, a: Array, b: Array, c: Array, d: Array) -> None:
    """Run a routine on four contiguous arrays, which must be as long as it expects."""
    _jump(address, a, b, c, d)  # type: ignore[call-arg, arg-type]


@compiled
def call_rows(address: float, a: Array, b: Array, c: Array, d: Array) -> None:
    """`call` for each row of `d`, with the same row of each other matrix, or its only one."""
    for i in range(len(d)):
        _jump(address, a[i % len(a)], b[i % len(b)], c[i % len(c)], d[i])  # type: ignore[call-arg, arg-type]
