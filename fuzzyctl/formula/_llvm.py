"""Instructions to machine code, through the LLVM that numba brings.

numba needs seconds for a long function, and may or may not use vector lanes. LLVM alone needs hundredths of a
second, and the lanes are in the types. In double precision no operation is fused or reordered, so each lane computes
what Python would.
"""

import hashlib
import platform
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np
from llvmlite import binding, ir

from fuzzyctl._cache import object_code
from fuzzyctl._jit import CACHE_LINE
from fuzzyctl.formula.program import Instruction, Program
from fuzzyctl.formula.value import CONDITIONS, LIBRARY, table_of

N_ARRAYS = 4  # Every routine takes this many pointers to floats, as a kernel does.
DOUBLE = ir.DoubleType()
INTEGER = ir.IntType(64)
WORD = ir.IntType(32)
BYTE = ir.IntType(8)
SIGNATURE = ir.FunctionType(ir.VoidType(), [DOUBLE.as_pointer()] * N_ARRAYS)

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "negate": "fneg"}
_COMPARISONS = {"less": "<", "at_most": "<=", "equal": "=="}
_FLUSH_TO_ZERO = 0x8040  # in the control register of x86
_lock = threading.Lock()
_addresses: dict[str, int] = {}
_KEY_DIGITS = 32


class Precision(NamedTuple):
    """A format of floats: its types, the ending of the C library's functions for it, and what LLVM may change."""

    in_llvm: ir.Type
    in_numpy: type[np.floating]
    suffix: str
    liberties: tuple[str, ...]


IN_DOUBLE = Precision(DOUBLE, np.float64, "", ())
IN_SINGLE = Precision(ir.FloatType(), np.float32, "f", ("contract",))


@cache
def _target() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=2, jit=True
    )


@cache
def _engine() -> binding.ExecutionEngine:
    """It owns all machine code, whose addresses stay in use."""
    return binding.create_mcjit_compiler(binding.parse_assembly(""), _target.__wrapped__())  # It takes its own.


def _vector_of(kind: ir.Type, lanes: int) -> ir.Type:
    return kind if lanes == 1 else ir.VectorType(kind, lanes)


class _Repeated(ir.Value):
    """A constant in all lanes. llvmlite's own vectors check and print each element, which is slow."""

    def __init__(self, constant: ir.Constant, lanes: int) -> None:
        self.type = _vector_of(constant.type, lanes)
        self._text = f"<{', '.join([str(constant)] * lanes)}>" if lanes > 1 else constant.get_reference()

    def get_reference(self) -> str:
        return self._text

    def __str__(self) -> str:
        return f"{self.type} {self._text}"


