"""What the kernels' compiler changes in Numba's private code generator."""

from typing import Any

import numba
from numba.core import codegen

# The first release in which the methods below have not been checked.
_UNCHECKED = (0, 69)


def translate_only() -> None:
    """Keep Numba from optimising functions and making machine code, for the rest of the process.

    That is a third of its time, and the compiler reads nothing but the LLVM code.
    """
    if numba.version_info.short >= _UNCHECKED:
        return

    def skip(*_: object) -> None:
        pass

    def link_only(library: Any, name: str) -> int:
        library._ensure_finalized()
        return 0

    codegen.JITCPUCodegen.set_env = skip
    codegen.JITCodeLibrary.get_pointer_to_function = link_only
    for name in ("_optimize_functions", "_optimize_final_module", "_finalize_specific"):
        setattr(codegen.JITCodeLibrary, name, skip)
