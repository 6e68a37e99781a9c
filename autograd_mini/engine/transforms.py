"""Functions that take a function and return its derivative. They nest to any order."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from autograd_mini.engine import arrays, table, tracing
from autograd_mini.engine.arrays import Shape
from autograd_mini.engine.backward import adjoints
from autograd_mini.engine.sweeps import derivatives
from autograd_mini.engine.value import Value, lift

AnyFunction = Callable[..., Any]
Argnums = int | Sequence[int]

_inside: ContextVar[bool] = ContextVar("inside a transformation", default=False)
_differentiated = tracing.Arguments()
_NUMPY_ADVICE = (
    "NumPy and pandas know only some functions of Values, and none on an array that mixes them "
    "with floats, as np.clip and np.where can leave. ag.exp, ag.log, ag.mean and the rest take any."
)


def grad(f: AnyFunction, argnums: Argnums = 0) -> AnyFunction:
    """The gradient of a function that returns one number, with respect to argument `argnums`."""
    return _bind(_grad, f, argnums)


def value_and_grad(f: AnyFunction, argnums: Argnums = 0) -> AnyFunction:
    """Like `grad`, but returns (f's value, its gradient), as SciPy's `jac=True` expects."""
    return _bind(_value_and_grad, f, argnums)


def jacobian(f: AnyFunction, argnums: Argnums = 0) -> AnyFunction:
    """∂fᵢ/∂xⱼ, in an array whose shape is that of f's result followed by that of x."""
    return _bind(_jacobian, f, argnums)


def hessian(f: AnyFunction, argnums: Argnums = 0) -> AnyFunction:
    """The second derivatives of a function that returns one number."""
    return _bind(_hessian, f, argnums)


def is_nested() -> bool:
    """Whether results must stay Values, because a caller is differentiating or tracing them."""
    return _inside.get() or tracing.current.get() is not None


@contextmanager
def keeping_graph() -> Iterator[None]:
    """What runs in here will be differentiated, so no call may hand back a bare float."""
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)


def _bind(transform: AnyFunction, f: AnyFunction, argnums: Argnums) -> AnyFunction:
    if not callable(f):
        raise TypeError(
            f"{transform.__name__[1:]} takes a function, not a {type(f).__name__}; "
            "for a Value that you have computed, call .backward()"
        )
    return partial(transform, f, argnums)  # Unlike a closure, this pickles.


@dataclass(frozen=True)
class _Evaluation:
    """One call of f on inputs made for this call alone, so that levels cannot be confused."""

    inputs: list[Value]
    input_shapes: list[Shape]
    outputs: list[Value]
    output_shape: Shape
    symbolic: bool

    def shaped(self, shape: Shape, items: list[Any]) -> Any:
        return arrays.assemble(shape, list(map(lift, items)) if self.symbolic else items)

    def blocks(self, rows: list[dict[int, Any]], argnums: Argnums) -> Any:
        """The derivatives by each chosen argument."""
        blocks, start = [], 0
        for shape in self.input_shapes:
            columns = range(start, start := start + math.prod(shape))
            items = [row.get(j, 0.0) for row in rows for j in columns]
            blocks.append(self.shaped(self.output_shape + shape, items))
        return tuple(blocks) if isinstance(argnums, Sequence) else blocks[0]


def _evaluate(
    f: AnyFunction, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> _Evaluation:
    symbolic = is_nested() or arrays.holds_value((args, kwargs))
    arguments, inputs, shapes = list(args), [], []
    for position in _positions(argnums, len(args)):
        shape, elements = arrays.flatten(args[position])
        fresh = [table.identity(x) if isinstance(x, Value) else Value(x) for x in elements]
        arguments[position] = arrays.assemble(shape, fresh)
        inputs += fresh
        shapes.append(shape)
    try:
        with keeping_graph(), _differentiated.held(inputs):
            result = f(*arguments, **kwargs)
    except (TypeError, AttributeError) as error:
        if re.search("ufunc|'float' object has no attribute|to numeric", str(error)):
            error.add_note(_NUMPY_ADVICE)
        raise
    try:
        shape, outputs = arrays.flatten(result)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"the function must return a number or an array of numbers ({error})"
        ) from error
    outputs = list(map(lift, outputs))
    symbolic = symbolic or _differentiated.lead_to(*outputs) or tracing.is_traced(*outputs)
    return _Evaluation(inputs, shapes, outputs, shape, symbolic)


def _positions(argnums: Argnums, count: int) -> list[int]:
    chosen = argnums if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(n, int) and -count <= n < count for n in chosen):
        raise TypeError(
            f"argnums={argnums!r} does not pick from the {count} positional argument(s) given"
        )
    positions = [n % count for n in chosen]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums!r} names an argument twice; name each once")
    return positions


def _value_and_grad(f: AnyFunction, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    run = _evaluate(f, argnums, args, kwargs)
    if run.output_shape:
        raise TypeError(
            "grad and hessian need a function that returns one number, but this one returned "
            f"shape {run.output_shape}; use ag.jacobian, or reduce the result with ag.sum"
        )
    [output] = run.outputs
    if run.symbolic:
        return output, run.blocks(derivatives([output], run.inputs, symbolic=True), argnums)
    adjoint = adjoints(output, since=run.inputs[0]._serial) if run.inputs else {}
    row = {j: adjoint.get(x, 0.0) for j, x in enumerate(run.inputs)}
    return output._number, run.blocks([row], argnums)


def _grad(f: AnyFunction, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    return _value_and_grad(f, argnums, *args, **kwargs)[1]


def _jacobian(f: AnyFunction, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    run = _evaluate(f, argnums, args, kwargs)
    return run.blocks(derivatives(run.outputs, run.inputs, symbolic=run.symbolic), argnums)


def _hessian(f: AnyFunction, argnums: Argnums, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(argnums, Sequence):
        return tuple(_jacobian(grad(f, n), argnums, *args, **kwargs) for n in argnums)
    return _jacobian(grad(f, argnums), argnums, *args, **kwargs)
