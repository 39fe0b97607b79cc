"""Loads an object file into this process, with LLVM alone."""

import importlib
import os
from contextlib import suppress
from functools import cache
from typing import Any

from foldwise.kernels._entries import Entry


def entries_of(package: str) -> list[Entry]:
    """Return the entries of ``foldwise.kernels._<package>``."""
    return list(importlib.import_module(f"foldwise.kernels._{package}").ENTRIES)


def link(package: str, machine_code: bytes) -> None:
    """Load a package's object file for good, and point its entries at their code."""
    from llvmlite import binding

    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    for entry in entries_of(package):
        entry.link(engine.get_function_address(entry.name))
    engine.detach()  # Otherwise its memory would be freed with it.


def target_machine() -> Any:
    """Return LLVM's description of the `processor`, for code that is loaded into a process."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(*processor(), opt=3, reloc=relocation, jit=True)


@cache
def processor() -> tuple[str, str]:
    """Return the name and the features of the processor to compile for, under Numba's settings."""
    from llvmlite import binding

    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = ""
    if name != "generic":
        with suppress(RuntimeError):  # LLVM cannot list them for every processor.
            features = binding.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", features)
