"""Whatever users hold, as the operand of a primitive; and its result, as they are to hold it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd_mini.arrays import moves
from autograd_mini.arrays.arithmetic import Elementwise, Fold, value_formula
from autograd_mini.arrays.array import BareArray
from autograd_mini.arrays.flows import Array, Primitive, made, shape_of
from autograd_mini.arrays.storage import constant
from autograd_mini.arrays.value_array import NO_INDEX, ValueArray
from autograd_mini.engine import Value, branches, careful, graph, table, tracing
from autograd_mini.engine.border import MeetsNumPy
from autograd_mini.engine.calls import RefusedError
from autograd_mini.engine.coercion import as_float, real
from autograd_mini.engine.fields import NUMPY, next_serial
from autograd_mini.engine.op import OPS, Op
from autograd_mini.engine.structure import RECORDED, Shape, holds_value
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import lift

_FLOAT64 = np.dtype(float)
_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.int64, np.bool_})


class UnsupportedError(TypeError):
    """A call, or one of its options, has no rule. The text completes "np.name ..."."""


def masked_refusal(name: str, given: Sequence[Value] = ()) -> RefusedError:
    return RefusedError(
        f"{name} cannot take a masked array here; leave the masked entries out with "
        ".compressed(), or replace them with .filled(number)",
        given,
    )


def is_ours(x: object) -> bool:
    return isinstance(x, ValueArray)


def as_array(x: Any) -> Any:
    """One of our arrays, or an array of plain numbers."""
    kind = type(x)
    if kind is ValueArray or (kind is np.ndarray and x.dtype != object) or is_ours(x):
        return x
    if kind is BareArray and x.origin is not None:
        return x.origin
    if isinstance(x, RECORDED):
        return _of_numbers([x], np.empty(()))
    if kind in (list, tuple) and not _PLAIN_NUMBERS.issuperset(kinds := set(map(type, x))):
        if kinds == {Value}:
            return ValueArray.of_cells(x, np.empty(len(x)))
        if all(isinstance(item, RECORDED) or type(item) in _PLAIN_NUMBERS for item in x):
            return _of_numbers(x, np.empty(len(x)))
        parts = list(map(as_array, x))
        if len({part.shape for part in parts}) > 1:
            raise ValueError(
                "the rows have different lengths; pass rows of one length, or a flat list"
            )
        return np.stack(parts) if any(map(is_ours, parts)) else np.array(parts)
    if hasattr(kind, "compressed") and np.any(x.mask):
        raise masked_refusal("this call")
    if hasattr(x, "iloc") or hasattr(kind, "_nodes"):
        x = x.to_numpy()
    if is_ours(x) or (array := np.asarray(x)).dtype != object:
        return x if is_ours(x) else array
    return _of_numbers(array.ravel().tolist(), np.empty_like(array, float))


def _of_numbers(items: Sequence[Any], layout: Any) -> Any:
    recorded = [x for x in items if isinstance(x, RECORDED)]
    for x in items if len(recorded) < len(items) else ():
        if not isinstance(x, RECORDED) and real(x) is None:
            as_float(x)  # Its error says what is wrong with it.
    if any(isinstance(x, Value) for x in recorded):
        return ValueArray.of_cells(list(map(lift, items)), layout)
    plain = [x.plain if isinstance(x, StandIn) else x for x in items]  # type: ignore[attr-defined]
    numbers = np.array([x if type(x) in _PLAIN_NUMBERS else real(x) for x in plain])
    if not recorded or (trace := tracing.current.get()) is None:
        return numbers.reshape(layout.shape)
    return trace.array(moves.pack(list(map(lift, items)), layout.shape), numbers.dtype)


def as_floats(x: Any) -> Any:
    array = as_array(x)
    if array.dtype.kind not in "biuf":
        as_float(array.flat[0] if array.size else array)
    return array.astype(float, copy=False)


def as_values(x: Any) -> ValueArray:
    array = as_floats(x)
    return (
        array
        if type(array) is ValueArray
        else ValueArray.of(
            node_of(array), np.empty_like(array._layout if is_ours(array) else array)
        )
    )


def node_of(x: Any) -> Value:
    if isinstance(x, ValueArray):
        return x._node if x._storage is None else x.node
    if isinstance(x, RECORDED) or not isinstance(x, np.ndarray):
        return lift(x)
    if x.dtype.kind not in "biuf":
        raise UnsupportedError(f"with an array of {x.dtype}")
    return constant(x if x.dtype.char in "?lqd" else x.astype(float)) if x.ndim else lift(x)


def nodes_of(x: Any) -> tuple[Shape, list[Value]]:
    """One node for a whole array, unless it is made of single numbers."""
    array = x if type(x) is ValueArray else as_floats(x)
    node = node_of(array)
    return array.shape, list(node.inputs) if type(graph.operation(node)) is moves.Pack else [node]


def held(node: Value) -> Any:
    return node if type(node._number) is float else ValueArray.of(node)


def record(op: Primitive, operands: Sequence[Any], compute: Any = None) -> Any:
    """A primitive of operands, one of which is ours. NumPy's own function may `compute` it."""
    nodes, trace = list(map(node_of, operands)), tracing.current.get()
    if trace is None:
        number = (compute or op.value)(*map(graph.number, nodes))
        if getattr(number, "dtype", None) is _FLOAT64 and number.ndim:
            return ValueArray.of(made(op, nodes, number), number)
        return _recorded(op, nodes, number, is_value=True)
    is_value = any(type(x) is ValueArray or isinstance(x, Value) for x in operands)
    numbers = map(graph.number, nodes) if is_value else map(_plain, operands, nodes)
    return _recorded(op, nodes, (compute or op.value)(*numbers), is_value=is_value)


