"""What the kernels' compiler changes in Numba's private code generator.

It is not in ``_compat``, whose import of scikit-learn would slow each compiler by a second.
"""

# ruff: noqa: SLF001

import graphlib
from typing import Any

import numba
from numba.core import codegen

# The first release in which the methods below have not been checked.
_UNCHECKED = (0, 69)


def translate_only() -> None:
    """Keep Numba from optimising, linking and making machine code, for the rest of the process.

    That is half of its time, and the compiler reads nothing but the outermost function's LLVM code.
    """
    if numba.version_info.short >= _UNCHECKED:
        return

    def skip(*_: object) -> int:
        return 0

    library = codegen.JITCodeLibrary
    codegen.JITCPUCodegen.set_env = skip
    library.get_pointer_to_function = library._optimize_functions = skip
    library.finalize = lambda self: setattr(self, "_finalized", True)
    library.get_llvm_str = _linked_code


def _linked_code(library: Any) -> str:
    """Return the LLVM code of a function and of all that it calls."""
    callees, pending = {}, [library]
    while pending:
        caller = pending.pop()
        callees[caller] = caller._linking_libraries
        pending += [callee for callee in callees[caller] if callee not in callees]
    # The linker keeps only what is called already, so callers go first.
    module, *others = reversed(list(graphlib.TopologicalSorter(callees).static_order()))
    module = module._final_module.clone()
    for other in others:
        module.link_in(other._get_module_for_linking(), preserve=True)
    return str(module)
