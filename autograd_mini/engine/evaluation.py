"""One call of a function that is being differentiated, and the derivatives of what it returned."""

import math
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

from autograd_mini.engine import backward, border, calls, cones, graph, structure, table, tracing
from autograd_mini.engine.backward import topological_order
from autograd_mini.engine.coercion import as_float
from autograd_mini.engine.fields import ARGUMENT, NUMPY, VARIES, next_serial
from autograd_mini.engine.sparse import Sparse
from autograd_mini.engine.structure import RECORDED, Layout, Shape, split
from autograd_mini.engine.sweeps import Row, derivatives
from autograd_mini.engine.value import Value, lift

Result = TypeVar("Result")
_SEQUENCES = (list, tuple)
_FEW_INPUTS = 32
_inside: ContextVar[bool] = ContextVar("inside a transformation", default=False)
is_differentiating = _inside.get


def is_nested() -> bool:
    """Whether results must keep their graph, as a caller is differentiating or tracing them."""
    return _inside.get() or tracing.current.get() is not None


class keeping_graph:  # noqa: N801 (as a generator, it could be closed long after a Ctrl-C)
    """What runs in here will be differentiated, so no call may turn a Value into a float.

    With False, it will not be, so compiled functions run natively even inside a transformation.
    """

    def __init__(self, is_kept: bool = True) -> None:
        self._is_kept = is_kept

    def __enter__(self) -> None:
        self._token = _inside.set(self._is_kept)

    def __exit__(self, *_: object) -> None:
        _inside.reset(self._token)


def shielded(f: Callable[..., Result], *arguments: object) -> Result:
    """Call f with context variables of its own. Ctrl-C can cut a `with` block off from its exit,
    and would then leave one of them set for good."""
    return copy_context().run(f, *arguments)


class Part(NamedTuple):
    """A number or an array in an argument or a result."""

    shape: Shape
    nodes: list[Value]
    """One for the whole array, or else one for each number."""

    @property
    def is_whole(self) -> bool:
        return bool(self.shape) and len(self.nodes) == 1 and graph.is_array(self.nodes[0])


def evaluate(
    f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any],
    argnums: int | Sequence[int], *, has_aux: bool = False, is_plain: bool = False,
    keeps_tuple: bool = False,
) -> tuple["Evaluation", Any]:  # fmt: skip
    """Call f on inputs made for this call alone, so that levels cannot be confused."""
    since, arguments = next_serial(), list(args)
    inputs: list[Part] = []
    given = {at: argument_parts(args[at]) for at in _positions(argnums, len(args))}
    for position, (layout, parts) in given.items():
        fresh = list(map(_input, parts))
        arguments[position] = layout.holding(fresh)
        inputs += map(_part, fresh)
    nodes, started = _nodes(inputs), next_serial()
    was_inside = _inside.get()
    try:
        _inside.set(True)  # In here, since Python hears Ctrl-C just after a call.
        with calls.Call(nodes) as call:
            result = f(*arguments, **kwargs)
    except Exception as error:
        if "numpy" in sys.modules and not call.has_returned:
            border.arrays().advise(error, call)
        raise
    finally:
        _inside.set(was_inside)
    if has_aux and (not isinstance(result, _SEQUENCES) or len(result) != 2):
        raise TypeError("with has_aux=True, the function must return (number, anything)")
    if call.doubt or call.has_bare_arrays:
        for position, (layout, parts) in given.items():
            arguments[position] = layout.holding(map(border.arrays().floats_of, parts))
        border.arrays().compare_with_floats(call, result, partial(f, *arguments, **kwargs))
    result, aux = result if has_aux else (result, None)
    layout, parts = _result_parts(result, keeps_tuple=keeps_tuple)
    outputs = list(map(_part, parts))

    order = topological_order(_nodes(outputs), since=since)
    outside = _from_outside(order, since)
    if outside:
        _refuse_ignored([parts for _, parts in given.values()], nodes, _nodes(outputs), since)
    symbolic = not is_plain and (
        outside or any(map(structure.holds_value, (*args, *kwargs.values())))
    )
    layouts = [layout for layout, _ in given.values()]
    is_one = isinstance(argnums, int)
    argument = layouts[0] if is_one else Layout(None, structure.Container(tuple), (*layouts,))
    run = Evaluation(inputs, argument, outputs, layout, symbolic, is_plain, started, order)
    return run, structure.mapped(partial(_handed_back_aux, since), aux) if has_aux else None


