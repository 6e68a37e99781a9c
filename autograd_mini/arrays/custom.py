"""`array_primitive`: any code on plain arrays, with its rule."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from autograd_mini.arrays.flows import (
    Array,
    Flow,
    Primitive,
    ReverseOnlyError,
    Visit,
    masked,
    shape_of,
    spread,
)
from autograd_mini.arrays.operands import as_floats, node_of, record
from autograd_mini.arrays.sweeps import Sweep, new_argument
from autograd_mini.engine import calls, tracing
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.structure import RECORDED, Shape, holds_value


def array_primitive(
    name: str, value: Callable[..., Any], backward: Callable[..., Sequence[Any]]
) -> "ArrayPrimitive":
    """A new operation on arrays, from `value(*inputs)` and `backward(upstream, *inputs, out)`.

    `value` gets plain arrays, and returns an array, a number, or a tuple of them. `backward` gets
    the gradient by that result, and returns a tuple with the gradient by each input. If it is
    written with operations that take Values, the new one has derivatives of every order.
    """
    if not (isinstance(name, str) and callable(value) and callable(backward)):
        raise TypeError(
            "array_primitive takes a name and two functions, as in "
            'array_primitive("flip", lambda x: x[::-1], lambda upstream, x, out: (upstream[::-1],))'
        )
    return ArrayPrimitive(name, value, backward)


class ArrayPrimitive:
    def __init__(self, name: str, value: Callable[..., Any], backward: Callable[..., Any]) -> None:
        self.__name__, self.value, self.backward = name, value, backward

    def __call__(self, *inputs: Any) -> Any:
        return self.applied(Custom(self), inputs)

    def applied(self, op: "Custom", inputs: Sequence[Any]) -> Any:
        arrays: list[Array] = [x if isinstance(x, RECORDED) else as_floats(x) for x in inputs]
        if not any(isinstance(x, MeetsNumPy) for x in arrays):
            return self.value(*[x if x.ndim else float(x) for x in arrays])
        return op.split(record(op, arrays))

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


def _read_only(x: Any) -> Any:
    """The graph still needs these numbers."""
    if type(x) is np.ndarray:
        x = x.view()
        x.flags.writeable = False
    return x


def cut(flat: Array, shapes: Sequence[Shape]) -> tuple[Array, ...]:
    """The numbers and arrays of these shapes that lie end to end at the start of a vector."""
    ends = list(accumulate(map(math.prod, shapes), initial=0))
    spans = zip(ends, ends[1:], shapes, strict=False)
    return tuple(flat[a:b].reshape(shape) if shape else flat[a] for a, b, shape in spans)


class Custom(Primitive):
    """One call of an `ArrayPrimitive`. A tuple of results lies end to end in one array."""

    is_users = True

    def __init__(self, primitive: ArrayPrimitive) -> None:
        self.primitive, self.name = primitive, primitive.__name__
        self.shapes: list[Shape] | None = None

    def value(self, *inputs: Any) -> Any:
        try:
            result = self.computed(inputs)
        except Exception:
            tracing.note_error(self.name)
            raise
        if not isinstance(result, tuple):
            return np.asarray(result, float)
        self.shapes = list(map(np.shape, result))
        return np.concatenate(result, None, dtype=float)

    def computed(self, inputs: Sequence[Array]) -> Any:
        """By code that may write to its inputs, reuse its result, or return no real numbers."""
        token = tracing.current.set(None)
        try:
            result = self.primitive.value(*map(_read_only, inputs))
        finally:
            tracing.current.reset(token)
        parts = result if isinstance(result, tuple) else (result,)
        if holds_value(parts) or any(np.iscomplexobj(part) or part is None for part in parts):
            raise TypeError(
                f"the value of {self.name!r} returned {result!r:.60} where real numbers belong; "
                "if it uses a Value, pass that Value as an input"
            )
        return result if isinstance(result, tuple) else np.array(result, float)

    def split(self, flat: Array) -> Any:
        return flat if self.shapes is None else cut(flat, self.shapes)

    def formula(self) -> Any:
        return self.primitive

    def rule(self, at: Visit, upstream: Any, inputs: Sequence[Array], out: Any) -> Sequence[Array]:
        return self.primitive.backward(upstream, *inputs, out)  # type: ignore[no-any-return]

    def shares(self, at: Visit, upstream: Array, *seen: Array) -> list[Array]:
        *inputs, out = map(_read_only, seen)
        try:
            found = self.rule(at, self.split(_read_only(upstream)), inputs, self.split(out))
        except Exception as error:
            if not self.is_users or not holds_value([upstream, *seen]):
                error.add_note(f"Raised by the rule of {self.name!r}.")
                raise
            raise _PlainOnlyError(
                f"the rule of {self.name!r} works only on plain arrays, so the operation has no "
                "higher derivatives; write it with functions that take Values, or with other "
                "primitives"
            ) from error
        if not isinstance(found, tuple | list) or len(found) != len(inputs):
            raise ValueError(
                f"the rule of {self.name!r} must return a tuple with one gradient for each of its "
                f"{len(inputs)} input(s), as in `return (gradient,)`"
            )
        for i, (share, x) in enumerate(zip(found, inputs, strict=True), 1):
            if share is not None and shape_of(share) != shape_of(x):
                raise ValueError(
                    f"the rule of {self.name!r} gave shape {shape_of(share)} for input {i}, "
                    f"whose shape is {shape_of(x)}"
                )
        keep = np.array if self.is_users else np.asarray  # The user may reuse an array.
        return [x if x is None or isinstance(x, MeetsNumPy) else keep(x, float)[()] for x in found]

    def pull(self, at: Visit, flow: Flow) -> Iterator[Flow | None]:
        rows = spread(flow.amount, at.batch + at.shape)
        is_last = self.is_users and at.is_last and tracing.current.get()
        shares = self._called_back if is_last else self.shares
        lives, found = flow.live is True or spread(flow.live, at.batch + at.shape), []
        for i, row in enumerate(rows if at.batch else [rows]):
            at.row, at.live = i, lives[i] if at.batch and lives is not True else lives
            found.append(shares(at, row, *at.inputs, at.out))
        for column, shape, is_wanted in zip(zip(*found, strict=True), at.shapes, at.wanted):  # noqa: B905
            if not is_wanted or column[0] is None:
                yield None
            elif lives is True or not at.batch:
                yield Flow(np.stack(column) if at.batch else column[0])
            else:
                live = np.any(lives.reshape(*at.batch, -1), -1).reshape(-1, *[1] * len(shape))
                yield Flow(masked(np.stack(column), live), live)

    def _called_back(self, at: Visit, *seen: Array) -> Any:
        """For the compiler: the user's rule as one more call of plain code."""
        shapes, plain = at.shapes, _Detached(self.shares, at.shapes)
        return ArrayPrimitive(f"the rule of {self.name}", plain, plain)(*seen) if shapes else ()

    def push(self, at: Visit, flows: Sequence[Flow | None]) -> Iterator[Flow | None]:
        """The rule is linear in `upstream`, so a sweep back through it is the forward rule."""
        upstream = new_argument(np.zeros(at.shape)) if at.shape else new_argument(np.zeros(1))[0]
        at.memo, at.live = ReverseOnlyError, True
        try:
            with calls.expecting_refusals():
                shares = self.shares(at, upstream, *at.inputs, at.out)
        except _PlainOnlyError:
            raise ReverseOnlyError from None
        finally:
            at.memo = None
        seeds = [
            (share, flow)
            for share, flow in zip(shares, flows, strict=True)
            if flow and holds_value(share)
        ]
        yield Sweep.between(seeds, node_of(upstream), at)


class _PlainOnlyError(TypeError):
    pass


class _Detached:
    def __init__(self, shares: Callable[..., list[Array]], shapes: list[Shape]) -> None:
        self.shares, self.shapes = shares, shapes

    def __call__(self, *seen: Array) -> tuple[Array, ...]:
        pairs = zip(self.shares(None, *seen), self.shapes, strict=True)
        return tuple(np.zeros(shape) if share is None else share for share, shape in pairs)
