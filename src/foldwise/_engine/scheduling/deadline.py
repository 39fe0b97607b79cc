"""Under ``max_time``: takes the candidates a few at a time, so that each few get all splits."""

import time
from collections.abc import Iterator

from foldwise._engine.planning.plan import ExecutionPlan


def batches_within_deadline(tree: ExecutionPlan, deadline: float) -> Iterator[frozenset[int]]:
    """Yield sets of candidates, the cheapest first, each expected to fill half the time left.

    Work is shared within a wave only. Given ample time, the second wave is the last.
    """
    pending = [
        (guess, served)
        for node in tree.nodes
        if node.final
        for guess, served in zip(node.guesses, node.served, strict=True)
    ]
    pending.sort(reverse=True)
    affordable = 0.0
    while pending and (start := time.monotonic()) < deadline:
        guess, wave = pending.pop()
        wave = list(wave)
        while pending and guess + pending[-1][0] <= affordable:
            seconds, served = pending.pop()
            guess += seconds
            wave += served
        yield frozenset(wave)
        now = time.monotonic()
        affordable = guess * (deadline - now) / 2 / max(now - start, 1e-6)
