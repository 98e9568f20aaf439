"""Formulas as routines on four arrays, which kernels call by their address."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, Self

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from fuzzyctl._jit import Array, compiled
from fuzzyctl.formula._llvm import INTEGER, SIGNATURE, Emitter, address_of
from fuzzyctl.formula.program import Program
from fuzzyctl.formula.value import Number, Value

Slot = tuple[int, int]  # which array, and where in it


class Routine(NamedTuple):
    """Reads a program's inputs from slots of four arrays, and then writes its results to slots of the same."""

    program: Program
    reads: tuple[Slot, ...]
    writes: tuple[Slot, ...]

    @classmethod
    def of(cls, arrays: Sequence[Sequence[Value]], results: Mapping[Slot, Number]) -> Self:
        """`arrays` holds the unknown that stands for each float of each array."""
        reads = tuple((array, index) for array, values in enumerate(arrays) for index in range(len(values)))
        program = Program.of([value for values in arrays for value in values], results.values())
        return cls(program, reads, tuple(results))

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
    emitter = Emitter(routine.program, lanes=1)
    for place, instruction in enumerate(routine.program.instructions):
        if instruction.operation == "unknown":
            array, index = routine.reads[instruction.position]
            emitter.values[place] = emitter.doubles(array, INTEGER(index))
        else:
            emitter.compute(place)
    for (array, index), place in zip(routine.writes, routine.program.results, strict=True):
        emitter.store(array, INTEGER(index), emitter.values[place])
    emitter.builder.ret_void()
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
