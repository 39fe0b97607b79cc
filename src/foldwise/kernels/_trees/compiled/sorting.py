"""Sorts entries by rank.

`sort_by_rank` is stable, and never branches on the data. `introsort` is slower, but leaves ties
in scikit-learn's order, on which the rounding of a floating-point sum depends.
"""

from foldwise.kernels._compiled.bits import bit_length
from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer
from foldwise.kernels._trees.compiled.intrinsics import LANES, count_below
from foldwise.kernels._trees.layout import DIGIT_BITS, KEY_SHIFT, PAYLOAD, Workspace

# Up to this many rows, comparing all pairs in vector registers beats a radix sort.
_MAX_VECTOR_SORT = 96
_INDEX_BITS = 7
_PADDING_KEY = 2**31 - 1


@inlined
def sort_by_rank(work: Workspace, samples: Pointer, size: int, low: int, high: int) -> None:
    """Fill ``work.entries``, given the samples' ranks in ``work.keys``, which is overwritten."""
    if size <= _MAX_VECTOR_SORT:
        sort_few(work.keys, samples, work.entries, size)
        return
    n_bits = bit_length(high - low)
    n_passes = count_passes(n_bits, size)
    # The passes go back and forth, and the last must end in `entries`.
    source, target = (work.spare, work.entries) if n_passes & 1 else (work.entries, work.spare)
    key_by_rank(work.keys, samples, source, size)
    radix_sort(source, target, size, work.buckets, KEY_SHIFT, low, n_bits, n_passes)


@inlined
def key_by_rank(keys: Pointer, samples: Pointer, entries: Pointer, size: int) -> None:
    """Give each sample its rank as key, without moving it."""
    for i in range(size):
        entries[i] = keys[i] << KEY_SHIFT | samples[i] & PAYLOAD


@helper
def sort_few(keys: Pointer, samples: Pointer, entries: Pointer, size: int) -> None:
    """Write each sample straight to its position, which is the number of keys below its own."""
    for i in range(size):
        keys[i] = keys[i] << _INDEX_BITS | i
    for i in range(LANES):
        keys[size + i] = _PADDING_KEY
    for i in range(size):
        key = keys[i]
        position = count_below(keys, key)
        block = LANES
        while block < size:
            position += count_below(advance(keys, block), key)
            block += LANES
        entries[position] = key >> _INDEX_BITS << KEY_SHIFT | samples[i] & PAYLOAD


@inlined
def count_passes(n_bits: int, size: int) -> int:
    """Return the fewest radix passes whose buckets do not far outnumber the rows."""
    widest = min(DIGIT_BITS, bit_length(size) + 1)
    return int((n_bits + widest - 1) // widest)


@helper
def radix_sort(
    source: Pointer,
    target: Pointer,
    size: int,
    buckets: Pointer,
    shift: int,
    low: int,
    n_bits: int,
    n_passes: int,
) -> None:
    """Sort by ``(item >> shift) - low``. An odd number of passes ends in `target`."""
    width = (n_bits + n_passes - 1) // n_passes
    mask, base = (1 << width) - 1, low << shift
    for _ in range(n_passes):
        for digit in range(mask + 1):
            buckets[digit] = 0
        for i in range(size):
            buckets[(source[i] - base) >> shift & mask] += 1
        position = 0
        for digit in range(mask + 1):
            buckets[digit], position = position, position + buckets[digit]
        for i in range(size):
            item = source[i]
            digit = (item - base) >> shift & mask
            position = buckets[digit]
            target[position], buckets[digit] = item, position + 1
        source, target, shift = target, source, shift + width


@helper
def introsort(
    entries: Pointer,
    size: int,
    max_insertion_sort: int,
    keys: Pointer,
    spare: Pointer,
    stack: Pointer,
) -> None:
    """Sort in place, leaving equal ranks in the order in which scikit-learn leaves them.

    Follows ``sklearn.utils._sorting.introsort_3way``: a quicksort with a three-way partition
    around a median of three, and heapsort if that goes too deep. Runs of up to
    `max_insertion_sort` entries are sorted stably.
    """
    stack[0], stack[1], stack[2] = 0, size, 2 * (bit_length(size) - 1)
    height = 3
    while height:
        height -= 3
        start, size, depth_limit = stack[height], stack[height + 1], stack[height + 2]
        run = advance(entries, start)
        while size > max_insertion_sort and depth_limit:
            depth_limit -= 1
            n_less, greater_from = _partition(run, size, _pivot(run, size))
            stack[height], stack[height + 1] = start + greater_from, size - greater_from
            stack[height + 2] = depth_limit
            height += 3 * (size - greater_from > 1)
            size = n_less
        if size > max_insertion_sort:
            _heapsort(run, size)
        elif size > 1:
            for i in range(size):
                keys[i], spare[i] = run[i] >> KEY_SHIFT, run[i]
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
    n_less, i, greater_from = 0, 0, size
    item = run[0]
    for _ in range(size):
        if item >> KEY_SHIFT == pivot:  # Ties are rare or very common, so this is predictable.
            i += 1
            item = run[i]
            continue
        # One swap, perhaps of an entry with itself, and masks instead of unpredictable branches.
        less, greater = (item - least) >> 63, (most - item) >> 63
        ahead, behind = run[i + 1], run[greater_from - 1]
        greater_from += greater
        position = i + ((n_less - i) & less) + ((greater_from - i) & greater)
        run[i] = run[position]
        run[position] = item
        n_less -= less
        i += 1 + greater
        item = ahead ^ ((ahead ^ behind) & greater)
    return n_less, greater_from


@inlined
def _heapsort(run: Pointer, size: int) -> None:
    """Sort in place, with the moves of ``sklearn.utils._sorting.heapsort``."""
    for root in range(size // 2 - 1, -1, -1):
        _sift_down(run, root, size)
    for last in range(size - 1, 0, -1):
        run[0], run[last] = run[last], run[0]
        _sift_down(run, 0, last)


@inlined
def _sift_down(heap: Pointer, root: int, size: int) -> None:
    i, item = root, heap[root]
    while 2 * i + 1 < size:
        child = 2 * i + 1
        if child + 1 < size and heap[child + 1] > heap[child] | PAYLOAD:
            child += 1
        if heap[child] <= item | PAYLOAD:
            break
        heap[i], i = heap[child], child
    heap[i] = item
