"""The splits that a score rests on, and the units that were drawn independently."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from foldwise._engine import Split
from foldwise._splitters import forward_gap
from foldwise._utils.typing import IntArray

_HOLD_OUT_BLOCKS = 5


@dataclass
class OuterSplits:
    """The outer splits of `n_rows` rows, which `groups` may label with numbers from zero."""

    splits: Sequence[Split]
    n_rows: int
    groups: IntArray | None = None

    @property
    def sizes(self) -> tuple[float, float]:
        """The mean numbers of training rows and of test rows."""
        train, test = np.mean(
            [(len(split.train), len(split.test)) for split in self.splits], axis=0
        )
        return float(train), float(test)

    @cached_property
    def tested(self) -> IntArray:
        """The test rows of one split after another."""
        return np.concatenate([split.test for split in self.splits])

    @cached_property
    def gap(self) -> int | None:
        """The rows left between training and test, if every split looks forward; else None."""
        return forward_gap((split.train, split.test) for split in self.splits)

    def only(self, folds: Sequence[int]) -> "OuterSplits":
        """Return some of the splits."""
        return OuterSplits([self.splits[fold] for fold in folds], self.n_rows, self.groups)

    def repeats(self) -> list[range]:
        """Return the splits in runs that test no row twice, such as the repeats of a k-fold."""
        starts, seen = [0], np.zeros(self.n_rows, dtype=bool)
        for fold, split in enumerate(self.splits):
            if seen[split.test].any() and fold - starts[-1] > 1:
                starts.append(fold)
                seen[:] = False
            seen[split.test] = True
        return list(map(range, starts, [*starts[1:], len(self.splits)], strict=True))

    @cached_property
    def passes(self) -> list[range]:
        """The `repeats` if each tests the same rows once; else all the splits as one pass."""
        repeats = self.repeats()
        rows = [np.sort(np.concatenate([self.splits[i].test for i in run])) for run in repeats]
        alike = all(np.array_equal(each, np.unique(rows[0])) for each in rows)
        return repeats if alike else [range(len(self.splits))]

    def units(self, most: int | None = None) -> IntArray:
        """Return each tested row's group as a code; beyond `most`, its block of groups."""
        labels = self.tested if self.groups is None else self.groups[self.tested]
        distinct, codes = np.unique(labels, return_inverse=True)
        if most is None or most >= len(distinct):
            return np.asarray(codes)
        order = np.arange(len(distinct))
        if self.gap is None:
            np.random.default_rng(0).shuffle(order)
        return np.asarray(order[codes] * most // len(distinct))

    def cross_fitting_parts(self) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield each fold's positions in `tested`, and the positions of the rows it trained on.

        What is chosen on the second, such as a threshold, can be scored on the first. Forward in
        time, the first fold has none. A single hold-out is cut into blocks.
        """
        if len(self.splits) == 1:
            blocks = self.units(_HOLD_OUT_BLOCKS)
            for block in range(blocks.max() + 1):
                known = blocks != block if self.gap is None else blocks < block
                yield np.flatnonzero(blocks == block), np.flatnonzero(known)
            return
        for i, split in enumerate(self.splits):
            known = np.isin(self.tested, split.train)
            yield np.arange(*self._starts[i : i + 2]), np.flatnonzero(known)

    def fold(self, index: int) -> slice:
        """Return where one split's rows are in `tested`."""
        return self.positions(range(index, index + 1))

    def positions(self, folds: range) -> slice:
        """Return where some successive splits' rows are in `tested`."""
        return slice(self._starts[folds.start], self._starts[folds.stop])

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(split.test) for split in self.splits)]
