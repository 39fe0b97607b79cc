"""What a run remembers of earlier ones: nothing, unless it has a checkpoint."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from foldwise.engine.plan import Tree
from foldwise.engine.request import Cell, Split

Item = TypeVar("Item")


class Memory:
    """The memory of a run without a checkpoint, and the interface of one with."""

    def seed(self, fresh: int) -> int:
        """Return the seed that the first run on this data had."""
        return fresh

    def draw(self, label: str, items: Iterable[Item]) -> Iterator[Item]:
        """Iterate over splits or candidates with the unseeded draws that the first run had."""
        return iter(items)

    def begin_round(self, tree: Tree) -> None:
        """Turn to another round's candidates."""

    def recall(self, index: int, split: Split) -> list[Cell]:
        """Return the stored cells of a split."""
        return []

    def store(self, cells: Sequence[Cell]) -> None:
        """Keep the cells, of splits that have been through `recall`."""
