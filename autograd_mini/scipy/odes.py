"""`solve_ivp`. The derivatives of a solution obey equations too, which SciPy solves beside it."""

import warnings
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.integrate
import scipy.sparse

from autograd_mini.arrays.flows import Array, Floats
from autograd_mini.arrays.operands import as_floats, as_values
from autograd_mini.arrays.sweeps import new_argument
from autograd_mini.engine import Value
from autograd_mini.engine.calls import RefusedError, expecting_refusals
from autograd_mini.engine.evaluation import evaluate, keeping_graph
from autograd_mini.engine.structure import holds_value, values_in
from autograd_mini.jit.compiled import Compiled
from autograd_mini.scipy.choices import choices_of
from autograd_mini.scipy.jumps import Lookout
from autograd_mini.scipy.parameters import (
    MoreParametersError,
    Parameters,
    Slots,
    inwards,
    order_needed,
    plain,
    solver,
)
from autograd_mini.scipy.results import spoilt, with_derivatives, with_slopes

MAX_EQUATIONS = 1_000_000
MAX_DENSE = 5_000  # LSODA holds the square of this many numbers.
_MAX_ORDER_BY_TIME = 4  # That of the Runge-Kutta step in `_moved`.
_FEW = 100  # Up to this many equations, a dense Jacobian is the quicker.
_ABOUT_THE_JACOBIAN = ("jac", "jac_sparsity", "lband", "uband")
Field = Callable[[Any, Array, Array], Array]  # (t, the state, the parameters) -> the rates


@solver
def solve_ivp(
    fun: Callable[..., Any], t_span: Any, y0: Any, method: Any = "RK45", t_eval: Any = None,
    dense_output: bool = False, events: Any = None, vectorized: bool = False, args: Any = None,
    **options: Any,
) -> Any:  # fmt: skip
    """SciPy's `solve_ivp`. Its `y` has derivatives by y0, args, the times, and what fun closes
    over.

    They are held to `rtol` and `atol`, and are NaN if the solver fails. Events and dense output are
    refused where a derivative is needed.
    """
    if args is not None and not np.iterable(args):
        raise TypeError(f"args must be a tuple; write args=({args!r},)")
    arguments = () if args is None else tuple(args)
    y0 = as_floats(y0) if hasattr(y0, "iloc") else y0
    parameters, span = Parameters((y0, arguments)), plain(list(t_span))
    if callable(jac := options.get("jac")):
        options["jac"] = lambda *given: plain(jac(*given))
    elif jac is not None:
        options["jac"] = plain(jac)
    start, numbers = parameters.template
    tried: list[float] = []

    def plainly(t: float, *rest: Any) -> Any:
        tried.append(t)
        return parameters.plain_call(fun, t, *rest)

    solution = scipy.integrate.solve_ivp(
        plainly, span, start, method, plain(t_eval),
        dense_output, events, vectorized, None if args is None else numbers, **options,
    )  # fmt: skip
    if not (parameters or holds_value([t_span, t_eval])):
        return solution
    inputs = [parameters.vector() if parameters else [], list(t_span), t_eval]
    if dense_output or events is not None:
        raise RefusedError(
            "solve_ivp has no derivatives with dense_output or events; list the times in t_eval, "
            "or find an event's time with optimize.brentq over the end of t_span",
            values_in(inputs),
        )
    if not len(solution.t):
        raise RuntimeError(f"solve_ivp reached none of the times: {solution.message}")
    if not solution.success:
        every = np.concatenate([np.ravel(as_floats(x)) for x in inputs if x is not None])
        solution.y = spoilt("solve_ivp", solution.y, every)
        return solution
    if holds_value([t_span, t_eval]) and order_needed(inputs) > _MAX_ORDER_BY_TIME:
        raise ValueError(f"solve_ivp has at most {_MAX_ORDER_BY_TIME} derivatives by its times")

    rates = partial(_rates, fun, vectorized)
    moved = partial(_moved, lambda t, y: rates(t, as_values(y), arguments), span)
    first, last = t_span
    if isinstance(first, Value):  # The same solution, from a start at a time that is fixed.
        known = parameters.closed_over
        parameters = Parameters((moved(first, as_floats(y0), span[0] - first), arguments))
        parameters.closed_over = known
    if parameters:
        equations = _Sensitivities(fun, vectorized, np.unique(tried), parameters, method, options)
        solution.y = equations.attached(span, solution)
    times = list(solution.t) if t_eval is None else list(t_eval)
    if t_eval is None:
        times[0], times[-1] = first, last
    if holds_value(times):
        columns = zip(solution.t, solution.y.T, times, strict=True)
        states = [moved(t, y, to - t) if isinstance(to, Value) else y for t, y, to in columns]
        solution.t, solution.y = as_floats(times), np.stack(states, 1)
    return solution