def _recorded(op: Primitive, nodes: list[Value], number: Any, *, is_value: bool) -> Any:
    dtype, trace = np.asarray(number).dtype, tracing.current.get()
    if is_value and dtype != bool:
        return held(
            made(op, nodes, number.astype(float, copy=False) if shape_of(number) else number)
        )
    if trace is None:
        return branches.decided(number, nodes)
    return trace.held(
        (trace.whole_numbers if dtype.kind == "i" else made)(op, nodes, number), dtype
    )


def _plain(x: Any, node: Value) -> Any:
    if isinstance(x, StandIn):
        return x.plain  # type: ignore[attr-defined]
    return np.asarray(graph.number(node), x.dtype) if isinstance(x, ValueArray) else x


def each(rule: Callable[..., Any], *operands: Any, compute: Any = None) -> Any:
    """A function of single numbers, on each element of its broadcast operands."""
    xs = [
        x if isinstance(x, RECORDED) or type(x) in _PLAIN_NUMBERS else as_array(x) for x in operands
    ]
    if not any(map(shape_of, xs)):
        since = next_serial()
        if rule in table.CONDITIONS:
            holds = rule(*map(_single, map(numbers_of, xs))) != 0
            return numpy_number(branches.decided(holds, xs), since)
        return numpy_number(rule(*map(_single, xs)), since)
    if compute is None and rule not in table.CONDITIONS:  # For NumPy's bools, + would be `or`.
        first = rule is table.where
        xs[first:] = [as_floats(x) if shape_of(x) else x for x in xs[first:]]
    if isinstance(rule, Op) and _runs_on_arrays(rule, len(xs)):
        op = Elementwise(rule)
        return (
            record(op, xs, compute) if any(isinstance(x, MeetsNumPy) for x in xs) else op.value(*xs)
        )
    if isinstance(rule, Op):
        shape = np.broadcast_shapes(*map(shape_of, xs))
        columns = (np.broadcast_to(as_array(x), shape).ravel().tolist() for x in xs)
        return as_floats([rule(*map(_single, row)) for row in zip(*columns, strict=True)]).reshape(
            shape
        )
    with np.errstate(all="ignore"):
        [result] = value_formula(rule, len(xs), False, False).run(*xs)
    return result.copy() if any(result is x for x in xs) else result


def _single(x: Any) -> Any:
    if type(x) is float or isinstance(x, RECORDED):
        return x
    x = x[()] if isinstance(x, np.ndarray | ValueArray) else x
    return x if isinstance(x, RECORDED) else as_float(x)


def numpy_number(x: Any, since: int) -> Any:
    """As NumPy returns a number. A Value that was made after serial `since` is ours to mark."""
    if isinstance(x, Value):
        if not x._flags & NUMPY:
            x = x if graph.serial(x) > since else table.identity(x)
            x._flags |= NUMPY
        return x
    kind = np.bool_ if isinstance(x, bool | np.bool_) else np.float64
    return x.as_type(kind) if isinstance(x, StandIn) else kind(x)


