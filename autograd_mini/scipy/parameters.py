"""The Values that a solver's function reads: those in its arguments, and those that it closes over.

A solver works on plain numbers. It finds every derivative that can be asked for before it returns,
since by the time of the backward pass a closure may hold other numbers.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import count
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from autograd_mini.arrays.array import BareArray
from autograd_mini.arrays.custom import cut
from autograd_mini.arrays.flows import Array
from autograd_mini.arrays.operands import as_floats, as_values, held, node_of, numbers_of
from autograd_mini.arrays.value_array import ValueArray
from autograd_mini.engine import Value, branches, calls, graph, structure, tracing
from autograd_mini.engine.evaluation import keeping_graph
from autograd_mini.engine.fields import ARGUMENT, next_serial
from autograd_mini.engine.structure import Shape, holds_value
from autograd_mini.jit.compiled import Compiled
from autograd_mini.scipy.choices import Decisions

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def solver(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A compiled caller stays in Python. A solver around this one does not hear of its branches."""

    @wraps(function)
    def solve(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if trace := tracing.current.get():
            trace.abandon(
                f"SciPy's {function.__name__} calls a function from Python; compile that function "
                "instead"
            )
        token = branches.listener.set(None)
        try:
            return function(*args, **kwargs)
        finally:
            branches.listener.reset(token)

    return solve


def is_plain(*operands: object) -> bool:
    """Whether SciPy's own function can take them."""
    return tracing.current.get() is None and not holds_value(operands)


def plain(x: Any) -> Any:
    """Unlike `ag.plain`, it gives NumPy's floats, which SciPy's functions expect."""
    return structure.mapped(numbers_of, x) if holds_value(x) else x


def order_needed(inputs: object) -> int:
    """Once for each transformation that they depend on, and once if backward() could reach them."""
    values = structure.values_in(inputs)
    leaves = graph.leaves(graph.topological_order(values))
    has_others = any(not graph.flags(x) & ARGUMENT for x in leaves)
    return max(1, len(calls.needing(values)) + has_others)


def inwards(x: float, a: float, b: float) -> float:
    """The least step from an end into its interval. A function that jumps there is read inside."""
    return math.nextafter(x, b) - x if x == a else math.nextafter(x, a) - x if x == b else 0.0


class MoreParametersError(Exception):
    """On a branch that it had not taken before, the function has read another Value."""


class Slots(NamedTuple):
    """Where the numbers of one vector of parameters go in a structure."""

    shapes: tuple[tuple[int, Shape], ...]
    """Of each leaf that varies: its position among the leaves, and its shape."""

    def filled(self, template: Any, theta: Array) -> Any:
        parts = dict(
            zip(dict(self.shapes), cut(theta, list(dict(self.shapes).values())), strict=True)
        )
        positions = count()
        return structure.mapped(lambda x: parts.get(next(positions), x), template)

    def after(self, first: Any) -> "Slots":
        """Those of what follows this first part of the structure."""
        skipped = len(_leaves(first))
        return Slots(tuple((i - skipped, shape) for i, shape in self.shapes))


class Parameters:
    def __init__(self, arguments: Any) -> None:
        self.given: dict[int, Array] = {
            i: x if isinstance(x, Value) else as_values(x)
            for i, x in enumerate(_leaves(arguments))
            if _is_numbers(x) and any(map(graph.varies, structure.values_in(x)))
        }
        self.slots = Slots(tuple((i, np.shape(x)) for i, x in self.given.items()))
        self.template = structure.mapped(lambda x: plain(x) if _is_numbers(x) else x, arguments)
        self.closed_over: dict[Value, None] = {}
        self._since, self._has_called, self._fills_an_array = next_serial(), False, False

    def __bool__(self) -> bool:
        return bool(self.given or self.closed_over)

    def vector(self) -> Array:
        parts = [*self.given.values(), *map(held, self.closed_over)]
        return np.concatenate([np.ravel(as_floats(x)) for x in parts])

    def plain_call(self, f: Callable[..., Any], *arguments: Any) -> Any:
        """It notes what f closes over."""
        try:
            is_native = self._has_called and isinstance(f, Compiled)
            with keeping_graph(not is_native), Decisions() as choices:
                result = f(*map(self._state, arguments[:2]), *arguments[2:])
        except (calls.ConversionError, ValueError) as error:
            refusal = error.__cause__ or error  # NumPy wraps it.
            if self._fills_an_array or not isinstance(refusal, calls.ConversionError):
                raise
            calls.withdraw(refusal)
            self._fills_an_array = True
            return self.plain_call(f, *arguments)
        self._has_called = True
        for choice in choices:
            self._note(choice.operands)
        return plain(result) if self._note(structure.values_in(result)) else result

    def rebound(self, result: Array, theta: Array) -> Array:
        """A result of f, as if f had read the end of theta in place of what it closes over."""
        if not self.closed_over or not holds_value(result):
            return result
        shapes = [np.shape(graph.number(x)) for x in self.closed_over]
        parts = cut(theta[len(theta) - sum(map(math.prod, shapes)) :], shapes)
        new = dict(zip(self.closed_over, map(node_of, parts), strict=True))
        for x in self._behind([root := node_of(result)]):
            if graph.serial(x) > self._since and not new.keys().isdisjoint(x.inputs):
                new[x] = graph.remade(x, [new.get(source, source) for source in x.inputs])
        return held(new.get(root, root))

    def numbers_of(self, result: Array) -> Array:
        """Of a result that has been rebound."""
        if type(result) is np.ndarray:
            return result
        known = len(self.closed_over)
        self._note(structure.values_in(result))
        if len(self.closed_over) > known:
            raise MoreParametersError
        return plain(result)

    def _note(self, values: list[Value]) -> bool:
        """Add what they were computed from to what f closes over. Returns whether there are any."""
        if values:
            self.closed_over |= dict.fromkeys(filter(self._is_outside, self._behind(values)))
        return bool(values)

    def _state(self, x: Any) -> Any:
        """If f fills np.zeros_like(x) with what it closes over, x must be able to hold Values."""
        return (
            as_values(x)
            if self._fills_an_array and type(x) is np.ndarray and x.dtype == float
            else x
        )

    def _behind(self, values: Sequence[Value]) -> list[Value]:
        return graph.topological_order(values, since=self._since)

    def _is_outside(self, x: Value) -> bool:
        return graph.serial(x) <= self._since and graph.varies(x)


def _leaves(x: object) -> list[Any]:
    leaves: list[Any] = []
    structure.mapped(leaves.append, x)
    return leaves


def _is_numbers(x: object) -> bool:
    """Anything else, such as a pandas column, stays as it is, and counts as closed over."""
    return isinstance(x, Value | ValueArray | BareArray) or type(x) is np.ndarray
