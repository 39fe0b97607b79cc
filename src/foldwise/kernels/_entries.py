"""Calls a kernel's machine code from Python, without Numba, whose import takes a third of a second.

An argument is a number, an array, or a named tuple of arguments. Each is declared by a *kind*:
``int``, ``float``, ``bool``, one of the aliases here, or the tuple's class, whose annotations are
kinds. All the numbers and the arrays' addresses are passed as one block of 64-bit words.

Compiled code sees an array as a pointer to its first item, without a shape, and a structured one
as its first record. Numba's own arrays would count a reference at each call of a function, which
costs more than searching a small tree node.
"""

import ctypes
import struct
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeAlias, get_args

import numpy as np

# The kinds of C-contiguous arrays. For a structured one, write ``Annotated[Any, dtype]``.
Doubles: TypeAlias = Annotated[Any, np.dtype(np.float64)]
Singles: TypeAlias = Annotated[Any, np.dtype(np.float32)]
Int64s: TypeAlias = Annotated[Any, np.dtype(np.int64)]
Int32s: TypeAlias = Annotated[Any, np.dtype(np.int32)]
Bytes: TypeAlias = Annotated[Any, np.dtype(np.uint8)]

# What compiled code has for an array of any type, and for an item of a structured one.
Pointer: TypeAlias = Any
Record: TypeAlias = Any

# A kind, resolved: the type of a number, an array's dtype, or a tuple's class and its fields'.
Layout: TypeAlias = type | np.dtype[Any] | tuple[type, list["Layout"]]


# Numba's calling convention: places for the result and for an exception, then the one argument.
_Function = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_Results = ctypes.c_int64 * 2


def record_dtype(**fields: type) -> np.dtype[np.void]:
    """Return the dtype of a record whose fields are each an ``int`` or a ``float``."""
    return np.dtype([(name, "i8" if cls is int else "f8") for name, cls in fields.items()])


class Entry:
    """A compiled function that Python calls, with the GIL released. It returns an integer.

    Parameters
    ----------
    name : str
        ``"module.function"``, within the ``compiled`` folder of the kernel's package.
    *kinds
        Those of its arguments.
    """

    def __init__(self, name: str, *kinds: Any) -> None:
        self.name, self.layouts = name, list(map(_layout_of, kinds))
        self._format = "".join(map(_word_format, self.layouts))
        self._function: Any = None

    def __call__(self, *arguments: Any) -> int:
        """Call the function."""
        return self.bind(*arguments)()

    def bind(self, *arguments: Any) -> Callable[[], int]:
        """Return the call with these arguments, for one thread to repeat. It keeps them alive."""
        words: list[float] = []
        _flatten(self.layouts, arguments, words)
        block, results, function = struct.pack(self._format, *words), _Results(), self._function

        def call(_kept: object = arguments) -> int:
            if function(results, ctypes.byref(results, 8), block):
                raise RuntimeError(f"The kernel's function {self.name} raised an exception.")
            result: int = results[0]
            return result

        return call

    def link(self, address: int) -> None:
        """Point the entry at its machine code."""
        self._function = _Function(address)


def _layout_of(kind: Any) -> Layout:
    if hasattr(kind, "_fields"):
        return kind, list(map(_layout_of, kind.__annotations__.values()))
    layout: Layout = kind if kind in (int, float, bool) else get_args(kind)[1]
    return layout


def _word_format(layout: Layout) -> str:
    if isinstance(layout, tuple):
        return "".join(map(_word_format, layout[1]))
    return "d" if layout is float else "q"


def _flatten(layouts: list[Layout], values: Iterable[Any], words: list[float]) -> None:
    for layout, value in zip(layouts, values, strict=True):
        if isinstance(layout, type):
            words.append(layout(value))
        elif isinstance(layout, tuple):
            _flatten(layout[1], value, words)
        elif value.dtype == layout and value.flags.c_contiguous and value.flags.aligned:
            words.append(value.ctypes.data)
        else:
            raise TypeError(f"A kernel was given {value!r} for a contiguous array of {layout}.")