@dataclass
class Evaluation:
    inputs: list[Part]
    argument: Layout
    outputs: list[Part]
    result: Layout
    symbolic: bool
    """Whether the derivatives are to be Values, so that they can be differentiated in turn."""
    is_plain: bool
    since: int
    """The serial after which the function's own nodes begin."""
    order: list[Value] | None
    """The nodes that the call made on the way to the outputs, if they have been listed."""

    def value(self) -> Any:
        if self.result.shape == ():
            return self._handed_back(self.outputs[0].nodes[0])
        return self.result.holding(self._handed_back(_held(part)) for part in self.outputs)

    def weighted(self, weights: Sequence[Any]) -> "Evaluation":
        """That of the sum of the results, each times its weight."""
        terms = [_held(part) * weight for part, weight in zip(self.outputs, weights, strict=True)]
        sums = [x.sum() if part.shape else x for part, x in zip(self.outputs, terms, strict=True)]
        symbolic = self.symbolic or (not self.is_plain and structure.holds_value(weights))
        output = Part((), [lift(table.total(*sums))])
        return replace(self, outputs=[output], result=Layout(()), symbolic=symbolic, order=None)

    def jacobian(self) -> Any:
        """The result's structure, holding the argument's, holding blocks of derivatives."""
        is_gradient = not self.symbolic and self.result.shape == ()
        run = self if is_gradient else self._prepared(is_sparse=False)
        rows = run._rows(forward=_size(self.inputs) < _size(self.outputs))
        if is_gradient and self.argument.shape is not None:
            return self._block(
                self.outputs[0], rows, self.inputs[0], range(len(self.inputs[0].nodes))
            )
        columns = list(zip(run.inputs, _spans(run.inputs), strict=True))
        return self.result.holding(
            self.argument.holding(
                self._block(output, rows[span.start : span.stop], *column) for column in columns
            )
            for output, span in zip(run.outputs, _spans(run.outputs), strict=True)
        )

    def sparse_jacobian(self) -> Any:
        run, width = self._prepared(is_sparse=True), _size(self.inputs)
        # Going forward, each partial sum over many inputs would carry them all.
        rows = run._rows(forward=width < min(_FEW_INPUTS, _size(self.outputs)))
        matrix = Sparse.of_rows(rows, width)
        matrix.entries = list(map(self._handed_back, matrix.entries))
        return matrix if self.symbolic or tracing.current.get() else matrix.to_scipy()

    def _prepared(self, *, is_sparse: bool) -> "Evaluation":
        """The same, with its arrays written out as single numbers wherever that serves better."""
        if "autograd_mini.arrays" not in sys.modules:
            return self
        inputs, outputs = border.arrays().prepared(
            self.inputs, self.outputs, is_symbolic=self.symbolic, is_sparse=is_sparse
        )
        return replace(self, inputs=inputs, outputs=outputs, order=None)

    def _rows(self, *, forward: bool) -> list[Row]:
        outputs, inputs, symbolic = _nodes(self.outputs), _nodes(self.inputs), self.symbolic
        if trace := tracing.current.get():
            return trace.derivatives(outputs, inputs, symbolic=symbolic, forward=forward)
        if not symbolic and len(outputs) == 1 and inputs and not graph.is_array(outputs[0]):
            order = self.order or topological_order(outputs, since=self.since)
            if "autograd_mini.arrays" in sys.modules:
                return [border.arrays().gradient(order, self.since, inputs)]
            adjoint = backward.sweep(order, self.since)
            return [{j: adjoint[x] for j, x in enumerate(inputs) if x in adjoint}]
        if (journal := tracing.journal.get()) and journal.has_loops:
            return journal.derivatives(outputs, inputs, symbolic=symbolic, forward=forward)
        sweep = partial(derivatives, symbolic=symbolic, forward=forward)
        return cones.through_tips(sweep, outputs, inputs) if symbolic else sweep(outputs, inputs)

    def _block(self, output: Part, rows: list[Row], given: Part, columns: range) -> Any:
        found = [row.get(j, 0.0) for row in rows for j in columns]
        if output.is_whole or given.is_whole:
            return border.arrays().block(found, output, given, is_symbolic=self.symbolic)
        shape, found = output.shape + given.shape, list(map(self._handed_back, found))
        return structure.assemble(
            shape, list(map(varying, found)) if self.symbolic and shape else found
        )

    def _handed_back(self, x: Any) -> Any:
        if isinstance(x, Value):
            return x if self.symbolic else x.data
        if not isinstance(x, float) and hasattr(type(x), "_holds_values"):
            return x.copy() if self.symbolic else border.arrays().numbers_of(x)
        return lift(x) if self.symbolic and not getattr(x, "ndim", 0) else x


