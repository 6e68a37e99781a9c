"""`Module`: anything that has parameters."""

import operator
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from math import isfinite
from typing import Any

from autograd_mini.engine import Value, structure, table

_write_data = vars(Value)["_number"].__set__
_exploring: ContextVar[frozenset[int]] = ContextVar("modules being explored", default=frozenset())


class Module:
    """Subclass this and define `__call__`; parameters are found among the attributes."""

    input_names: tuple[str, ...] | None = None
    """The columns of the frame that it was fitted on, by which later frames are read."""

    def __call__(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, x)")

    def parameters(self) -> list[Value]:
        """Each leaf Value held by the module, directly or in its lists, dicts and modules."""
        found: list[Value] = []
        with self._explored() as holdings:
            for _, held in holdings:
                found += held.parameters() if isinstance(held, Module) else [held]
        return list(dict.fromkeys(found))

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = 0.0

    def state_dict(self) -> dict[str, Any]:
        """A copy of every parameter's number, by name, in floats and NumPy arrays."""
        state = {}
        for name, held in self._state().items():
            shape, values = structure.flatten(held)
            state[name] = structure.assemble(shape, [value.data for value in values])
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set the parameters from a `state_dict()`. If anything does not fit, none changes."""
        own = self._state()
        if set(state) != set(own):
            missing, extra = sorted(set(own) - set(state)), sorted(set(state) - set(own))
            raise ValueError(
                f"the state is that of another kind of model: it lacks {missing} and has "
                f"{extra} besides; build the model as it was built when the state was taken"
            )
        numbers: dict[Value, float] = {}
        for name, held in own.items():
            shape, values = structure.flatten(held)
            try:
                given_shape, given = structure.flatten(state[name])
            except (TypeError, ValueError) as error:
                raise ValueError(f"{name!r} in the state: {error}") from error
            if given_shape != shape:
                raise ValueError(f"{name!r} has shape {given_shape} but the model needs {shape}")
            if not all(isinstance(x, float) and isfinite(x) for x in given):
                raise ValueError(f"{name!r} in the state must hold finite numbers only")
            if any(numbers.setdefault(v, x) != x for v, x in zip(values, given, strict=True)):
                raise ValueError(f"{name!r} in the state differs from weights that are tied to it")
        assign(numbers.keys(), numbers.values())

    def _state(self) -> dict[str, Any]:
        """All that the module holds, even if `parameters()` leaves some out or finds more."""
        state = self._names()
        named = {value for part in state.values() for value in structure.flatten(part)[1]}
        unnamed = [parameter for parameter in self.parameters() if parameter not in named]
        return state | ({"parameters": unnamed} if unnamed else {})

    def _names(self) -> dict[str, Any]:
        names: dict[str, Any] = {}
        with self._explored() as holdings:
            for path, held in holdings:
                if isinstance(held, Module):
                    names |= {f"{path}.{name}": part for name, part in held._names().items()}
                else:
                    names[path] = held
        return names

    @contextmanager
    def _explored(self) -> Iterator[list[tuple[str, "Value | Module"]]]:
        """What it holds, but for the modules that hold it in turn."""
        state: Any = object.__getstate__(self)  # A pair, if there are slots.
        attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}
        token = _exploring.set(_exploring.get() | {id(self)})
        try:
            yield [pair for pair in _holdings(attributes) if id(pair[1]) not in _exploring.get()]
        finally:
            _exploring.reset(token)


def are_same(these: Sequence[Value], those: Sequence[Value]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def assign(parameters: Iterable[Value], numbers: Iterable[float], *also: Iterable[None]) -> None:
    """Write all the numbers, and run `also`, as one act that Ctrl-C cannot cut in two.

    Python handles signals between bytecodes, and this loop runs none.
    """
    deque(chain(map(_write_data, parameters, numbers), *also), maxlen=0)


def _holdings(attributes: Mapping[Any, Any]) -> Iterator[tuple[str, Value | Module]]:
    for name, held in attributes.items():
        if isinstance(held, Module):
            yield str(name), held
        elif isinstance(held, Value):
            if not held.inputs and held._operation is not table.constant:
                yield str(name), held
        elif isinstance(held, dict | list | tuple) or getattr(held, "dtype", None) == "O":
            items = held if isinstance(held, dict) else dict(enumerate(held))
            yield from ((f"{name}.{path}", inner) for path, inner in _holdings(items))
