"""Stable sorts of entries that never branch on the data."""

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._trees.intrinsics import LANES, advance, bit_length, count_below
from foldwise.kernels._trees.layout import DIGIT_BITS, KEY_SHIFT, PAYLOAD, Pointer, Work

# Up to this many rows, comparing all pairs in vector registers beats a radix sort.
FEW = 96
_INDEX_BITS = 7
_LAST = 2**31 - 1


@inlined
def sort_by_rank(work: Work, members: Pointer, size: int, low: int, high: int) -> None:
    """Fill ``work.entries``, given the members' ranks in ``work.keys``, which is overwritten."""
    if size <= FEW:
        sort_few(work.keys, members, work.entries, size)
        return
    n_bits = bit_length(high - low)
    n_passes = count_passes(n_bits, size)
    # The passes go back and forth, and the last must end in `entries`.
    source, target = (work.spare, work.entries) if n_passes & 1 else (work.entries, work.spare)
    key_by_rank(work.keys, members, source, size)
    radix_sort(source, target, size, work.buckets, KEY_SHIFT, low, n_bits, n_passes)


@inlined
def key_by_rank(keys: Pointer, members: Pointer, entries: Pointer, size: int) -> None:
    """Give each member its rank as key, without moving it."""
    for at in range(size):
        entries[at] = keys[at] << KEY_SHIFT | members[at] & PAYLOAD


@helper
def sort_few(keys: Pointer, members: Pointer, entries: Pointer, size: int) -> None:
    """Send each member straight to its place, which is the number of keys below its own."""
    for at in range(size):
        keys[at] = keys[at] << _INDEX_BITS | at
    for at in range(LANES):
        keys[size + at] = _LAST
    for at in range(size):
        key = keys[at]
        place = count_below(keys, key)
        block = LANES
        while block < size:
            place += count_below(advance(keys, block), key)
            block += LANES
        entries[place] = key >> _INDEX_BITS << KEY_SHIFT | members[at] & PAYLOAD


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
        for at in range(size):
            buckets[(source[at] - base) >> shift & mask] += 1
        place = 0
        for digit in range(mask + 1):
            buckets[digit], place = place, place + buckets[digit]
        for at in range(size):
            item = source[at]
            digit = (item - base) >> shift & mask
            place = buckets[digit]
            target[place], buckets[digit] = item, place + 1
        source, target, shift = target, source, shift + width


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
