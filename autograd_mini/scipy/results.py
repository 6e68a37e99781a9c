"""A solver's result as a node, with derivatives that were found before it returned."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd_mini.arrays.custom import ArrayPrimitive, Custom
from autograd_mini.arrays.flows import Array
from autograd_mini.arrays.operands import as_floats
from autograd_mini.engine.calls import RefusedError
from autograd_mini.engine.evaluation import evaluate
from autograd_mini.engine.structure import holds_value


class Jump(NamedTuple):
    """One that moves with the parameters, and so spoils the derivatives above its order."""

    order: int
    """The lowest derivative that jumps: 0 for the function itself, and 1 at a kink."""
    place: float

    def refusal(self, name: str) -> RefusedError:
        what = f"derivative of order {self.order + 1}" if self.order else "gradient"
        where = f"{'x' if name == 'quad' else 't'} = {self.place:.6g}"
        return RefusedError(
            f"{name} has no {what} here: at {where} its "
            f"function has a {'kink' if self.order else 'jump'} that moves with the parameters. "
            "Compute that place from the parameters, with optimize.brentq if need be, and call "
            f"{name} on each side of it. Or smooth the function, as with ag.sigmoid. "
            "If the place is fixed, read it with ag.plain"
        )


def with_slopes(f: Callable[[Array], Array], theta: Array) -> Array:
    """The vector f(theta), followed by its derivative by each parameter in turn."""
    run, _ = evaluate(f, (theta,), {}, 0)
    return np.concatenate([run.value(), np.ravel(run.jacobian().T)])


class _Solved(Custom):
    """It holds a solver's result, and cannot be run at other inputs, as the checker would like."""

    is_users = False


def _node(name: str, value: Array, backward: Callable[..., Any], x: Array) -> Array:
    primitive = ArrayPrimitive(name, lambda x: value, backward)
    return primitive.applied(_Solved(primitive), [x])


def with_derivatives(
    name: str, value: Array, theta: Array, jets: Array, order: int, jump: Jump | None
) -> Array:
    """A node with this value. The rows of `jets` are as `with_slopes` gives, `order` times over."""
    shape = (1 + len(theta),) * order + np.shape(value)
    tensors = [value] + [
        jets.reshape(shape)[(slice(1, None),) * k + (0,) * (order - k)] for k in range(1, order + 1)
    ]

    def derivative(k: int, theta: Array) -> Array:
        if jump and k > jump.order:
            raise jump.refusal(name)
        if k > order:
            raise TypeError(f"{name} was solved for {order} derivative(s); call it inside ag.grad")

        def backward(upstream: Array, theta: Array, out: Array) -> tuple[Array]:
            rows = derivative(k + 1, theta).reshape(len(theta), -1)
            return (rows @ np.ravel(as_floats(upstream)),)

        return _node(name, tensors[k], backward, theta)

    return derivative(0, theta)


def with_slopes_of(name: str, value: Any, model: Any) -> Any:
    """The number `value`, with the derivatives of `model`."""
    if not holds_value(model):
        return value
    return _node(name, value, lambda upstream, x, out: (upstream,), model)


def spoilt(name: str, value: Array, inputs: Array) -> Array:
    """What a solver gave when it failed. Its derivatives by the inputs are NaN."""
    return _node(
        name, value, lambda upstream, x, out: (np.sum(upstream * out) * np.nan * x,), inputs
    )
