"""Raw pointers in place of arrays, for all kernel packages.

Numba counts a reference to an array each time it is passed to a function. With two dozen arrays
that costs more than searching a small tree node or taking one step of a small SVM. Kernels
therefore index raw pointers, and their Python caller keeps the arrays alive for the whole call.

Numba and llvmlite have no type annotations, which is why their objects are ``Any`` here.
"""

from collections.abc import Callable
from typing import Any, cast

import numba.extending
from numba import types


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Apply `numba.extending.intrinsic`, with a type that strict checking accepts.

    `definition` takes a typing context and the Numba types of the arguments. It returns the
    signature, and a function that emits the LLVM code.
    """
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))


@intrinsic
def as_pointers(_: Any, arrays: Any) -> Any:
    """Return a named tuple with each array replaced by a pointer to its first item.

    A 0-d array must hold a record, and becomes that record. Other fields are kept as they are.
    """
    result = types.NamedTuple([_pointer_type(field) for field in arrays], arrays.instance_class)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_value(args[0], i) for i in range(len(arrays))]
        for i, field in enumerate(arrays):
            if isinstance(field, types.Array):
                values[i] = context.make_array(field)(context, builder, values[i]).data
        return context.make_tuple(builder, result, values)

    return result(arrays), codegen


def _pointer_type(field: Any) -> Any:
    if not isinstance(field, types.Array):
        return field
    # Numba already represents a record by a pointer to its bytes.
    return field.dtype if field.ndim == 0 else types.CPointer(field.dtype)


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    """Return a pointer `count` items further on, like ``array[count:]``."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.intp), codegen
