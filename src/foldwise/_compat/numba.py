"""What `foldwise.kernels._jit` takes from Numba's private cache machinery."""

from numba.core.caching import _CacheLocator

from foldwise._compat.attributes import PrivateAttribute

__all__ = ["_CacheLocator", "_cache"]

_cache = PrivateAttribute("numba.core.dispatcher.Dispatcher", "_cache")

# Our subclasses define these for Numba to read. They are declared only to be checked by name.
_impl_class = PrivateAttribute("numba.core.caching.FunctionCache", "_impl_class")
_locator_classes = PrivateAttribute("numba.core.caching.CacheImpl", "_locator_classes")
_py_file = PrivateAttribute("numba.core.caching._CacheLocator", "_py_file")
