"""Quicker compiling. A function that only compiled code calls is optimised and made machine code once, in its caller.

By itself numba does both for every function, and again for each caller up the chain, which is half of its time.
"""

from collections.abc import Sequence
from types import CodeType, FunctionType

from llvmlite.binding import Linkage, ModuleRef, create_pass_builder, create_pipeline_tuning_options
from numba import types
from numba.core.codegen import CodeLibrary, JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_machinery import PassManager
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NativeLowering
from numba.core.typing.templates import infer_global
from numba.core.untyped_passes import InlineClosureLikes

from fuzzyctl._lowering import DirectLowering, RememberingTypes


class _Unoptimised(JITCodeLibrary):
    """LLVM's code for one function, which is only ever linked into a caller's."""

    def _optimize_functions(self, module: object) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> ModuleRef:
        """For a caller that numba compiles in its own way, such as a user's kernel."""
        module = self._final_module.clone()
        _link_callees(module, self._linking_libraries)
        for function in module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr  # The caller may get it by another way too.
        return module


def _link_callees(module: ModuleRef, callees: Sequence[CodeLibrary]) -> None:
    """Link in all that a module calls. Each part is copied once, however many ways lead to it."""
    libraries = list(dict.fromkeys(callees))
    for library in libraries:
        if isinstance(library, _Unoptimised):
            module.link_in(library._final_module, preserve=True)
            libraries += [own for own in dict.fromkeys(library._linking_libraries) if own not in libraries]
    for library in libraries:  # LLVM takes from these only what is called by then.
        if not isinstance(library, _Unoptimised):
            module.link_in(library._get_module_for_linking(), preserve=True)  # type: ignore[attr-defined]


class _OptimisedOnce(JITCodeLibrary):
    """numba would optimise each function, and then the whole twice, for no quicker code."""

    def _optimize_functions(self, module: object) -> None:
        pass

    def finalize(self) -> None:
        module = self._final_module
        entries = {function.name for function in self.get_defined_functions()}
        _link_callees(module, self._linking_libraries)
        # LLVM drops the many unread arguments of a function that no other module can call. With internal linkage it
        # would keep its symbol, and a later module's function of that name would be resolved to it.
        for function in self.get_defined_functions():
            if function.name not in entries:
                function.linkage = Linkage.private
        self._linking_libraries = []
        super().finalize()

    def _optimize_final_module(self) -> None:
        options = create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = True
        options.slp_vectorization = False
        options.loop_interleaving = False  # Our loops are short, and it would make four copies of each.
        builder = create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _Quick(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        self.state.typingctx = RememberingTypes(self.state.typingctx)
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(DirectLowering if step is NativeLowering else step, name) for step, name in pipeline.passes]
        if not any(isinstance(own, CodeType) for own in self.state.func_id.code.co_consts):
            pipeline.passes = [(step, name) for step, name in pipeline.passes if step is not InlineClosureLikes]
        pipeline.finalize()
        return [pipeline]


class OwnCompiler(_Quick):
    """For a function of ours that Python calls."""

    def compile_extra(self, function: FunctionType) -> CompileResult:
        self.state.library = _OptimisedOnce(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _WithinCaller(_Quick):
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
