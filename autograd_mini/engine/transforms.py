"""Functions that take a function and return its derivative. They nest to any order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from autograd_mini.engine import border, structure
from autograd_mini.engine.evaluation import Evaluation, argument_parts, evaluate
from autograd_mini.engine.structure import Layout

AnyFunction = Callable[..., Any]
Argnums = int | Sequence[int]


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


def jvp(f: AnyFunction, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """f(*primals), and how fast it changes as the arguments move along the `tangents`.

    That is the Jacobian times a vector. Both are tuples, with one entry for each argument.
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes a tuple of arguments and one of tangents: ag.jvp(f, (x,), (v,))")
    if len(primals) != len(tangents):
        raise ValueError(f"jvp was given {len(primals)} argument(s) but {len(tangents)} tangent(s)")
    points = list(map(argument_parts, primals))
    ways = [_parts_like(v, x[0], "tangent") for x, v in zip(points, tangents, strict=True)]

    def along(t: Any) -> Any:
        return f(*[
            layout.holding(x + t * v for x, v in zip(map(_numbers, parts), way, strict=True))
            for (layout, parts), way in zip(points, ways, strict=True)
        ])  # fmt: skip

    run, _ = evaluate(along, (0.0,), {}, 0)
    return run.value(), run.jacobian()


def vjp(f: AnyFunction, *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """f(*primals), and a function that takes a vector shaped like that result.

    It returns that vector times the Jacobian: a tuple, with one entry for each argument.
    """
    run, _ = evaluate(f, primals, {}, range(len(primals)))
    return run.value(), lambda v: run.weighted(_parts_like(v, run.result, "vector")).jacobian()


def hvp(f: AnyFunction, x: Any, v: Any) -> Any:
    """The Hessian of f at x, times v. It costs a few gradients, and never builds the Hessian."""
    run, _ = evaluate(grad(f), (x,), {}, 0)
    return run.weighted(_parts_like(v, run.result, "vector")).jacobian()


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
        # A gradient by several arguments is a tuple of them, however alike they are.
        several = isinstance(self.f, Derivative) and isinstance(self.f.argnums, Sequence)
        run, aux = evaluate(
            self.f, args, kwargs, self.argnums,
            has_aux=self.has_aux, is_plain=self.is_plain, keeps_tuple=several,
        )  # fmt: skip
        if self.kind == "jacobian":
            return run.sparse_jacobian() if self.sparse else run.jacobian()
        _require_one_number(run)
        gradient = run.jacobian()
        if self.kind == "grad":
            return (gradient, aux) if self.has_aux else gradient
        return ((run.value(), aux) if self.has_aux else run.value()), gradient


def _require_one_number(run: Evaluation) -> None:
    if run.result.shape != ():
        raise TypeError(
            "grad and hessian need a function that returns one number, but this one returned "
            f"{run.result}; use ag.jacobian, add it up with ag.sum, or pass has_aux=True"
        )


def _parts_like(x: Any, layout: Layout, name: str) -> list[Any]:
    found, parts = argument_parts(_in_order_of(layout, x, name))
    if found.shapes() != layout.shapes():
        raise ValueError(f"the {name} must be like {layout}, but is {found}")
    return list(map(_numbers, parts))


def _in_order_of(layout: Layout, x: Any, name: str) -> Any:
    """Entries go by their keys, at every depth."""
    if not layout.container or not (found := structure.opened(x)):
        return x
    (container, items), keys = found, layout.container.keys
    if len(items) != len(layout.parts) or {*(container.keys or ())} != {*(keys or ())}:
        raise ValueError(f"the {name} must be like {layout}, but is {argument_parts(x)[0]}")
    if keys and container.keys:
        items = list(map(dict(zip(container.keys, items, strict=True)).get, keys))
    return layout.container.holding(list(map(_in_order_of, layout.parts, items, repeat(name))))


def _numbers(part: Any) -> Any:
    return structure.element(part) if structure.is_number(part) else border.arrays().as_floats(part)
