"""Quicker compiling of what kernels mostly do: take an element of an array, and compute with numbers."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from types import BuiltinFunctionType

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.core.ir import Branch, Expr, Inst, Jump, Var
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.core.typing import Context, Signature

from fuzzyctl._views import tag

_REAL = types.Integer, types.Float
_OPERATORS = frozenset([*filter(callable, vars(operator).values()), abs, bool, len, range])
_ARITHMETIC = {getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne")}
# numba would compile a function of Python for each of these, once for each mix of argument types and options.
_PREFERENCE: dict[object, object] = {min: operator.lt, max: operator.gt}
# Their loops are short or in vector lanes, so to unroll those for an unknown count would only take time to compile.
_NOT_UNROLLED = "fuzzyctl.analysis.", "fuzzyctl.design.", "fuzzyctl.loop."
_builtins: dict[object, types.Type] = {}
_signatures: dict[Hashable, Signature | None] = {}


def _is_numeric(kind: types.Type) -> bool:
    if isinstance(kind, types.BaseTuple):
        return all(map(_is_numeric, kind.types))  # type: ignore[attr-defined]
    return isinstance(kind, types.Number | types.Boolean | types.Array | types.SliceType) and kind.is_precise()


def _scalar_builtin(function: object, arguments: Sequence[types.Type]) -> object:
    """min or max of several real numbers, or int of a float. Otherwise None."""
    if not (isinstance(function, types.Function) and all(isinstance(own, _REAL) for own in arguments)):
        return None
    if function.typing_key is int:
        return int if len(arguments) == 1 and isinstance(arguments[0], types.Float) else None
    return function.typing_key if function.typing_key in _PREFERENCE and len(arguments) > 1 else None


class RememberingTypes:
    """numba's typing context, which works out only once what an operator makes of some numbers or arrays."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __getattr__(self, name: str) -> object:
        return getattr(self._context, name)

    def resolve_value_type(self, value: object) -> types.Type:
        if not isinstance(value, BuiltinFunctionType):
            return self._context.resolve_value_type(value)
        if value not in _builtins:
            _builtins[value] = self._context.resolve_value_type(value)
        return _builtins[value]

    def resolve_function_type(
        self, function: object, arguments: Sequence[types.Type], keywords: Mapping[str, types.Type]
    ) -> Signature | None:
        if builtin := _scalar_builtin(function, arguments):
            kinds = [types.unliteral(own) for own in arguments]
            return (types.intp if builtin is int else self._context.unify_types(*kinds))(*kinds)
        if function in (operator.getitem, operator.setitem):
            function = self.resolve_value_type(function)
        is_operator = isinstance(function, types.Function) and function.typing_key in _OPERATORS
        if not (is_operator and all(map(_is_numeric, arguments))):
            return self._context.resolve_function_type(function, arguments, keywords)
        if not isinstance(arguments[0], types.BaseTuple) or isinstance(arguments[0], types.UniTuple):
            arguments = tuple(map(types.unliteral, arguments))  # Only a mixed tuple needs to know a constant index.
        key = function, *arguments
        if key not in _signatures:
            _signatures[key] = self._context.resolve_function_type(function, arguments, keywords)
        return _signatures[key]

    def resolve_setitem(self, target: types.Type, index: types.Type, value: types.Type) -> Signature | None:
        return self.resolve_function_type(operator.setitem, (target, index, value), {})


