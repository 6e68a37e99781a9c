"""Scalar automatic differentiation: record with `Value`, differentiate, draw, check, compile."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autograd_mini import nn
from autograd_mini.engine import Value
from autograd_mini.engine.diagnosis import why_nan
from autograd_mini.engine.functions import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cbrt,
    ceil,
    clip,
    cos,
    cosh,
    detach,
    digamma,
    dot,
    erf,
    erfc,
    exp,
    expm1,
    floor,
    gelu,
    hypot,
    leaky_relu,
    lgamma,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logsumexp,
    maximum,
    mean,
    minimum,
    relu,
    sigmoid,
    sign,
    sin,
    sinh,
    softmax,
    softplus,
    sqrt,
    step,
    sum,
    tan,
    tanh,
    where,
)
from autograd_mini.engine.groups import group
from autograd_mini.engine.interpolation import interp
from autograd_mini.engine.loops import map, scan, take, while_loop
from autograd_mini.engine.plain import plain
from autograd_mini.engine.primitives import primitive
from autograd_mini.engine.roots import root
from autograd_mini.engine.tracing import NotCompiledWarning, TraceError
from autograd_mini.engine.transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from autograd_mini.nn import DivergenceError
from autograd_mini.nn.storage import load, save
from autograd_mini.training.history import History

if TYPE_CHECKING:
    from autograd_mini import check, viz
    from autograd_mini.arrays import array_primitive
    from autograd_mini.jit.compiled import compile
    from autograd_mini.training.fitting import fit
    from autograd_mini.training.objective import loss
    from autograd_mini.training.predicting import predict

__version__ = "0.3.0"
__all__ = [
    "DivergenceError",
    "History",
    "NotCompiledWarning",
    "TraceError",
    "Value",
    "acos",
    "acosh",
    "array_primitive",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "ceil",
    "check",
    "clip",
    "compile",
    "cos",
    "cosh",
    "detach",
    "digamma",
    "dot",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "fit",
    "floor",
    "gelu",
    "grad",
    "group",
    "hessian",
    "hvp",
    "hypot",
    "interp",
    "jacobian",
    "jvp",
    "leaky_relu",
    "lgamma",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logsumexp",
    "loss",
    "map",
    "maximum",
    "mean",
    "minimum",
    "nn",
    "plain",
    "predict",
    "primitive",
    "relu",
    "root",
    "save",
    "scan",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "sqrt",
    "step",
    "sum",
    "take",
    "tan",
    "tanh",
    "value_and_grad",
    "viz",
    "vjp",
    "where",
    "while_loop",
    "why_nan",
]  # fmt: skip

# These need third-party packages, so they load at first use.
_HOMES = {
    "array_primitive": "arrays",
    "compile": "jit.compiled",
    "fit": "training.fitting",
    "loss": "training.objective",
    "predict": "training.predicting",
}

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> Any:
        if name in ("check", "viz"):
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