def varying(x: Value) -> Value:
    """An array gives its constants back as plain numbers, but a derivative is to be a Value."""
    if x._flags & VARIES:
        return x
    return graph.mark(table.identity(x), varies=True, is_numpy=True)


def argument_parts(x: Any) -> tuple[Layout, list[Any]]:
    if hasattr(x, "iloc"):
        raise TypeError(
            f"cannot differentiate by a {type(x).__name__}, whose labels and treatment of NaN an "
            "array lacks; pass .to_numpy(), or .to_dict() to keep the names"
        )
    if type(x).__name__ == "ndarray" and x.ndim:
        return Layout(x.shape), [x]
    parts: list[Any] = []
    layout = split(x, parts, _SEQUENCES, whole=True)
    if type(x) in _SEQUENCES and any(part.shape is None and not part.size for part in layout.parts):
        structure.flatten(x)  # Text or None among numbers is a slip; this names it.
    if layout.shape is None and layout.container is None:
        as_float(x)
    return layout, parts


def _input(x: Any) -> Any:
    if (type(x).__name__ == "ndarray" and x.ndim) or not structure.is_number(x):
        return border.arrays().new_argument(x)
    new: Value = table.identity(lift(x)) if isinstance(x, RECORDED) else Value(as_float(x))
    new._flags = VARIES | ARGUMENT | lift(x)._flags & NUMPY
    return new


def _part(x: Any) -> Part:
    is_number = not hasattr(x, "_layout") and structure.is_number(x)
    return Part((), [lift(x)]) if is_number else Part(*border.arrays().nodes_of(x))


def _held(part: Part) -> Any:
    if part.is_whole:
        return border.arrays().held(part.nodes[0])
    return structure.assemble(part.shape, part.nodes)


def _nodes(parts: Sequence[Part]) -> list[Value]:
    return parts[0].nodes if len(parts) == 1 else [x for part in parts for x in part.nodes]


def _size(parts: Sequence[Part]) -> int:
    return sum([math.prod(part.shape) for part in parts])


def _spans(parts: Sequence[Part]) -> list[range]:
    ends = accumulate((len(part.nodes) for part in parts), initial=0)
    return [range(*pair) for pair in pairwise(ends)]


def _result_parts(result: Any, *, keeps_tuple: bool) -> tuple[Layout, list[Any]]:
    parts: list[Any] = []
    if keeps_tuple:
        layouts = tuple(split(each, parts, _SEQUENCES, whole=True) for each in result)
        return Layout(None, structure.Container(tuple), layouts), parts
    layout = split(result, parts, _SEQUENCES, whole=True)
    if layout.shape is None and layout.container is None:
        raise TypeError(
            f"the function must return a number or an array of numbers, not {result!r:.60}"
        )
    return layout, parts


def _handed_back_aux(since: int, x: Any) -> Any:
    """Plain numbers, but for what depends on a Value from outside."""
    if not (values := structure.values_in(x)) or _from_outside(
        topological_order(values, since=since), since
    ):
        return x
    return x.data if isinstance(x, Value) else border.arrays().numbers_of(x)


def _after(since: int) -> Callable[[Value], bool]:
    return lambda x: x._serial > since and bool(x._flags & VARIES)


def _from_outside(order: Sequence[Value], since: int) -> bool:
    """Whether a gradient could flow from the results to a Value made before the call."""
    for x in order:
        if x._serial > since:
            break
        if x._flags & VARIES:
            return True
    return False


def _refuse_ignored(given: Any, inputs: list[Value], outputs: list[Value], since: int) -> None:
    if not set(inputs).isdisjoint(topological_order(outputs, _after(since))):
        return
    behind = topological_order(structure.values_in(given), since=since)
    leaves = {x for x in graph.leaves(behind) if not x._flags & ARGUMENT}
    if leaves and not leaves.isdisjoint(topological_order(outputs)):
        raise TypeError(
            "the function ignores its argument and reads the same Values from outside, so its "
            "gradient would be 0; for a model's gradient, call loss.backward() and read each .grad"
        )


def _positions(argnums: int | Sequence[int], count: int) -> list[int]:
    if type(argnums) is int and 0 <= argnums < count:
        return [argnums]
    chosen = argnums if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(n, int) and -count <= n < count for n in chosen):
        raise TypeError(
            f"argnums={argnums!r} does not pick from the {count} positional argument(s) given"
        )
    positions = [n % count for n in chosen]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums!r} names an argument twice; name each once")
    return positions
