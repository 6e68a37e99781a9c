"""The op table, `Value`, the backward pass, and derivatives of any order."""

from autograd_mini.engine import special  # It completes the table.
from autograd_mini.engine.value import Value

__all__ = ["Value", "special"]
