"""The activations that have names."""

from collections.abc import Callable
from typing import Any

from autograd_mini.engine import Value, functions

Activation = str | Callable[[Any], Any]

NAMED: dict[str, Callable[[Value], Value]] = {
    "linear": Value.__pos__,
    "relu": Value.relu,
    "leaky_relu": Value.leaky_relu,
    "sigmoid": Value.sigmoid,
    "tanh": Value.tanh,
    "softplus": Value.softplus,
    "gelu": Value.gelu,
    "step": Value.step,
}


def canonical(activation: Activation | None) -> Activation:
    """The name of one of the library's activations, however it was given; else the function."""
    if activation is None:
        return "linear"
    for name, method in NAMED.items():
        if activation in (name, method, getattr(functions, name, name)):
            return name
    if not callable(activation):
        raise ValueError(
            f"unknown activation {activation!r}; choose from {', '.join(NAMED)}, "
            "or pass a function of one Value"
        )
    return activation


def name_of(activation: Activation) -> str:
    return activation if isinstance(activation, str) else getattr(activation, "__name__", "custom")
