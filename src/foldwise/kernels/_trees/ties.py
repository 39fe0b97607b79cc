"""Sorts entries so that equal ranks end in the order in which scikit-learn leaves them.

A sum of fractions depends on its order, and that order on how an unstable sort has moved the
ties. So this is the same textbook introsort: a quicksort with Dijkstra's three-way partition
around a median of three, and heapsort if that goes too deep.
"""

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._trees.intrinsics import advance, bit_length
from foldwise.kernels._trees.layout import KEY_SHIFT, PAYLOAD, Pointer
from foldwise.kernels._trees.sorting import sort_few


@helper
def introsort(
    entries: Pointer, size: int, short_run: int, keys: Pointer, spare: Pointer, stack: Pointer
) -> None:
    """Sort in place. Runs of up to `short_run` entries are sorted stably."""
    stack[0], stack[1], stack[2] = 0, size, 2 * (bit_length(size) - 1)
    height = 3
    while height:
        height -= 3
        start, size, patience = stack[height], stack[height + 1], stack[height + 2]
        run = advance(entries, start)
        while size > short_run and patience:
            patience -= 1
            n_less, greater_from = _partition(run, size, _pivot(run, size))
            stack[height], stack[height + 1] = start + greater_from, size - greater_from
            stack[height + 2] = patience
            height += 3 * (size - greater_from > 1)
            size = n_less
        if size > short_run:
            _heapsort(run, size)
        elif size > 1:
            for at in range(size):
                keys[at], spare[at] = run[at] >> KEY_SHIFT, run[at]
            sort_few(keys, spare, run, size)


@inlined
def _pivot(run: Pointer, size: int) -> int:
    """Return the median of the first, middle and last rank."""
    first, middle, last = run[0], run[size >> 1], run[size - 1]
    return int(max(min(first, middle), min(max(first, middle), last)) >> KEY_SHIFT)


@inlined
def _partition(run: Pointer, size: int, pivot: int) -> tuple[int, int]:
    """Arrange a run as less than, equal to and greater than the pivot; return the two borders."""
    least, most = pivot << KEY_SHIFT, pivot << KEY_SHIFT | PAYLOAD
    n_less, at, greater_from = 0, 0, size
    item = run[0]
    for _ in range(size):
        if item >> KEY_SHIFT == pivot:  # Either rare or the rule, so this branch is predictable.
            at += 1
            item = run[at]
            continue
        # One swap, perhaps of an entry with itself, and masks instead of unpredictable branches.
        less, greater = (item - least) >> 63, (most - item) >> 63
        ahead, behind = run[at + 1], run[greater_from - 1]
        greater_from += greater
        place = at + ((n_less - at) & less) + ((greater_from - at) & greater)
        run[at] = run[place]
        run[place] = item
        n_less -= less
        at += 1 + greater
        item = ahead ^ ((ahead ^ behind) & greater)
    return n_less, greater_from


@inlined
def _heapsort(run: Pointer, size: int) -> None:
    for root in range(size // 2 - 1, -1, -1):
        _sink(run, root, size)
    for last in range(size - 1, 0, -1):
        run[0], run[last] = run[last], run[0]
        _sink(run, 0, last)


@inlined
def _sink(heap: Pointer, root: int, size: int) -> None:
    at, item = root, heap[root]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and heap[child + 1] > heap[child] | PAYLOAD:
            child += 1
        if heap[child] <= item | PAYLOAD:
            break
        heap[at], at = heap[child], child
    heap[at] = item
