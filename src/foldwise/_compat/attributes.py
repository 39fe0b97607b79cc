"""Declares the private attributes of other libraries' objects that foldwise uses."""

from typing import Any, ClassVar


class PrivateAttribute:
    """Reads or writes one such attribute. A test checks that the installed library still has it.

    Bind it to the upstream name, as in ``_fit_X = PrivateAttribute(owner, "_fit_X")``.

    Parameters
    ----------
    owner : str
        The dotted path of a class that has the attribute. It is not imported.
    name : str
        The attribute or method.
    since : str, optional
        The first release of the library that has it, if a supported one does not.
    """

    declared: ClassVar[list["PrivateAttribute"]] = []

    def __init__(self, owner: str, name: str, since: str | None = None) -> None:
        self.owner, self.name, self.since = owner, name, since
        self.declared.append(self)

    def __call__(self, instance: Any, *default: Any) -> Any:
        """Return the attribute of `instance`, or the default if one is given and it has none."""
        return getattr(instance, self.name, *default)

    def set(self, instance: Any, value: Any) -> None:
        """Set the attribute on `instance`."""
        setattr(instance, self.name, value)
