"""Numba's pipeline, less the work that our kernels have no use for.

By default each function that a kernel calls is optimised twice and turned into machine code by itself, and then
again as a part of each caller. Here only the kernels are.
"""

import gc
import sys
from typing import Any

from llvmlite.binding import ModuleRef
from numba.core import codegen, compiler
from numba.core.registry import CPUDispatcher


class _NoEnvironments:
    """Machine code that does not exist needs no Python objects to refer to."""

    def set_env(self, name: str, environment: object) -> None:
        pass


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: ModuleRef) -> None:
        """Left to the pass over the whole module."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Without the first of Numba's two passes, which prunes reference counts."""
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    codegen = _NoEnvironments()

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class KernelCompiler(compiler.Compiler):
    library_class: type[_KernelLibrary] = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        Kernel.announce()
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class HelperCompiler(KernelCompiler):
    library_class = _HelperLibrary


class Kernel(CPUDispatcher):
    as_helper: CPUDispatcher
    _has_spoken = False

    @property
    def _numba_type_(self) -> Any:
        """To another kernel it is a helper."""
        return self.as_helper._numba_type_

    def compile(self, signature: Any) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()  # it would take a tenth of the time
        try:
            return super().compile(signature)
        finally:
            if was_collecting:
                gc.enable()

    @staticmethod
    def announce() -> None:
        """Once, and only on a terminal, where a pause of seconds would look like a hang."""
        if not Kernel._has_spoken and sys.stderr is not None and sys.stderr.isatty():
            Kernel._has_spoken = True
            print("fastgd: compiling kernels for this kind of fit; they are cached for next time", file=sys.stderr)