class _Direct(Lower):
    """numba copies an array's whole descriptor to memory for each element, which LLVM must then undo."""

    def _without_owner(self, kind: types.Type, value: ir.Value) -> ir.Value:
        if isinstance(kind, types.BaseTuple):
            fields = map(self._without_owner, kind.types, cgutils.unpack_tuple(self.builder, value))  # type: ignore[attr-defined]
            return self.context.make_tuple(self.builder, kind, [*fields])
        if not isinstance(kind, types.Array):
            return value
        model = self.context.data_model_manager[kind]
        return model.set(self.builder, value, cgutils.voidptr_t(None), "meminfo")

    def extract_function_arguments(self) -> Sequence[ir.Value]:
        """The caller keeps the arrays alive, so a function that returns none need not count references to them.

        Counting is atomic, and takes longer than a small control law.
        """
        self.fnargs = super().extract_function_arguments()
        returned = self.context.data_model_manager[self.fndesc.restype]
        if self.context.enable_nrt and not returned.contains_nrt_meminfo():
            self.fnargs = [*map(self._without_owner, self.fndesc.argtypes, self.fnargs)]
        return self.fnargs

    def _address(self, array: Var, index: Var) -> ir.Value | None:
        """Of one number in a contiguous array. None for any other indexing.

        Only a constant may count from the end. To allow for that at each element takes a tenth of a kernel's time.
        """
        array_type = self.typeof(array.name)
        index_type = self.typeof(index.name)
        is_tuple = isinstance(index_type, types.BaseTuple)
        index_types = list(index_type) if is_tuple else [index_type]
        if not (
            type(array_type) is types.Array
            and isinstance(array_type.dtype, _REAL)
            and (array_type.layout, array_type.aligned, array_type.ndim) == ("C", True, len(index_types))
            and all(isinstance(own, types.Integer) for own in index_types)
            and not self.context.enable_boundscheck
        ):
            return None
        builder = self.builder
        model = self.context.data_model_manager[array_type]
        descriptor = self.loadvar(array.name)
        shape = model.get(builder, descriptor, "shape")
        indices = cgutils.unpack_tuple(builder, self.loadvar(index.name)) if is_tuple else [self.loadvar(index.name)]
        offset = None
        for axis, (given, kind) in enumerate(zip(indices, index_types, strict=True)):
            length = builder.extract_value(shape, axis)
            place = self.context.cast(builder, given, kind, types.intp)
            if isinstance(kind, types.IntegerLiteral) and kind.literal_value < 0:
                place = builder.add(place, length)
            offset = place if offset is None else builder.add(builder.mul(offset, length), place)
        return builder.gep(model.get(builder, descriptor, "data"), [offset])

    def lower_inst(self, inst: Inst) -> None:
        super().lower_inst(inst)
        if isinstance(inst, Jump | Branch) and self.fndesc.modname.startswith(_NOT_UNROLLED):
            self.builder.block.terminator.set_metadata("llvm.loop", self._not_unrolled)

    @cached_property
    def _not_unrolled(self) -> ir.MDValue:
        node = ir.MDValue(self.module, [], name=str(len(self.module.metadata)))
        node.operands = node, self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        return node

    def lower_binop(self, resty: types.Type, expr: Expr, op: object) -> ir.Value:
        """numba would first look for a version of each operation for constant operands."""
        signature = self.fndesc.calltypes[expr]
        if op not in _ARITHMETIC or not all(type(own) in _REAL for own in signature.args):
            return super().lower_binop(resty, expr, op)
        operands = [self._cast_var(*own) for own in zip((expr.lhs, expr.rhs), signature.args, strict=True)]
        result = self.context.get_function(op, signature)(self.builder, operands)
        return self.context.cast(self.builder, result, signature.return_type, resty)

    def lower_call(self, resty: types.Type, expr: Expr) -> ir.Value:
        signature = self.fndesc.calltypes[expr]
        builtin = _scalar_builtin(self.typeof(expr.func.name), signature.args)
        if builtin is None:
            return super().lower_call(resty, expr)
        kind = signature.return_type
        given = self.fold_call_args(None, signature, expr.args, expr.vararg, expr.kws)
        result, *others = (
            self.context.cast(self.builder, *own, kind) for own in zip(given, signature.args, strict=True)
        )
        for other in others:
            is_preferred = self.context.get_function(_PREFERENCE[builtin], types.boolean(kind, kind))
            result = self.builder.select(is_preferred(self.builder, (other, result)), other, result)
        return self.context.cast(self.builder, result, kind, resty)

    def lower_getitem(self, resty: types.Type, expr: Expr, value: Var, index: Var, signature: Signature) -> ir.Value:
        address = self._address(value, index)
        if address is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        return self.context.cast(
            self.builder, tag(self.builder.load(address), "element"), self.typeof(value.name).dtype, resty
        )

    def lower_setitem(self, target_var: Var, index_var: Var, value_var: Var, signature: Signature) -> object:
        address = self._address(target_var, index_var)
        if address is None:
            return super().lower_setitem(target_var, index_var, value_var, signature)
        number = self.loadvar(value_var.name)
        kinds = self.typeof(value_var.name), self.typeof(target_var.name).dtype
        return tag(self.builder.store(self.context.cast(self.builder, number, *kinds), address), "element")


@register_pass(mutates_CFG=True, analysis_only=False)
class DirectLowering(NativeLowering):
    """numba's pass from its own instructions to LLVM's, with elements of arrays read and written directly."""

    _name = "fuzzyctl_lowering"
    lowering_class = _Direct
