"""Replaces an attribute of another library's object for a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from foldwise._compat.attributes import PrivateAttribute


@contextmanager
def patched(instance: Any, attribute: PrivateAttribute | str, value: Any) -> Iterator[None]:
    """Shadow a method or attribute on this one instance, and leave no trace of it afterwards."""
    name = attribute if isinstance(attribute, str) else attribute.name
    state = vars(instance)
    previous = {name: state[name]} if name in state else {}
    state[name] = value
    try:
        yield
    finally:
        state.pop(name, None)
        state.update(previous)
