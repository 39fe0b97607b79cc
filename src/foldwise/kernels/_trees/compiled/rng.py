"""The random numbers that scikit-learn draws for a tree.

NumPy's Mersenne Twister (MT19937) draws the bootstrap sample and seeds a xorshift generator,
which then draws the features and the thresholds of random splits.
"""

from foldwise.kernels._compiled.bits import bit_length
from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.twister import seed_twister, temper, twist
from foldwise.kernels._compiled.xorshift import LARGEST
from foldwise.kernels._memory import TWISTER_WORDS
from foldwise.kernels._trees.layout import State, Workspace


@helper
def seed_generators(work: Workspace, state: State, seed: int) -> None:
    """Seed the xorshift generator and, if asked, count a bootstrap sample into ``work.weights``.

    Follows ``Splitter.init`` and ``sklearn.ensemble._forest._generate_sample_indices``.
    Both start from the same seed, so one pass over the twister's output serves the two.
    """
    if state.splitter_seed:
        state.rand_r_state = max(seed, 1)  # Xorshift never leaves zero.
        return
    twister = work.twister
    seed_twister(twister, seed)
    n_remaining = state.n_draws
    if n_remaining:
        for row in range(state.n_rows):
            work.weights[row] = 0.0
    rand_r_state = LARGEST
    while n_remaining or rand_r_state == LARGEST:
        twist(twister)
        i = 0
        while rand_r_state == LARGEST and i < TWISTER_WORDS:
            rand_r_state = temper(twister[i]) & LARGEST
            i += 1
        n_remaining = _draw_rows(work, state, n_remaining)
    state.rand_r_state = max(rand_r_state, 1)


@inlined
def _draw_rows(work: Workspace, state: State, n_remaining: int) -> int:
    """Count draws from the twister's present words, and return how many more are needed."""
    twister, weights, n_rows, i = work.twister, work.weights, state.n_rows, 0
    # NumPy draws below a bound by masking words, and rejecting those that are still too large.
    mask = (1 << bit_length(n_rows - 1)) - 1
    while n_remaining and i < TWISTER_WORDS:
        if state.n_guides:
            row = _weighted_row(work, state, temper(twister[i]), temper(twister[i + 1]))
            i += 2
        else:
            row = temper(twister[i]) & mask
            i += 1
        weights[row] += 1.0  # The array has room for the rejects, which saves a branch.
        n_remaining -= row < n_rows
    return n_remaining


@inlined
def _weighted_row(work: Workspace, state: State, high: int, low: int) -> int:
    """Return the row that ``RandomState.choice`` draws by its chances, from two words.

    The guide has the first possible row for each of a power of two of equal intervals.
    """
    uniform = ((high >> 5) * 2.0**26 + (low >> 6)) / 2.0**53
    row = int(work.cdf_guide[int(uniform * state.n_guides)])
    while work.cdf[row] <= uniform:
        row += 1
    return row
