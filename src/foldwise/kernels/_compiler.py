"""The program that compiles a kernel package; its arguments are the package and the file to write.

Numba only translates. It would optimise each function anew within each of its callers, so its
optimiser is off, and LLVM's runs once on the whole package.
"""

import importlib
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import types

from foldwise._utils.process_state import collector_paused
from foldwise.kernels._cache import write_code
from foldwise.kernels._compiled.jit import helper, intrinsic
from foldwise.kernels._entries import Entry, Layout, Pointer
from foldwise.kernels._linking import entries_of, target_machine
from foldwise.kernels._numba_internals import translate_only

_C_LIBRARY = {"exp", "expf", "log", "log1p", "pow", "sqrt", "tanh"}
_NUMBERS: dict[object, Any] = {int: types.int64, float: types.float64, bool: types.boolean}


def compile_package(package: str) -> bytes:
    """Return an object file with a function for each of the package's entries, under its name."""
    entries = entries_of(package)
    module, *others = (_translate(package, entry) for entry in entries)
    for other in others:
        module.link_in(other)
    exported = {entry.name for entry in entries}
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported:
            value.linkage = "internal"
    machine, options = target_machine(), binding.create_pipeline_tuning_options(speed_level=2)
    # Unrolling would triple the time to optimise, and makes no kernel quicker.
    options.loop_vectorization, options.slp_vectorization = True, False
    options.loop_unrolling = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    _check_self_contained(module)
    return bytes(machine.emit_object(module))


def _translate(package: str, entry: Entry) -> Any:
    """Return an LLVM module whose function `entry.name` takes the block of words."""
    module_name, function_name = entry.name.split(".")
    source = importlib.import_module(f"foldwise.kernels._{package}.compiled.{module_name}")
    function = getattr(source, function_name)
    arguments = types.Tuple(list(map(_numba_type, entry.layouts)))

    @intrinsic
    def unpack(_: Any, words: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            places = (
                builder.gep(args[0], [context.get_constant(types.intp, i)])
                for i in itertools.count()
            )
            return _read(context, builder, arguments, places)

        return arguments(words), codegen

    @helper
    def call_with_words(words: Pointer) -> Any:
        return function(*unpack(words))

    dispatcher: Any = call_with_words
    dispatcher.compile(types.int64(types.CPointer(types.int64)))
    module = binding.parse_assembly(*dispatcher.inspect_llvm().values())
    (outermost,) = (each for each in module.functions if "call_with_words" in each.name)
    outermost.name = entry.name
    return module


def _numba_type(layout: Layout) -> Any:
    if isinstance(layout, tuple):
        return types.NamedTuple(list(map(_numba_type, layout[1])), layout[0])
    if isinstance(layout, np.dtype):
        item = numba.from_dtype(layout)
        return item if layout.names else types.CPointer(item)  # A record is a pointer already.
    return _NUMBERS[layout]


def _read(context: Any, builder: Any, numba_type: Any, places: Iterator[Any]) -> Any:
    """Emit the code that reads a value of this type from the next words."""
    if isinstance(numba_type, types.BaseTuple):
        fields = [_read(context, builder, field, places) for field in numba_type]
        return context.make_tuple(builder, numba_type, fields)
    word, wanted = builder.load(next(places)), context.get_value_type(numba_type)
    if numba_type == types.boolean:
        return builder.trunc(word, wanted)
    convert = builder.bitcast if isinstance(numba_type, types.Number) else builder.inttoptr
    return convert(word, wanted)


def _check_self_contained(module: Any) -> None:
    """Refuse code that calls into Numba's runtime, which the user's process has not loaded."""
    missing = {
        function.name
        for function in module.functions
        if function.is_declaration and not function.name.startswith("llvm.")
    } - _C_LIBRARY
    if missing:
        raise RuntimeError(f"The kernel calls {sorted(missing)}, which it does not define.")


if __name__ == "__main__":
    translate_only()
    with collector_paused():
        write_code(Path(sys.argv[2]), compile_package(sys.argv[1]))
        os._exit(0)  # Freeing Numba's objects one by one would take another second.