def _rates(fun: Callable[..., Any], vectorized: bool, t: Any, y: Array, args: Any) -> Array:
    found = np.ravel(as_floats(fun(t, y[:, None] if vectorized else y, *args)))
    return found if len(found) == len(y) else np.broadcast_to(found, y.shape)


def _moved(
    rates: Callable[[Any, Array], Array], span: list[float], t: Any, y: Array, h: Value
) -> Array:
    """A step of length h, which is 0. It changes no number, but has y's derivatives by time."""
    t = t + inwards(plain(t), *span)
    a = rates(t, y)
    b = rates(t + h / 2, y + h / 2 * a)
    c = rates(t + h / 2, y + h / 2 * b)
    return y + h / 6 * (a + 2 * b + 2 * c + rates(t + h, y + h * c))


def _extended(field: Field, t: Any, state: Array, theta: Array) -> Array:
    """The rates of a state that is followed by its derivative by each parameter."""
    rows = state.reshape(1 + len(theta), -1)
    return with_slopes(lambda d: field(t, rows[0] + d @ rows[1:], theta + d), np.zeros(len(theta)))


def _all_rates(
    fun: Callable[..., Any], vectorized: bool, slots: Slots, order: int,
    rebound: Callable[[Array, Array], Array] | None, t: Any, state: Array, theta: Array,
    *args: Any,
) -> Array:  # fmt: skip
    def field(t: Any, y: Array, theta: Array) -> Array:
        found = _rates(fun, vectorized, t, y, slots.filled(args, theta))
        return rebound(found, theta) if rebound else found

    extended: Field = field
    for _ in range(order):
        extended = partial(_extended, extended)
    return extended(t, state, theta)


def _by_state(fun: Callable[..., Any], vectorized: bool, t: Any, y: Array, *args: Any) -> Array:
    return evaluate(lambda y: _rates(fun, vectorized, t, y, args), (y,), {}, 0)[0].jacobian()


class _Steps:
    """An event that never happens. SciPy asks about it at each step that it accepts.

    A step may hold a whole pulse, so the lookout also sees the times `tried` within each.
    """

    def __init__(self, lookout: Lookout, tried: Floats) -> None:
        self.lookout, self.tried = lookout, tried
        self.last: Floats | None = None

    def __call__(self, t: float, state: Floats) -> float:
        start, self.last = self.last, np.append(t, state)
        if start is not None:
            first, last = self.tried.searchsorted(sorted([start[0], t]))
            for share in sorted((self.tried[first:last] - start[0]) / (t - start[0])):
                self.lookout.visit(start + share * (self.last - start))
        self.lookout.visit(self.last)
        return 1.0


