"""Roots. SciPy finds them, and the implicit function theorem gives their derivatives."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize

from autograd_mini.arrays.operands import as_floats, as_values
from autograd_mini.engine import roots
from autograd_mini.engine.calls import RefusedError
from autograd_mini.engine.structure import values_in
from autograd_mini.engine.transforms import jacobian
from autograd_mini.scipy.parameters import Parameters, order_needed, plain, solver
from autograd_mini.scipy.results import spoilt

__all__ = ["brentq", "root"]

_NEAR = 1e-3  # A Newton step longer than this share of x shows that x is no root.


@solver
def root(
    fun: Callable[..., Any], x0: Any, args: Any = (), method: str = "hybr", jac: Any = None,
    tol: float | None = None, callback: Any = None, options: Any = None,
) -> Any:  # fmt: skip
    """SciPy's `root`. Its `x` has derivatives by args, and by what fun closes over.

    They are NaN if the search fails, or if the Jacobian is singular at the root.
    """
    args = args if isinstance(args, tuple) else (args,)
    parameters = Parameters(args)
    found = scipy.optimize.root(
        partial(parameters.plain_call, fun), plain(x0), parameters.template, method,
        (lambda *given: plain(jac(*given))) if callable(jac) else jac, tol, callback, options,
    )  # fmt: skip
    if not parameters:
        return found
    shape, x, theta = np.shape(found.x), np.ravel(found.x), parameters.vector()

    def residuals(x: Any) -> Any:
        result = fun(as_values(x).reshape(shape), *args)
        return np.ravel(as_floats(result[0] if jac and not callable(jac) else result))

    if len(missed := plain(residuals(x))) != len(x):
        raise RefusedError(
            "root has derivatives only with as many equations as unknowns; for a least-squares "
            "fit, find the root of its gradient",
            values_in(theta),
        )
    inverse = _inverse(plain(jacobian(residuals)(x))) if found.success else np.nan * np.eye(len(x))
    if not np.all(abs(inverse @ missed) <= _NEAR * (1 + abs(x))):
        found.x = spoilt("root", found.x, theta)
        return found
    # Steps of the chord method, as in ag.root. Each leaves x as it is, and gives it another order.
    for _ in range(order_needed(theta)):
        x = x - inverse @ ((left := residuals(x)) - plain(left))
    found.x = x.reshape(shape)
    return found


def _inverse(matrix: Any) -> Any:
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return np.nan * matrix


@solver
def brentq(
    f: Callable[..., Any], a: Any, b: Any, args: Any = (), xtol: float = 2e-12,
    rtol: float = 4 * float(np.finfo(float).eps), maxiter: int = 100, full_output: bool = False,
    disp: bool = True,
) -> Any:  # fmt: skip
    """SciPy's `brentq`. The root has derivatives by args, and by what f closes over.

    They are NaN if the search fails, or ends where f jumps across 0.
    """
    args = args if isinstance(args, tuple) else (args,)
    parameters, a, b = Parameters(args), plain(a), plain(b)

    def height(x: float) -> Any:
        return parameters.plain_call(f, x, *parameters.template)

    x, report = scipy.optimize.brentq(height, a, b, (), xtol, rtol, maxiter, True, disp)
    if parameters:
        if report.converged and _is_root(height, x, 2 * (xtol + rtol * abs(x)), *sorted([a, b])):
            x = roots.with_derivatives(lambda x: f(x, *args), x)
        else:
            x = spoilt("brentq", x, parameters.vector())
        report.root = x
    return (x, report) if full_output else x


def _is_root(f: Callable[[float], float], x: float, reach: float, low: float, high: float) -> bool:
    """Around a root f changes more over a longer way. Around a jump or a pole it does not."""
    near, far = (abs(f(min(x + way, high)) - f(max(x - way, low))) for way in (reach, 100 * reach))
    return high - low < 100 * reach or far >= 2 * near or f(x) == 0
