"""What each node carries besides its numbers and its inputs."""

import itertools
from typing import TYPE_CHECKING, Any

# A node's serial is its place in the order of computation, so it is larger than its inputs'.
next_serial = itertools.count(1).__next__

# Its flags are inherited from its inputs.
VARIES = 1  # It depends on a leaf that is not a constant, so a gradient may flow through it.
NUMPY = 2  # Without Values it would be one of NumPy's floats, whose conditions are NumPy's bools.
ARGUMENT = 4  # It depends on the argument of a transformation.
BARE = 8  # NumPy has put it in an array of objects, whose loops ask us nothing.

if TYPE_CHECKING:
    from autograd_mini.engine.groups import Group
    from autograd_mini.engine.value import Value


class Fields:
    """The types of a Value's fields, for the classes that it is made of."""

    __slots__ = ()
    if TYPE_CHECKING:
        _operation: Any
        _left: Any
        _right: Any
        _left_was: Any
        _right_was: Any
        _was: Any
        _number: Any
        _grad: Any
        _flags: int
        _serial: int
        _group: Group | None
        label: str | None

        @staticmethod
        def _operand(x: Any) -> Value | None: ...
