"""What numba lacks: arrays that own no memory, short vector operations, and named tuples and functions by address."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.imputils import impl_ret_borrowed
from numba.core.pythonapi import _UnboxContext
from numba.core.typing import Context, Signature
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.experimental.function_type import FunctionModel
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)
from numpy.typing import NDArray

T = TypeVar("T")
_VECTOR = types.float64[::1]
_FLOAT_BYTES = 8
LANES = 8


def _vector(context: BaseContext, builder: ir.IRBuilder, first: ir.Value, size: ir.Value) -> ir.Value:
    vector = context.make_array(_VECTOR)(context, builder)
    step = context.get_constant(types.intp, _FLOAT_BYTES)
    context.populate_array(vector, data=first, shape=[size], strides=[step], itemsize=step, meminfo=None)
    return vector._getvalue()


@intrinsic
def floats_at(typing: Context, address: types.Integer, size: types.Integer) -> object:
    """The vector at an array's `ctypes.data`. That array must outlive it."""

    def build(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> object:
        return _vector(context, builder, builder.inttoptr(values[0], ir.DoubleType().as_pointer()), values[1])

    return _VECTOR(address, size), build


def floats_on_stack(size: int) -> NDArray[np.float64]:
    """A short vector, which lasts until the function returns. One of a constant size may stay in registers."""
    return np.empty(size)


type_callable(floats_on_stack)(lambda context: lambda size: _VECTOR)


@lower_builtin(floats_on_stack, types.Integer)
def _allocated(context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Sequence[ir.Value]) -> ir.Value:
    return _vector(context, builder, builder.alloca(ir.DoubleType(), values[0]), values[0])


def part(vector: NDArray[np.float64], first: int, stop: int) -> NDArray[np.float64]:
    """A slice whose ends are known to lie within a contiguous vector. To check them takes longer than a small law."""
    return vector[first:stop]


type_callable(part)(lambda context: lambda vector, first, stop: _VECTOR)


@lower_builtin(part, types.Array, types.Integer, types.Integer)
def _sliced(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]) -> ir.Value:
    vector, first, stop = values
    data = context.make_array(signature.args[0])(context, builder, vector).data
    return _vector(context, builder, builder.gep(data, [first]), builder.sub(stop, first))


def add_scaled(totals: NDArray[np.float64], values: NDArray[np.float64], factor: float) -> None:
    """On vectors of `LANES` floats, in one instruction. The compiler does that only for longer loops."""
    totals += values * factor


type_callable(add_scaled)(lambda context: lambda totals, values, factor: types.none)


@lower_builtin(add_scaled, types.Array, types.Array, types.Float)
def _added(context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: Sequence[ir.Value]) -> ir.Value:
    lanes = ir.VectorType(ir.DoubleType(), LANES)
    totals, values = (
        builder.bitcast(context.make_array(signature.args[i])(context, builder, given[i]).data, lanes.as_pointer())
        for i in range(2)
    )
    factors = lanes(None)
    for lane in range(LANES):
        factors = builder.insert_element(factors, given[2], cgutils.int32_t(lane))
    added = builder.fmul(builder.load(values, align=_FLOAT_BYTES), factors)
    builder.store(builder.fadd(builder.load(totals, align=_FLOAT_BYTES), added), totals, align=_FLOAT_BYTES)
    return context.get_dummy_value()


def by_reference(fields: T) -> T:
    """A named tuple of which only fields are read, and only until the calling function returns.

    numba passes each array in a tuple as seven or more numbers. For a tuple of many, writing those out at every call
    and optimising them away again is much of the time that compiling takes.
    """
    return fields


def tag(access: ir.Instruction, kind: str) -> ir.Instruction:
    """Tell LLVM that a load or store shares no memory with those of another kind."""
    module = access.module
    node = module.add_metadata([kind, module.add_metadata(["fuzzyctl"])])
    access.set_metadata("tbaa", module.add_metadata([node, node, ir.IntType(64)(0)]))
    return access


class _Reference(types.Type):
    def __init__(self, target: types.BaseNamedTuple) -> None:
        super().__init__(f"&{target}")
        self.target = target
        self.names: tuple[str, ...] = target.fields  # type: ignore[attr-defined]

    @property
    def key(self) -> object:
        return self.target

    def field(self, name: str) -> types.Type:
        kind = self.target.types[self.names.index(name)]  # type: ignore[attr-defined]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(_Reference)
class _Address(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: _Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> types.Type | None:  # type: ignore[override]
        return kind.field(name) if name in kind.names else None


@lower_getattr_generic(_Reference)
def _read(context: BaseContext, builder: ir.IRBuilder, kind: _Reference, address: ir.Value, name: str) -> ir.Value:
    place = cgutils.gep_inbounds(builder, address, 0, kind.names.index(name))
    if isinstance(kind.field(name), _Reference):
        return place
    return impl_ret_borrowed(context, builder, kind.field(name), tag(builder.load(place), "field"))


@type_callable(by_reference)
def _type_of_reference(context: Context) -> Callable[[types.BaseNamedTuple], _Reference]:
    return lambda fields: _Reference(fields)


@lower_builtin(by_reference, types.BaseNamedTuple)
def _on_stack(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Sequence[ir.Value]
) -> ir.Value:
    return cgutils.alloca_once_value(builder, values[0])


class FunctionAtAddress(types.FunctionType):
    """A compiled function that Python passes as an int. numba would look it up at each call, which is slow."""


register_model(FunctionAtAddress)(FunctionModel)


@unbox(FunctionAtAddress)
def _from_address(kind: FunctionAtAddress, address: ir.Value, unboxing: _UnboxContext) -> NativeValue:
    function = cgutils.create_struct_proxy(kind)(unboxing.context, unboxing.builder)
    function.jit_addr = unboxing.pyapi.long_as_voidptr(address)
    return NativeValue(function._getvalue())
