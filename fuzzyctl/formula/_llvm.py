"""Instructions to machine code, through the LLVM that numba brings.

numba needs seconds for a long function, and may or may not use vector lanes. LLVM alone needs hundredths of a
second, and the lanes are in the types. No operation is fused or reordered, so each lane computes what Python would.
"""

import itertools
import threading
from collections.abc import Sequence
from functools import cache

from llvmlite import binding, ir

from fuzzyctl.formula.program import Instruction, Program
from fuzzyctl.formula.value import CONDITIONS, LIBRARY

N_ARRAYS = 4  # Every routine takes this many pointers to floats, as a kernel does.
DOUBLE = ir.DoubleType()
INTEGER = ir.IntType(64)
SIGNATURE = ir.FunctionType(ir.VoidType(), [DOUBLE.as_pointer()] * N_ARRAYS)

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "negate": "fneg"}
_COMPARISONS = {"less": "<", "at_most": "<=", "equal": "=="}
_lock = threading.Lock()
_numbers = itertools.count()  # for the routines' names


def _target() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=2, jit=True
    )


@cache
def _engine() -> binding.ExecutionEngine:
    """It owns all machine code, whose addresses stay in use."""
    return binding.create_mcjit_compiler(binding.parse_assembly(""), _target())


class Emitter:
    """Builds one routine from a program, on `lanes` values at once."""

    def __init__(self, program: Program, lanes: int) -> None:
        self.program = program
        self.lanes = lanes
        self.type = DOUBLE if lanes == 1 else ir.VectorType(DOUBLE, lanes)
        self.module = ir.Module()
        self.function = ir.Function(self.module, SIGNATURE, f"routine{next(_numbers)}")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.values: dict[int, ir.Value] = {}
        self._truths: dict[int, ir.Value] = {}

    def constant(self, number: float) -> ir.Constant:
        return ir.Constant(self.type, number if self.lanes == 1 else [number] * self.lanes)

    def spread(self, scalar: ir.Value) -> ir.Value:
        """One value in every lane."""
        if self.lanes == 1:
            return scalar
        first = self.builder.insert_element(self.constant(0.0), scalar, INTEGER(0))
        return self.builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), self.lanes), None))

    def scalar(self, array: int, index: int) -> ir.Value:
        """One float of an array."""
        return self.builder.load(self.builder.gep(self.function.args[array], [INTEGER(index)]))

    def _row(self, array: int, row: ir.Value) -> ir.Value:
        first = self.builder.gep(self.function.args[array], [self.builder.mul(row, INTEGER(self.lanes))])
        return self.builder.bitcast(first, self.type.as_pointer())

    def load(self, array: int, row: ir.Value) -> ir.Value:
        """A row of an array that has one column for each lane."""
        return self.builder.load(self._row(array, row), align=8)

    def store(self, array: int, row: ir.Value, value: ir.Value) -> None:
        self.builder.store(value, self._row(array, row), align=8)

    def truth(self, place: int) -> ir.Value:
        """Whether the value at a place is not 0."""
        if place in self._truths:
            return self._truths[place]
        return self.builder.fcmp_unordered("!=", self.values[place], self.constant(0.0))

    def _call(self, name: str, arguments: Sequence[ir.Value]) -> ir.Value:
        kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
        return self.builder.call(self.module.globals.get(name) or ir.Function(self.module, kind, name), arguments)

    def _lane_by_lane(self, name: str, arguments: Sequence[ir.Value]) -> ir.Value:
        if self.lanes == 1:
            return self._call(name, arguments)
        result = self.constant(0.0)
        for lane in map(INTEGER, range(self.lanes)):
            own = [self.builder.extract_element(argument, lane) for argument in arguments]
            result = self.builder.insert_element(result, self._call(name, own), lane)
        return result

    def _condition(self, operation: str, places: Sequence[int]) -> ir.Value:
        if operation in _COMPARISONS:
            return self.builder.fcmp_ordered(_COMPARISONS[operation], *(self.values[place] for place in places))
        join = self.builder.and_ if operation == "both" else self.builder.or_
        return join(*map(self.truth, places))

    def _computed(self, place: int, instruction: Instruction) -> ir.Value:
        operation = instruction.operation
        builder = self.builder
        operands = [self.values[operand] for operand in instruction.operands]
        if operation == "number":
            return self.constant(self.program.numbers[instruction.position])
        if operation in ("named", "index"):
            return operands[0]
        if operation == "pick":
            index, found, *later = operands
            for cell, entry in enumerate(later, 1):
                found = builder.select(builder.fcmp_ordered("==", index, self.constant(float(cell))), entry, found)
            return found
        if operation == "single":  # Only in routines of one lane.
            return builder.fpext(builder.fptrunc(operands[0], ir.FloatType()), DOUBLE)
        if operation in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[operation])(*operands)
        if operation in CONDITIONS:
            self._truths[place] = self._condition(operation, instruction.operands)
            return builder.select(self._truths[place], self.constant(1.0), self.constant(0.0))
        if operation == "where":
            return builder.select(self.truth(instruction.operands[0]), *operands[1:])
        if operation in ("least", "most"):
            a, b = operands
            return builder.select(builder.fcmp_ordered("<" if operation == "least" else ">", b, a), b, a)
        if operation in LIBRARY:
            return self._lane_by_lane(operation, operands)
        return self._call(f"llvm.{operation}.{'f64' if self.lanes == 1 else f'v{self.lanes}f64'}", operands)

    def compute(self, place: int) -> None:
        """Emit an instruction, whose operands are there already."""
        self.values[place] = self._computed(place, self.program.instructions[place])

    def address(self) -> int:
        """Compile the finished routine."""
        with _lock:
            engine = _engine()
            module = binding.parse_assembly(str(self.module))
            engine.add_module(module)
            engine.finalize_object()
            address = int(engine.get_function_address(self.function.name))
            engine.remove_module(module)  # Its machine code stays.
            return address

    def assembly(self) -> str:
        """The finished routine, for reading."""
        return str(_target().emit_assembly(binding.parse_assembly(str(self.module))))
