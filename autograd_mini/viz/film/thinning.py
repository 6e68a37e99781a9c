"""Which moments of a run to keep, without knowing how long it will be, and which to show."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def is_kept(step: int, latest: int, detail: int) -> bool:
    """Keep 2^detail steps of each doubling, for the start, and an even spread, for the rest.

    As `latest` grows, a step may be dropped, but none that was dropped is wanted again.
    """

    def spacing(of: int, bits: int) -> int:
        return 1 << max(0, of.bit_length() - bits)

    return step % spacing(step, detail + 1) == 0 or step % spacing(latest, detail + 3) == 0


def chosen(steps: Sequence[int], losses: Any, count: int) -> list[int]:
    """The positions of at most `count` steps, with the first and the last.

    They are evenly spread along a measure that adds up time, its logarithm and the loss's change.
    Once the loss is not finite and stays so, there is no more to see.
    """
    end = max(np.flatnonzero(np.isfinite(losses)).tolist(), default=0) + 2
    times, losses = np.array(steps[:end], np.float64), np.array(losses[:end])
    measure = np.zeros(len(times))
    for weight, series in (
        (0.4, times),
        (0.6, np.log1p(times)),
        (1.0, np.arcsinh(np.arcsinh(losses))),
    ):
        moves = np.nan_to_num(abs(np.diff(series, prepend=series[0])), posinf=0.0)
        measure += weight * np.cumsum(moves) / (moves.sum() or 1.0)
    if len(times) <= count:
        return sorted({*range(len(times)), len(steps) - 1})
    marks = np.linspace(0, measure[-1], count - 1)[1:-1]
    return sorted({0, len(times) - 1, len(steps) - 1, *np.searchsorted(measure, marks).tolist()})


def outline(losses: Any, buckets: int) -> list[int]:
    """The positions that keep a long curve's shape, spikes included, on a linear or a log axis."""
    if len(losses) <= 4 * buckets:
        return list(range(len(losses)))
    even, early = np.linspace(0, len(losses), buckets), np.geomspace(1, len(losses), buckets)
    edges = np.unique(np.r_[even, early, len(losses)].astype(int))
    kept = {0, len(losses) - 1}
    for part, start in zip(np.split(losses, edges[1:-1]), edges, strict=False):
        kept |= {int(start + part.argmin()), int(start + part.argmax())}
    return sorted(kept)
