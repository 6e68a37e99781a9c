"""Functions that take a function and return its derivative. They nest to any order."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from autograd_mini.engine import border, calls, cones, structure, table, tracing
from autograd_mini.engine.backward import adjoints, topological_order
from autograd_mini.engine.sparse import Sparse
from autograd_mini.engine.structure import RECORDED, Layout, Shape, split
from autograd_mini.engine.sweeps import derivatives
from autograd_mini.engine.value import ARGUMENT, NUMPY, VARIES, Value, as_float, lift, next_serial

AnyFunction = Callable[..., Any]
Argnums = int | Sequence[int]

_SEQUENCES = (list, tuple)
_FEW_INPUTS = 32
_inside: ContextVar[bool] = ContextVar("inside a transformation", default=False)


def grad(f: AnyFunction, argnums: Argnums = 0, *, has_aux: bool = False) -> AnyFunction:
    """The gradient of a function that returns one number, in the structure of argument `argnums`.

    With `has_aux`, f returns (number, anything), and this returns (gradient, anything).
    """
    return Derivative("grad", f, argnums, has_aux)


def value_and_grad(f: AnyFunction, argnums: Argnums = 0, *, has_aux: bool = False) -> AnyFunction:
    """Like `grad`, but returns (what f returns, its gradient), as SciPy's `jac=True` expects."""
    return Derivative("value_and_grad", f, argnums, has_aux)


def jacobian(f: AnyFunction, argnums: Argnums = 0, *, sparse: bool = False) -> AnyFunction:
    """∂fᵢ/∂xⱼ, in an array whose shape is that of f's result followed by that of x.

    With `sparse`, a scipy.sparse.csr_array with a row for each output and a column for each input.
    """
    return Derivative("jacobian", f, argnums, sparse=sparse)


def hessian(f: AnyFunction, argnums: Argnums = 0, *, sparse: bool = False) -> AnyFunction:
    """The second derivatives of a function that returns one number."""
    return Derivative("jacobian", Derivative("grad", f, argnums), argnums, sparse=sparse)


is_differentiating = _inside.get


def is_nested() -> bool:
    """Whether results must keep their graph, as a caller is differentiating or tracing them."""
    return _inside.get() or tracing.current.get() is not None


@contextmanager
def keeping_graph() -> Iterator[None]:
    """What runs in here will be differentiated, so no call may turn a Value into a float."""
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)


