"""`Module`: anything that has parameters."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import isfunction
from math import isfinite
from typing import Any, Self

from autograd_mini.engine import Value, graph, structure, table
from autograd_mini.engine.evaluation import is_nested
from autograd_mini.engine.groups import Group, innermost
from autograd_mini.engine.state import assign, clear_gradients
from autograd_mini.nn import columns, holdings

_exploring: ContextVar[frozenset[int]] = ContextVar("modules being explored", default=frozenset())
_computed: ContextVar[list[Value] | None] = ContextVar("inner nodes met on the way", default=None)


class Module:
    """Subclass this and define `__call__`; parameters are found among the attributes."""

    input_names: tuple[str, ...] | None = None
    """The columns of the frame that it was fitted on, by which later frames are read."""
    output_names: tuple[str, ...] | None = None
    """Likewise the columns of its targets, if there were several."""
    training: bool = True
    """False after `eval()`. `Dropout` asks for it, and a module of your own may too."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isfunction(call := vars(cls).get("__call__")):
            cls.__call__ = _entry(call)  # type: ignore[method-assign]

    def __call__(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, x)")

    def parameters(self) -> list[Value]:
        """Each leaf Value held by the module, directly or in its containers and modules."""
        found: list[Value] = []
        outer = _computed.get()
        token = _computed.set(computed := [] if outer is None else outer)
        try:
            with self._explored() as parts:
                for _, held in parts:
                    if isinstance(held, Module):
                        found += held.parameters()
                    elif held.inputs:
                        computed.append(held)
                    elif holdings.is_trainable(held):
                        found.append(held)
        finally:
            _computed.reset(token)
        if computed and outer is None and not is_nested():
            self._refuse_lost_parameters(computed, set(found))
        return list(dict.fromkeys(found))

    def train(self, mode: bool = True) -> Self:
        """Put this module and all those in it in training mode. To fit weights, use `ag.fit`."""
        if not isinstance(mode, bool):
            raise TypeError("train() only sets the mode; to fit weights, use ag.fit(model, xs, ys)")
        for module in modules_in(self):
            if module.training is not mode:
                vars(module)["training"] = mode
        return self

    def eval(self) -> Self:
        """Put them in evaluation mode, in which `Dropout` changes nothing."""
        return Module.train(self, False)

    def zero_grad(self) -> None:
        clear_gradients(self.parameters())

    def state_dict(self) -> dict[str, Any]:
        """A copy of every parameter's number, by name, in floats and NumPy arrays."""
        state = {}
        for name, held in self._state().items():
            shape, values = structure.flatten(held)
            state[name] = structure.assemble(shape, [value.data for value in values])
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set the parameters from a `state_dict()`. If anything does not fit, none changes."""
        # A list of "parameters" stands for all those that the state does not name.
        own = self._state(only=state if "parameters" in state else None)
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

    def _state(self, only: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """All that the module holds, even if `parameters()` leaves some out or finds more."""
        state = {name: part for name, part in self._names().items() if not only or name in only}
        named = {value for part in state.values() for value in structure.flatten(part)[1]}
        unnamed = [parameter for parameter in self.parameters() if parameter not in named]
        return state | ({"parameters": unnamed} if unnamed else {})

    def _names(self) -> dict[str, Any]:
        names: dict[str, Any] = {}
        with self._explored() as parts:
            for path, held in parts:
                if isinstance(held, Module):
                    names |= {f"{path}.{name}": part for name, part in held._names().items()}
                elif holdings.is_trainable(held):
                    names[path] = held
        return names

    @contextmanager
    def _explored(self) -> Iterator[list[tuple[str, "Value | Module"]]]:
        """What it holds, but for the modules that hold it in turn."""
        parts = holdings.held(holdings.attributes(self), (Value, Module))
        token = _exploring.set(_exploring.get() | {id(self)})
        try:
            yield [pair for pair in parts if id(pair[1]) not in _exploring.get()]
        finally:
            _exploring.reset(token)

    def _refuse_lost_parameters(self, computed: list[Value], parameters: set[Value]) -> None:
        """`Value(0.5) * 0.01` looks like a parameter, but its leaf is out of everyone's reach.

        An output that the module merely remembers comes from leaves that it holds, or a network's.
        """
        for value in computed:
            leaves = set()
            for leaf in holdings.sources(value):
                if leaf in parameters or graph.operation(leaf) is not table.variable:
                    break
                leaves.add(leaf)
            else:
                if leaves and not any(holdings.paths_to(leaves, self, Module)):
                    for path, _ in holdings.paths_to({value}, self, Module):
                        raise holdings.computed_too_early(path)


def modules_in(model: Module, wanted: Callable[[Module], bool] = lambda _: True) -> list[Module]:
    """The model, and each module that it holds at any depth; but none inside one not `wanted`."""
    found: dict[int, Module] = {}
    pending = [model]
    for module in pending:
        if id(module) not in found and wanted(module):
            found[id(module)] = module
            pending += [held for _, held in holdings.held(holdings.attributes(module), (Module,))]
    return list(found.values())


def are_same(these: Sequence[Value], those: Sequence[Value]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _entry(call: Callable[..., Any]) -> Any:
    """A module's call is a group, and a row of a frame becomes the list that `fit` gave."""

    @wraps(call)
    def enter(self: Module, /, *args: Any, **kwargs: Any) -> Any:
        if names := self.input_names:
            args = *[_in_order(row, names) for row in args[:1]], *args[1:]
            kwargs = kwargs if args else {key: _in_order(x, names) for key, x in kwargs.items()}
        outer = innermost.get()
        try:
            innermost.set(Group(type(self).__name__, outer, self))
            return call(self, *args, **kwargs)
        finally:
            innermost.set(outer)

    return enter


def _in_order(row: Any, names: columns.Names) -> Any:
    is_named = type(row) is not list and columns.is_series(row)
    return columns.row_in_order(row, names, "the row", "input_names") if is_named else row
