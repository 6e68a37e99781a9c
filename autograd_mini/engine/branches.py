"""A decision that is taken on a Value's number leaves no node. A solver asks to be told of each."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

Outcome = TypeVar("Outcome")

listener: ContextVar[Callable[[object, object], None] | None] = ContextVar("branches", default=None)


def decided(outcome: Outcome, operands: object) -> Outcome:
    """Return the outcome, such as a comparison's, which came from the Values in `operands`."""
    if tell := listener.get():
        tell(outcome, operands)
    return outcome
