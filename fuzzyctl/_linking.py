"""Quicker compiling. A function that only compiled code calls is optimised and made machine code once, in its caller.

By itself numba does both for every function, and again for each caller up the chain, which is half of its time.
"""

from collections.abc import Sequence
from types import FunctionType

from llvmlite.binding import Linkage, ModuleRef
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import infer_global


class _Unoptimised(JITCodeLibrary):
    """LLVM's code for a function and all that it calls, which is only ever linked into a caller's."""

    def _optimize_functions(self, module: object) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> ModuleRef:
        """Nothing else needs the module, so it is not copied first."""
        module = self._final_module
        if self._shared_module is None:
            for function in module.functions:
                if not function.is_declaration and function.linkage == Linkage.external:
                    function.linkage = Linkage.linkonce_odr
            self._shared_module = module
        return module


class _OptimisedOnce(JITCodeLibrary):
    """numba would optimise each function, and then the whole twice, for no quicker code."""

    def _optimize_functions(self, module: object) -> None:
        pass

    def _optimize_final_module(self) -> None:
        made = self._codegen._module_pass_manager()
        passes, *builder = made if isinstance(made, tuple) else [made]  # Before numba 0.62, there is no builder.
        passes.run(self._final_module, *builder)


class _Sealed(_OptimisedOnce):
    """No other code can call the functions within it, so LLVM may drop their many arguments that go unread."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class OwnCompiler(Compiler):
    """For a function of ours that Python calls."""

    library: type[JITCodeLibrary] = _OptimisedOnce

    def compile_extra(self, function: FunctionType) -> CompileResult:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class SealedCompiler(OwnCompiler):
    """The same, where nothing else shares what it calls."""

    library = _Sealed


class _WithinCaller(Compiler):
    def compile_extra(self, function: FunctionType) -> CompileResult:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        key = object().__sizeof__  # numba knows a function by its entry point, which must be a built-in of its own.
        result.target_context.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


class _Callee(CPUDispatcher):
    def get_call_template(self, arguments: Sequence[types.Type], keywords: dict[str, types.Type]) -> object:  # type: ignore[override]
        """One compilation serves all constant arguments. LLVM folds those in where it inlines the function."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


_CALLEES: dict[object, _Callee] = {}  # numba's types hold them only weakly.


def link(function: FunctionType, **options: object) -> None:
    """Let compiled code call a plain function, which gets these options of `numba.njit`."""
    settings = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "no_rewrites": True, **options}
    _CALLEES[function] = _Callee(function, targetoptions=settings, pipeline_class=_WithinCaller)
    infer_global(function, types.Dispatcher(_CALLEES[function]))


def is_linked(function: object) -> bool:
    """Whether compiled code can call a plain function."""
    return isinstance(function, FunctionType) and function in _CALLEES