class Emitter:
    """Builds one routine from a program, on `lanes` values at once. Its arrays hold doubles at any precision."""

    def __init__(self, program: Program, lanes: int, precision: Precision = IN_DOUBLE) -> None:
        self.program = program
        self.lanes = lanes
        self.precision = precision
        self._format = np.finfo(precision.in_numpy)
        self.type = _vector_of(precision.in_llvm, lanes)
        self._bits = _vector_of(ir.IntType(self._format.bits), lanes)
        self.module = ir.Module()
        self.function = ir.Function(self.module, SIGNATURE, "routine")
        self.function.attributes.add("nounwind")
        if lanes > 1:  # Otherwise each vector that finds no register lies across two lines of the cache.
            self.function.attributes.alignstack = CACHE_LINE
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.values: dict[int, ir.Value] = {}
        self._truths: dict[int, ir.Value] = {}
        self._tables: dict[str, ir.GlobalVariable] = {}
        self._constants: dict[str, ir.Value] = {}

    def constant(self, number: float) -> ir.Value:
        if repr(number) not in self._constants:
            with np.errstate(over="ignore", under="ignore"):
                rounded = float(self.precision.in_numpy(number))
            self._constants[repr(number)] = _Repeated(self.precision.in_llvm(rounded), self.lanes)
        return self._constants[repr(number)]

    def spread(self, doubles: ir.Value, each: int = 1) -> ir.Value:
        """Some doubles in all lanes: each in so many neighbours, and all of that again until the lanes are full."""
        builder = self.builder
        width = getattr(doubles.type, "count", 1)
        value = builder.fptrunc(doubles, _vector_of(self.precision.in_llvm, width))
        if width == self.lanes:
            return value
        value = builder.bitcast(value, ir.VectorType(self.precision.in_llvm, width))
        sources = [lane // each % width for lane in range(self.lanes)]
        return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(WORD, self.lanes), sources))

    def _row(self, array: int, row: ir.Value, kind: ir.Type) -> ir.Value:
        first = self.builder.mul(row, INTEGER(getattr(kind, "count", 1)))
        return self.builder.bitcast(self.builder.gep(self.function.args[array], [first]), kind.as_pointer())

    def doubles(self, array: int, row: ir.Value, width: int = 1) -> ir.Value:
        """A row of an array that has so many columns."""
        return self.builder.load(self._row(array, row, _vector_of(DOUBLE, width)), align=8)

    def load(self, array: int, row: ir.Value) -> ir.Value:
        """What `store` has kept in a row."""
        return self.builder.load(self._row(array, row, self.type), align=8)

    def store(self, array: int, row: ir.Value, value: ir.Value) -> None:
        """Keep a value as it is, in a row of an array that has one column for each lane."""
        self.builder.store(value, self._row(array, row, value.type), align=8)

    def widened(self, value: ir.Value) -> ir.Value:
        """As doubles."""
        return self.builder.fpext(value, _vector_of(DOUBLE, self.lanes))

    @contextmanager
    def without_subnormals(self) -> Iterator[None]:
        """A decaying state soon becomes one in single precision, and some x86 processors then take 50 times as long."""
        if self.precision is IN_DOUBLE or platform.machine() not in ("x86_64", "AMD64"):
            yield
            return
        builder = self.builder
        register = builder.alloca(WORD)
        address = builder.bitcast(register, BYTE.as_pointer())
        read, write = (
            ir.Function(self.module, ir.FunctionType(ir.VoidType(), [address.type]), f"llvm.x86.sse.{name}mxcsr")
            for name in ("st", "ld")
        )
        builder.call(read, [address])
        before = builder.load(register)
        builder.store(builder.or_(before, WORD(_FLUSH_TO_ZERO)), register)
        builder.call(write, [address])
        yield
        builder.store(before, register)
        builder.call(write, [address])

    def truth(self, place: int) -> ir.Value:
        """Whether the value at a place is not 0."""
        if place in self._truths:
            return self._truths[place]
        return self.builder.fcmp_unordered("!=", self.values[place], self.constant(0.0))

    def _call(self, name: str, arguments: Sequence[ir.Value], result: ir.Type | None = None) -> ir.Value:
        kind = ir.FunctionType(
            arguments[0].type if result is None else result, [argument.type for argument in arguments]
        )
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

    def _from_bits(self, operation: str, value: ir.Value) -> ir.Value:
        """The exponent of a positive float, or the power of two that has a whole exponent."""
        builder = self.builder
        shift = _Repeated(ir.IntType(self._format.bits)(self._format.nmant), self.lanes)
        bias = self.constant(self._format.maxexp - 1.0)
        words = _vector_of(WORD, self.lanes)
        if operation == "exponent":
            biased = builder.trunc(builder.lshr(builder.bitcast(value, self._bits), shift), words)
            return builder.fsub(builder.sitofp(biased, self.type), bias)
        biased = builder.zext(builder.fptosi(builder.fadd(value, bias), words), self._bits)
        return builder.bitcast(builder.shl(biased, shift), self.type)

    def _entry(self, name: str, index: ir.Value) -> ir.Value:
        builder = self.builder
        number = self.precision.in_llvm
        with np.errstate(over="ignore", under="ignore"):
            entries = table_of(name).astype(self.precision.in_numpy)
        if name not in self._tables:
            content = ir.ArrayType(BYTE, entries.nbytes)(bytearray(entries.tobytes()))
            table = self._tables[name] = ir.GlobalVariable(self.module, content.type, f"table{len(self._tables)}")
            table.initializer = content
            table.global_constant = True
            table.linkage = "private"
            table.align = entries.itemsize
        for comparison, end in ((">", self.constant(0.0)), ("<", self.constant(entries.size - 1.0))):
            index = builder.select(builder.fcmp_ordered(comparison, index, end), index, end)  # NaN becomes 0.
        first = builder.bitcast(self._tables[name], number.as_pointer())
        places = builder.fptosi(index, _vector_of(WORD, self.lanes))
        addresses = builder.gep(first, [WORD(0)])
        addresses.indices = [places]  # llvmlite refuses a vector here, which LLVM takes.
        if self.lanes == 1:
            return builder.load(addresses)
        addresses.type = ir.VectorType(first.type, self.lanes)
        arguments = addresses, WORD(entries.itemsize), _Repeated(ir.IntType(1)(1), self.lanes), self.constant(0.0)
        return self._call(f"llvm.masked.gather.v{self.lanes}f{self._format.bits}.v{self.lanes}p0", arguments, self.type)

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
        if operation == "entry":
            return self._entry(instruction.name, *operands)
        if operation == "single":  # Only in routines of one lane.
            return builder.fpext(builder.fptrunc(operands[0], ir.FloatType()), DOUBLE)
        if operation in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[operation])(*operands, flags=self.precision.liberties)
        if operation in CONDITIONS:
            self._truths[place] = self._condition(operation, instruction.operands)
            return builder.select(self._truths[place], self.constant(1.0), self.constant(0.0))
        if operation == "where":
            return builder.select(self.truth(instruction.operands[0]), *operands[1:])
        if operation in ("least", "most"):
            a, b = operands
            return builder.select(builder.fcmp_ordered("<" if operation == "least" else ">", b, a), b, a)
        if operation in LIBRARY:
            return self._lane_by_lane(operation + self.precision.suffix, operands)
        if operation in ("exponent", "power_of_two"):
            return self._from_bits(operation, *operands)
        vector = f"v{self.lanes}" if self.lanes > 1 else ""
        return self._call(f"llvm.{operation}.{vector}f{self._format.bits}", operands)

    def compute(self, place: int) -> None:
        """Emit an instruction, whose operands are there already."""
        self.values[place] = self._computed(place, self.program.instructions[place])

    def assembly(self) -> str:
        """The finished routine, for reading."""
        return str(_target().emit_assembly(binding.parse_assembly(str(self.module))))


@cache
def _platform() -> str:
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    return repr((binding.llvm_version_info, _target().triple, processor))


def address_of(recipe: object, write: Callable[[], Emitter]) -> int:
    """Of the machine code of a routine. The `repr` of its `recipe` must hold all that `write` makes it from."""
    key = hashlib.sha256(f"{_platform()} {recipe!r}".encode()).hexdigest()[:_KEY_DIGITS]
    name = f"routine_{key}"

    def compiled() -> bytes:
        module = binding.parse_assembly(str(write().module))
        module.get_function("routine").name = name
        module.triple = _target().triple
        module.data_layout = str(_target().target_data)
        return bytes(_target().emit_object(module))

    with _lock:
        if key not in _addresses:
            _engine().add_object_file(binding.ObjectFileRef.from_data(object_code(key, compiled)))
            _engine().finalize_object()
            _addresses[key] = int(_engine().get_function_address(name))
        return _addresses[key]
