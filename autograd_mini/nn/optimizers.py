"""The optimisers. Each update rule is plain arithmetic, so it runs on floats and compiles too."""

from collections.abc import Iterable, Sequence
from inspect import CO_VARARGS
from types import FunctionType
from typing import Any

from autograd_mini.engine import Value, state, table, tracing
from autograd_mini.engine.coercion import real
from autograd_mini.engine.state import Memory
from autograd_mini.engine.tracing import StandIn
from autograd_mini.engine.value import leaf
from autograd_mini.nn.arguments import non_negative, positive


class DivergenceError(FloatingPointError):
    """Training made a NaN or an infinity, or its loss exploded. The weights are still finite."""

    history: Any = None
    """From `fit`, the History of the epochs that finished."""


_HIDDEN = {"_memory"}  # The fields that are saved under their public names.


class _Setting:
    """A number, or a few, kept in leaves. So a schedule may change it under compiled code."""

    def __init__(self, count: int | None = None, kind: type = float) -> None:
        self.count, self.kind = count, kind

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.field = name, f"_{name}"
        _HIDDEN.add(self.field)

    def __get__(self, optimizer: Any, owner: type | None = None) -> Any:
        if optimizer is None:
            return self
        if (held := vars(optimizer).get(self.field)) is None:
            raise AttributeError(_unprepared(optimizer))
        if self.count:
            return tuple(x.data for x in held)
        number = held.data
        return number.as_type(self.kind) if isinstance(number, StandIn) else self.kind(number)

    def __set__(self, optimizer: Any, given: Any) -> None:
        numbers = given if self.count else [given]
        if not isinstance(numbers, Sequence) or len(numbers) != (self.count or 1):
            raise ValueError(f"{self.name} must be a pair, such as (0.9, 0.999), but is {given!r}")
        if not all(isinstance(x, StandIn) or real(x) is not None for x in numbers):
            raise ValueError(f"{self.name} must be a number but is {given!r}")
        leaves = [leaf(table.constant, 0.0) for _ in numbers]
        held = vars(optimizer).setdefault(self.field, leaves if self.count else leaves[0])
        for value, number in zip(held if self.count else [held], numbers, strict=True):
            value.data = number


def _unprepared(optimizer: object) -> str:
    return f"{type(optimizer).__name__}.__init__ must call super().__init__(parameters, lr)"