@dataclass(frozen=True, eq=False)
class Derivative:
    """A transformed function. Unlike a closure, it pickles."""

    kind: str
    f: AnyFunction
    argnums: Argnums
    has_aux: bool = False
    sparse: bool = False
    is_plain: bool = False
    """Whether to give plain numbers even where they depend on Values from outside."""

    def __post_init__(self) -> None:
        if not callable(self.f):
            raise TypeError(
                f"a derivative is taken of a function, not of a {type(self.f).__name__}; "
                "for a Value that you have computed, call .backward()"
            )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        run, aux = self._evaluate(args, kwargs)
        if self.kind == "jacobian":
            return run.sparse_jacobian() if self.sparse else run.jacobian()
        if run.result != Layout(()):
            raise TypeError(
                "grad and hessian need a function that returns one number, but this one returned "
                f"{run.result}; use ag.jacobian, add it up with ag.sum, or pass has_aux=True"
            )
        gradient, value = run.jacobian(), run.handed_back(run.outputs[0])
        if self.kind == "grad":
            return (gradient, aux) if self.has_aux else gradient
        return ((value, aux) if self.has_aux else value), gradient

    def _evaluate(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple["_Evaluation", Any]:
        """One call of f on inputs made for this call alone, so that levels cannot be confused."""
        since = next_serial()
        arguments, given, inputs, layouts = list(args), [], [], []
        for position in _positions(self.argnums, len(args)):
            items: list[Any] = []
            layouts.append(layout := _argument_layout(args[position], items))
            fresh = list(map(_input, items, _in_arrays(layout)))
            arguments[position] = layout.fill(iter(fresh))
            inputs += fresh
            given += items
        with keeping_graph(), calls.differentiating(inputs):
            try:
                result = self.f(*arguments, **kwargs)
            except TypeError as error:
                if "numpy" in sys.modules:
                    border.arrays().advise(error)
                raise
        aux = None
        if self.has_aux:
            if not isinstance(result, _SEQUENCES) or len(result) != 2:
                raise TypeError("with has_aux=True, the function must return (number, anything)")
            result, aux = result
        items = []
        # A gradient by several arguments is a tuple of them, however alike they are.
        several = isinstance(self.f, Derivative) and isinstance(self.f.argnums, Sequence)
        layout = _result_layout(result, items, keeps_tuple=several)
        outputs = list(map(lift, items))

        outside = _from_outside(outputs, since)
        if outside and not set(inputs).intersection(topological_order(outputs, _after(since))):
            _refuse_ignored(given, outputs)
        symbolic = not self.is_plain and bool(outside or structure.holds_value((args, kwargs)))
        whole = Layout(None, structure.Container(tuple), tuple(layouts))
        argument = whole if isinstance(self.argnums, Sequence) else layouts[0]
        run = _Evaluation(inputs, argument, outputs, layout, symbolic)
        return run, structure.mapped(lambda x: run.aux(x, since), aux)


@dataclass(frozen=True)
class _Evaluation:
    inputs: list[Value]
    argument: Layout
    outputs: list[Value]
    result: Layout
    symbolic: bool

    def handed_back(self, x: Any) -> Any:
        return lift(x) if self.symbolic else x.data if isinstance(x, Value) else x

    def aux(self, x: Any, since: int) -> Any:
        """Plain numbers, but for what depends on a Value from outside."""
        if not structure.holds_value(x):
            return x
        shape, items = structure.flatten(x)
        own = replace(self, symbolic=_from_outside(list(map(lift, items)), since))
        return structure.assemble(shape, list(map(own.handed_back, items)))

    def rows(self, *, forward: bool) -> list[dict[int, Any]]:
        outputs, inputs = self.outputs, self.inputs
        if trace := tracing.current.get():
            return trace.derivatives(outputs, inputs, symbolic=self.symbolic, forward=forward)
        if not self.symbolic and len(outputs) == 1 and inputs:
            adjoint = adjoints(outputs[0], since=inputs[-1]._serial)
            return [{j: adjoint[x] for j, x in enumerate(inputs) if x in adjoint}]
        if (journal := tracing.journal.get()) and journal.has_loops:
            return journal.derivatives(outputs, inputs, symbolic=self.symbolic, forward=forward)
        sweep = partial(derivatives, symbolic=self.symbolic, forward=forward)
        return (
            cones.through_tips(sweep, outputs, inputs) if self.symbolic else sweep(outputs, inputs)
        )

    def jacobian(self) -> Any:
        """The result's structure, holding the argument's, holding blocks of derivatives."""
        rows = iter(self.rows(forward=len(self.inputs) < len(self.outputs)))

        def by_output(out: Shape) -> Any:
            own, start = [next(rows) for _ in range(math.prod(out))], 0

            def block(shape: Shape) -> Any:
                nonlocal start
                columns = range(start, start := start + math.prod(shape))
                items = [row.get(j, 0.0) for row in own for j in columns]
                return structure.assemble(out + shape, list(map(self.handed_back, items)))

            return self.argument.build(block)

        return self.result.build(by_output)

    def sparse_jacobian(self) -> Any:
        # Going forward, each partial sum over many inputs would carry them all.
        rows = self.rows(forward=len(self.inputs) < min(_FEW_INPUTS, len(self.outputs)))
        matrix = Sparse.of_rows(rows, len(self.inputs))
        matrix.entries = list(map(self.handed_back, matrix.entries))
        return matrix if self.symbolic or tracing.current.get() else matrix.to_scipy()


def _input(x: Any, in_array: bool) -> Value:
    new: Value = table.identity(lift(x)) if isinstance(x, RECORDED) else Value(as_float(x))
    is_numpy = in_array or (lift(x)._flags & NUMPY)
    new._flags = VARIES | ARGUMENT | (NUMPY if is_numpy else 0)
    return new


def _in_arrays(layout: Layout) -> Iterator[bool]:
    if layout.shape is not None:
        yield from [bool(layout.shape)] * layout.size
    for part in layout.parts:
        yield from _in_arrays(part)


def _argument_layout(x: Any, items: list[Any]) -> Layout:
    if hasattr(x, "iloc"):
        raise TypeError(
            f"cannot differentiate by a {type(x).__name__}, whose labels and treatment of NaN an "
            "array lacks; pass .to_numpy(), or .to_dict() to keep the names"
        )
    layout = split(x, items, _SEQUENCES)
    if type(x) in _SEQUENCES and any(part.shape is None and not part.size for part in layout.parts):
        structure.flatten(x)  # Text or None among numbers is a slip; this names it.
    if layout.shape is None and layout.container is None:
        as_float(x)
    return layout


def _result_layout(result: Any, items: list[Any], *, keeps_tuple: bool) -> Layout:
    if keeps_tuple:
        parts = tuple(split(part, items, _SEQUENCES) for part in result)
        return Layout(None, structure.Container(tuple), parts)
    layout = split(result, items, _SEQUENCES)
    if layout.shape is None and layout.container is None:
        raise TypeError(
            f"the function must return a number or an array of numbers, not {result!r:.60}"
        )
    return layout


def _after(since: int) -> Callable[[Value], bool]:
    return lambda x: x._serial > since and bool(x._flags & VARIES)


def _from_outside(results: Sequence[Value], since: int) -> bool:
    """Whether a gradient could flow from the results to a Value made before the call."""
    for x in topological_order(results, _after(since)):
        if x._serial > since:
            break
        if x._flags & VARIES:
            return True
    return False


def _refuse_ignored(given: Sequence[Any], outputs: Sequence[Value]) -> None:
    leaves = {x for x in given if isinstance(x, Value) and not x.inputs and not x._flags & ARGUMENT}
    if leaves and not leaves.isdisjoint(topological_order(outputs)):
        raise TypeError(
            "the function ignores its argument and reads the same Values from outside, so its "
            "gradient would be 0; for a model's gradient, call loss.backward() and read each .grad"
        )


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
