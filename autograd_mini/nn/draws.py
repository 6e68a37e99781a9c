"""Random numbers as plain arithmetic, so that they compile, and are the same as in Python.

A generator has hidden state, which compiled code cannot repeat. These are a hash of counters
instead. Every product is a whole number below 2⁵³, which a float holds exactly.
"""

import random
from functools import cache
from typing import Any

from autograd_mini.engine import table
from autograd_mini.engine.op import flat

PRIME = 2.0**26 - 5  # Modulo this, cubing is a permutation.


def _modulo(x: Any) -> Any:
    return x - table.floor(x / PRIME) * PRIME


def _mixed(key: Any, counter: Any) -> Any:
    x = _modulo(key + counter + 31_415_926.0)
    return _modulo(_modulo(x * x) * x)


def _kept(key: Any, multiplier: Any, rate: Any, scale: Any) -> Any:
    turns = key * multiplier
    return table.pick(turns - table.floor(turns) < rate, 0.0, scale)


_MIXED, _KEPT = flat("mixed", _mixed), flat("kept", _kept)


@cache
def _multipliers(count: int) -> list[float]:
    draw = random.Random(0).randrange
    return [draw(int(PRIME)) / PRIME for _ in range(count)]


def mask(seed: int, counters: list[Any], count: int, rate: float) -> list[Any]:
    """`count` numbers, each 0 with the chance `rate`, and otherwise 1 / (1 − rate)."""
    key = float(seed % int(PRIME))
    for counter in 0.0, *counters:
        key = _MIXED(key, counter)
    return [_KEPT(key, multiplier, rate, 1 / (1 - rate)) for multiplier in _multipliers(count)]