class Optimizer:
    """Moves parameters against their gradients. For a rule of your own, subclass it, and define
    `update`, and `settings` if the rule needs more than `lr`.

    `steps` counts the steps taken, and `memory` holds what the rule remembers: one list, with a
    number for each parameter, for each thing remembered.
    """

    lr, steps = _Setting(), _Setting(kind=int)
    _steps: Value

    def __init__(self, parameters: Iterable[Value], lr: float = 0.01, remembers: int = 0) -> None:
        if not isinstance(parameters, Iterable):
            raise TypeError(
                f"an optimiser takes parameters, as in {type(self).__name__}(model.parameters()), "
                f"not a {type(parameters).__name__}"
            )
        given = list(parameters)
        if not given or not all(isinstance(p, Value) and not p.inputs for p in given):
            raise ValueError("parameters must be one or more leaf Values: model.parameters()")
        self.parameters = list(dict.fromkeys(given))
        self.lr = lr
        self.steps = 0
        self.memory = [[0.0] * len(self.parameters)] * remembers
        _learning_rate(self.lr)

    @property
    def memory(self) -> list[Memory]:
        if trace := tracing.current.get():
            trace.abandon(
                "it uses an optimiser's memory; do that outside, or keep such state in Values"
            )
        return self._memory

    @memory.setter
    def memory(self, lists: Iterable[Iterable[float]]) -> None:
        self._memory = list(map(Memory.of, lists))

    def _checked_settings(self) -> Sequence[float]:
        """`settings()`, or an error that names a subclass's slip."""
        name = type(self).__name__
        if "_memory" not in vars(self):
            raise TypeError(_unprepared(self))
        if not isinstance(settings := self.settings(), tuple | list):
            raise TypeError(f"{name}.settings must return a tuple, as in `return (self.lr,)`")
        update = self.update
        if isinstance(update, FunctionType) and not update.__code__.co_flags & CO_VARARGS:
            most = update.__code__.co_argcount - 3
            if not most - len(update.__defaults__ or ()) <= len(self._memory) <= most:
                raise TypeError(
                    f"{name}.update takes {most} remembered number(s), so its __init__ must call "
                    f"super().__init__(parameters, lr, remembers={most})"
                )
        return settings

    def settings(self) -> tuple[float, ...]:
        """The hyperparameters, checked each time, since a schedule may change them."""
        return (_learning_rate(self.lr),)

    @staticmethod
    def rates(step: Any, *settings: Any) -> Sequence[Any]:
        """What all parameters share at a step, counted from 1."""
        return settings

    @staticmethod
    def update(rates: Sequence[Any], w: Any, gradient: Any, *memory: Any) -> Sequence[Any]:
        """One parameter's new (w, *memory). Unless you define `rates`, those are the settings."""
        raise NotImplementedError("a subclass of Optimizer must define update, or else step")

    def zero_grad(self) -> None:
        state.clear_gradients(self.parameters)

    def step(self) -> None:
        """Update every parameter, or none if one would not be finite."""
        settings = self._checked_settings()
        rates = self.rates(self._steps.data + 1.0, *settings)
        failed = state.update(self.update, rates, self.parameters, self._memory, self._steps)
        if failed is not None:
            raise DivergenceError(
                f"the {type(self).__name__} step overflows for {self.parameters[failed]!r}, so no "
                "weight was changed; lower lr, or ask ag.why_nan(loss) where a NaN began"
            )

    def _setting_leaves(self) -> list[Value]:
        held = [x for name, x in vars(self).items() if name in _HIDDEN - {"_memory", "_steps"}]
        return [value for x in held for value in (x if isinstance(x, list) else [x])]

    def commit(self, weights: Iterable[float], memory: list[Sequence[float]], steps: int) -> None:
        refills = state.refilled(self.memory, memory)
        state.assign([*self.parameters, self._steps], [*weights, float(steps)], refills)

    def __getstate__(self) -> dict[str, Any]:
        names = [name.removeprefix("_") if name in _HIDDEN else name for name in vars(self)]
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        for name, held in saved.items():
            setattr(self, name, held)


class SGD(Optimizer):
    """w ← w − lr·∂E/∂w. With momentum μ: v ← μ·v + ∂E/∂w, then w ← w − lr·v."""

    momentum = _Setting()

    def __init__(
        self, parameters: Iterable[Value], lr: float = 0.01, momentum: float = 0.0
    ) -> None:
        self.momentum = momentum
        super().__init__(parameters, lr, remembers=1)
        SGD.settings(self)

    def settings(self) -> tuple[float, ...]:
        return _learning_rate(self.lr), non_negative("momentum", self.momentum, below=1)

    @staticmethod
    def update(rates: Sequence[Any], w: Any, gradient: Any, *memory: Any) -> Sequence[Any]:
        lr, momentum = rates
        velocity = momentum * memory[0] + gradient
        return w - lr * velocity, velocity


class Adam(Optimizer):
    """Moves each weight by about `lr`, using running means of its gradient and of the square."""

    betas, eps = _Setting(2), _Setting()

    def __init__(
        self,
        parameters: Iterable[Value],
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        self.betas, self.eps = betas, eps
        super().__init__(parameters, lr, remembers=2)
        Adam.settings(self)

    def settings(self) -> tuple[float, ...]:
        betas = [non_negative("each of betas", beta, below=1) for beta in self.betas]
        return _learning_rate(self.lr), *betas, positive("eps", self.eps)

    @staticmethod
    def rates(step: Any, *settings: Any) -> Sequence[Any]:
        lr, beta1, beta2, eps = settings
        # Both means start at 0; these factors undo that bias.
        return lr / (1.0 - beta1**step), 1.0 / (1.0 - beta2**step), beta1, beta2, eps

    @staticmethod
    def update(rates: Sequence[Any], w: Any, gradient: Any, *memory: Any) -> Sequence[Any]:
        size, correction, beta1, beta2, eps = rates
        mean = beta1 * memory[0] + (1.0 - beta1) * gradient
        square = beta2 * memory[1] + (1.0 - beta2) * gradient * gradient
        return w - size * mean / (table.sqrt(square * correction) + eps), mean, square


def _learning_rate(lr: object) -> Any:
    return non_negative("the learning rate lr", lr)
