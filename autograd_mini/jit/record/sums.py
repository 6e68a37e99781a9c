"""Python's own `sum`, as a recording follows it."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain
from types import GeneratorType
from typing import Any, Protocol

from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.fields import next_serial
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import lift

_FEWEST_PRODUCTS = 4


class Summing(Protocol):
    last_effect: int
    is_rounded: bool
    bypassed: set[int]


def joining_products(trace: Summing, terms: Any, start: Any) -> tuple[Iterable[object], object]:
    """The terms that are left, and the sum so far, once the products of Values that a generator
    makes have become one `dot`. Their nodes would otherwise be most of a hand-written network."""
    if type(terms) not in (GeneratorType, map) or type(start) not in (int, float, Value):
        return terms, start
    since, products, running = next_serial(), list[Value](), start
    rest: Iterator[object] = terms
    for x in terms:
        if not graph.is_product(x, since):
            rest = chain([x], terms)
            break
        if not products:
            running = start + x  # Now, as the generator might go on to write to the start.
        products.append(x)
    if len(products) < _FEWEST_PRODUCTS or trace.last_effect > since:
        return chain(products[1:], rest), running
    trace.bypassed.update(map(graph.serial, products))
    trace.is_rounded = True  # A backward pass meets their inputs in another order.
    bias = [lift(start)] if type(start) is Value or start else []
    number = reduce(operator.add, map(graph.number, products[1:]), graph.number(running))
    return rest, graph.dot_of(products, bias, number)


def compensated(real_sum: Callable[..., Any], terms: Iterable[object], start: Any) -> object:
    """From Python 3.12, `sum` makes up for its roundings, but only if it is given real floats."""
    terms = list(terms)
    kinds = {x.__class__ for x in (start, *terms)}
    is_traced = any(isinstance(x, StandIn) for x in (start, *terms))
    if not (is_traced and float in kinds and kinds <= {float, int, bool} and len(terms) > 1):
        return real_sum(terms, start)
    total, lost = start + terms[0], []
    for x in terms[1:]:  # Knuth's two-sum gives each rounding error exactly.
        before, total = total, total + x
        taken = total - before
        lost.append((before - (total - taken)) + (x - taken))
    correction = real_sum(lost[1:], lost[0])
    return total + table.pick(abs(correction) < math.inf, correction, 0.0)
