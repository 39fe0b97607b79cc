"""Histograms whose cost follows their occupied bins, not all bins. See `Workspace`."""

from foldwise.kernels._compiled.bits import lowest_bit, without_lowest_bit
from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.simd import add_pair
from foldwise.kernels._entries import Pointer, Record
from foldwise.kernels._xgboost.layout import Rows, Workspace

# For a node of more rows, marking each bin as it is filled costs more than looking at all of them.
_MAX_MARKED_ROWS = 200


@inlined
def histogram_at(work: Workspace, place: int) -> tuple[Pointer, Pointer]:
    """Return the sums and the bits of one place on the stack."""
    return advance(work.histograms, 2 * place * work.n_bins), advance(
        work.occupied, place * work.n_words
    )


@helper
def fill_histogram(
    rows: Rows, work: Workspace, derivatives: Pointer, pending: Record, place: int
) -> None:
    """Add a node's rows to an empty histogram."""
    sums, occupied = histogram_at(work, place)
    features, n_sampled = work.features, work.state.n_sampled
    marks = pending.size <= _MAX_MARKED_ROWS
    for i in range(pending.start, pending.start + pending.size):
        row = work.order[i]
        bins = advance(rows.bins, row * rows.n_features)
        gradient, hessian = float(derivatives[2 * row]), float(derivatives[2 * row + 1])
        for j in range(n_sampled):
            found = bins[features[j]]
            add_pair(advance(sums, 2 * found), gradient, hessian)
            if marks:
                occupied[found >> 6] |= 1 << (found & 63)
    for word in range(0 if marks else work.n_words):
        occupied[word] = -1 if word < work.n_words - 1 else ~(-1 << (work.n_bins & 63))


@helper
def subtract_histogram(work: Workspace, place: int, clear: bool) -> None:
    """Subtract a histogram from the one at the place before or, with `clear`, from itself."""
    sums, occupied = histogram_at(work, place)
    target = sums if clear else advance(sums, -2 * work.n_bins)
    for word in range(work.n_words):
        bits = occupied[word]
        while bits:
            at = 2 * (64 * word + lowest_bit(bits))
            add_pair(advance(target, at), -sums[at], -sums[at + 1])
            bits = without_lowest_bit(bits)
        if clear:
            occupied[word] = 0
        else:
            occupied[word - work.n_words] |= occupied[word]


@inlined
def list_bins(work: Workspace, place: int, first: int, stop: int) -> int:
    """List the bins of a range that are not empty, with the sums before each; return how many."""
    sums, occupied = histogram_at(work, place)
    n_found, gradient, hessian = 0, 0.0, 0.0
    for word in range(first >> 6, (stop + 63) >> 6):
        in_range = -1 << max(first - 64 * word, 0) & ~(-2 << min(stop - 64 * word - 1, 63))
        bits, empty = occupied[word] & in_range, 0
        while bits:
            found = 64 * word + lowest_bit(bits)
            gradient, hessian = gradient + sums[2 * found], hessian + sums[2 * found + 1]
            is_used = int((sums[2 * found] != 0.0) | (sums[2 * found + 1] != 0.0))
            work.found_bins[n_found] = found
            work.gradient_before[n_found + 1], work.hessian_before[n_found + 1] = gradient, hessian
            n_found += is_used
            empty |= (1 - is_used) << (found & 63)
            bits = without_lowest_bit(bits)
        occupied[word] ^= empty
    return n_found


@inlined
def sum_from_right(work: Workspace, place: int, n_found: int) -> None:
    """Replace the sums of `list_bins` by those of a scan from the last listed bin."""
    sums, gradient, hessian = histogram_at(work, place)[0], 0.0, 0.0
    for i in range(1, n_found + 1):
        found = work.found_bins[n_found - i]
        gradient, hessian = gradient + sums[2 * found], hessian + sums[2 * found + 1]
        work.gradient_before[i], work.hessian_before[i] = gradient, hessian


@inlined
def sum_root(rows: Rows, work: Workspace, derivatives: Pointer, root: Record) -> None:
    """Add up all the rows: bin by bin of the first feature unless some value is missing."""
    n_bins = 1 if rows.has_missing else rows.first_bin[1]
    for found in range(n_bins):
        work.gradient_before[found] = work.hessian_before[found] = 0.0
    for row in range(rows.n_rows):
        found = 0 if rows.has_missing else rows.bins[row * rows.n_features]
        work.gradient_before[found] += derivatives[2 * row]
        work.hessian_before[found] += derivatives[2 * row + 1]
    root.gradient = root.hessian = 0.0
    for found in range(n_bins):
        root.gradient += work.gradient_before[found]
        root.hessian += work.hessian_before[found]
