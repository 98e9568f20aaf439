"""Named tuples that compiled code passes by their address.

numba passes each array in a tuple as seven or more numbers. For a tuple of many, writing those out at every call and
optimising them away again is much of the time that compiling takes.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing import Context, Signature
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, lower_getattr_generic, models, register_model, type_callable

T = TypeVar("T")


def by_reference(fields: T) -> T:
    """A named tuple of which only fields are read, and only until the calling function returns."""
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