def _runs_on_arrays(op: Op, arity: int) -> bool:
    """A user's primitive may branch, or take only floats."""
    if OPS.get(op.name) is op or op.domain is not None:
        return True
    try:
        value_formula.__wrapped__(op.value, arity, True, False)
        value_formula.__wrapped__(op.partials, arity + 1, True, False)
    except TypeError:
        return False
    return True


def folded(op: Op, array: Array) -> Any:
    """Of all the elements, as one of Python's numbers."""
    since = next_serial()
    result = np.sum(array) if op is table.total else Fold(op, (*range(array.ndim),))(array)
    if not isinstance(result, Value):
        return result.item()
    result = result if graph.serial(result) > since else table.identity(result)
    return graph.mark(result, varies=graph.varies(result), is_numpy=False)


def softmax(vector: Array) -> Array:
    formula = value_formula(_shares, 1, not is_ours(vector), True)
    with np.errstate(all="ignore"):
        return formula.run(vector, (0,))[0]


def _shares(x: Any) -> list[Any]:
    return careful.shares([x])


def flatten(x: Any) -> tuple[Shape, list[Any]]:
    """The shape of an array or of nested lists, and its elements as they are."""
    if isinstance(x, list | tuple):
        parts = [
            flatten(item)
            if np.iterable(item) and not isinstance(item, str | bytes | dict)
            else ((), [item])
            for item in x
        ]
        if len({shape for shape, _ in parts}) > 1:
            raise ValueError(
                "the rows have different lengths; pass rows of one length, or a flat list"
            )
        return (len(x), *(parts[0][0] if x else ())), [item for _, items in parts for item in items]
    array = x if type(x) is np.ndarray or isinstance(x, ValueArray) else as_array(x)
    return array.shape, list(array.flat)


def assemble(shape: Shape, items: Sequence[Any]) -> Any:
    """An array of plain numbers, or of ours if there is one among the items."""
    if _PLAIN_NUMBERS.issuperset(map(type, items)):
        return np.array(items).reshape(shape)
    return _of_numbers(items, np.empty(shape))


def values_in(x: Any) -> list[Value]:
    if isinstance(x, type):
        return []
    if hasattr(x, "iloc"):
        columns = [x] if x.ndim == 1 else [column for _, column in x.items()]
        return [
            v
            for c in columns
            for v in (c.array._nodes() if hasattr(c.array, "_nodes") else values_in(c.to_numpy()))
        ]
    array = x if isinstance(x, np.ndarray) else x.__array__()
    return [v for v in array.flat if isinstance(v, Value)] if array.dtype == object else []


def numbers_of(x: Any) -> Any:
    """Without its gradient: plain numbers, or in a trace their stand-ins."""
    if isinstance(x, Value):
        return numpy_number(x.data, 0)
    if not holds_value(x):
        return x
    node = as_values(x).node
    if trace := tracing.current.get():
        return trace.array(
            made(Elementwise(table.detach), [node]) if graph.is_array(node) else table.detach(node),
            np.dtype(float),
        )
    return np.array(graph.number(node), order="K")


def settled(x: Any) -> Any:
    """An argument with plain numbers for its stand-ins. The trace then holds only for these."""
    if type(x) in (list, tuple):
        return type(x)(map(settled, x))
    if type(x) is np.ndarray and x.dtype == object and any(isinstance(i, RECORDED) for i in x.flat):
        x = as_array(x)
    if isinstance(x, Value) or type(x) is ValueArray:
        raise RefusedError(NO_INDEX, [x] if isinstance(x, Value) else x._nodes())
    return x.settle() if isinstance(x, StandIn) or is_ours(x) else x


def scalar_attribute(x: Value, name: str) -> Any:
    """A Value has the attributes of a NumPy float if it stands for one, and not a Python float."""
    if not graph.is_numpy(x):
        raise AttributeError(f"this Value has no attribute {name!r}; its number is .data")

    def bare(result: Any) -> Any:
        return (
            result[()]
            if isinstance(result, np.ndarray | ValueArray) and not result.ndim
            else result
        )

    found = getattr(as_array(x), name)
    return (
        (lambda *args, **kwargs: bare(found(*args, **kwargs))) if callable(found) else bare(found)
    )