class _Sensitivities:
    def __init__(
        self, fun: Callable[..., Any], vectorized: bool, tried: Floats,
        parameters: Parameters, method: Any, options: dict[str, Any],
    ) -> None:  # fmt: skip
        self.fun, self.vectorized, self.parameters = fun, vectorized, parameters
        self.tried = tried
        """The times at which the value's solver called the function."""
        self.method, self.name = method, getattr(method, "__name__", method)
        self.options = {key: x for key, x in options.items() if key not in _ABOUT_THE_JACOBIAN}

    def attached(self, span: list[float], solution: Any) -> Array:
        """The solution's states, with their derivatives."""
        span = [span[0], solution.t[-1]] if solution.t[-1] != span[0] else span
        while True:
            theta = self.parameters.vector()
            order = order_needed(theta)
            try:
                found = self._solved(span, solution, plain(theta), order)
            except MoreParametersError:
                continue
            if found.success:
                return with_derivatives("solve_ivp", solution.y, theta, found.y, order, found.jump)
            message = f"solve_ivp could not find the derivatives, so they are NaN: {found.message}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
            return spoilt("solve_ivp", solution.y, theta)

    def _solved(self, span: list[float], solution: Any, theta: Array, order: int) -> Any:
        parameters, size = self.parameters, len(solution.y)
        copies, limit = (
            (1 + len(theta)) ** order,
            MAX_DENSE if self.name == "LSODA" else MAX_EQUATIONS,
        )
        if size * copies > limit:
            raise ValueError(
                f"the derivatives need {size * copies:,} equations, and {self.name} takes at most "
                f"{limit:,}; use fewer parameters, method='BDF', or steps of your own in ag.scan"
            )

        def start(theta: Array) -> Array:
            return as_floats(parameters.slots.filled(parameters.template, theta)[0])

        first: Callable[[Array], Array] = start
        # A large parameter has small derivatives, which the plain atol would not hold.
        atol, scales = (
            np.broadcast_to(self.options.get("atol", 1e-6), size),
            np.maximum(1, abs(theta)),
        )
        for _ in range(order):
            first, atol = partial(with_slopes, first), np.outer([1, *1 / scales], atol).ravel()
        options = self.options | {"atol": atol}
        if self.name in ("Radau", "BDF", "LSODA"):
            options["jac"] = partial(self._jacobian, self._made(_by_state), size, copies)
        rebound = parameters.rebound if parameters.closed_over else None
        y0, args = parameters.template
        rates = self._made(_all_rates, parameters.slots.after(y0), order, rebound)

        def field(t: float, state: Array) -> Array:
            return parameters.numbers_of(rates(float(t), state, theta, *args))

        state, times = first(theta), None if span[0] == span[1] else solution.t
        with keeping_graph(False):
            if not np.isfinite(field(span[0], state)).all():
                message = "the function has no finite slope at y0; start a little away from it"
                return SimpleNamespace(success=False, message=message)
            lookout = Lookout(
                parameters, partial(self._near, theta, size), lambda at: field(at[0], at[1:]),
                order, np.min(atol[:size]), with_kinks=order > 1, ends=(*span,),
            )  # fmt: skip
            if self._may_branch(span[0], state[:size], theta, order):
                options["events"] = _Steps(lookout, self.tried)
            found = scipy.integrate.solve_ivp(field, span, state, self.method, times, **options)
        found.jump = lookout.jump
        return found

    def _on_values(self, t: float | Value, y: Array, theta: Array) -> Array:
        arguments = self.parameters.slots.filled(self.parameters.template, theta)[1]
        return _rates(self.fun, self.vectorized, t, y, arguments)

    def _near(self, numbers: Floats, size: int, at: Floats, theta: Array) -> Array:
        """The rates at parameters near these numbers. The state moves by its first derivatives."""
        rows = at[1:].reshape(-1, size)
        y = rows[0] + (theta - numbers) @ rows[1 : 1 + len(numbers)]
        return self._on_values(at[0].item(), y, theta)

    def _may_branch(self, t: float, y: Floats, theta: Floats, order: int) -> bool:
        """A function that takes no branch here, even on the time, runs the same lines anywhere."""
        call = partial(self._on_values, Value(t), new_argument(y), new_argument(theta))
        try:
            with expecting_refusals():
                return bool(choices_of(call, with_kinks=order > 1))
        except Exception:  # It needs its time to be a float.
            return True

    def _jacobian(
        self, of: Callable[..., Array], size: int, copies: int, t: float, z: Array
    ) -> Any:
        """Each derivative decays as the state does. That is all that Newton's method needs."""
        block = plain(of(float(t), z[:size], *self.parameters.template[1]))
        block = np.where(np.isfinite(block), block, 0.0)
        if self.name == "LSODA" or size * copies <= _FEW:
            return np.kron(np.eye(copies), block)
        return scipy.sparse.kron(scipy.sparse.eye(copies), block, "csc")

    def _made(self, formula: Callable[..., Array], *settings: Any) -> Callable[..., Array]:
        """Compiled if the user's function is. It is kept on that function, and freed with it."""
        made = partial(formula, self.fun, self.vectorized, *settings)
        if not isinstance(self.fun, Compiled) or self.parameters.closed_over:
            return made
        kept: dict[object, Compiled] = vars(self.fun).setdefault("_derived", {})
        return kept.setdefault((formula, self.vectorized, settings), Compiled(made))
