"""The optimisers. Each update rule is plain arithmetic, so it runs on floats and compiles too."""

from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Any

from autograd_mini.engine import Value, table
from autograd_mini.nn.arguments import non_negative, positive
from autograd_mini.nn.module import assign


class DivergenceError(FloatingPointError):
    """Training produced a NaN or an infinity. The weights are the last finite ones."""


class Optimizer:
    """Moves parameters against their gradients.

    `steps` counts the steps taken, and `memory` holds what the rule remembers: one list, with a
    number for each parameter, for each thing remembered.
    """

    def __init__(self, parameters: Iterable[Value], lr: float, remembers: int) -> None:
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
        self.memory: list[Sequence[float]] = [
            [0.0] * len(self.parameters) for _ in range(remembers)
        ]
        self.settings()

    def settings(self) -> tuple[float, ...]:
        """The hyperparameters, checked each time, since a schedule may change them."""
        raise NotImplementedError

    @staticmethod
    def rates(step: Any, *settings: Any) -> Sequence[Any]:
        """What all parameters share at a step, counted from 1."""
        return settings

    @staticmethod
    def update(rates: Sequence[Any], w: Any, gradient: Any, *memory: Any) -> Sequence[Any]:
        """One parameter's new (w, *memory)."""
        raise NotImplementedError

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = 0.0

    def step(self) -> None:
        """Update every parameter, or none if one would not be finite."""
        rates, update = self.rates(self.steps + 1.0, *self.settings()), self.update
        rows = [
            update(rates, p._number, float(p.grad), *remembered)
            for p, *remembered in zip(self.parameters, *self.memory, strict=True)
        ]
        weights, *memory = columns = list(zip(*rows, strict=True))
        if not all(all(map(isfinite, column)) for column in columns):
            at = next(p for p, row in zip(self.parameters, rows) if not all(map(isfinite, row)))  # noqa: B905
            raise DivergenceError(
                f"the {type(self).__name__} step overflows for {at!r}, so no weight was changed; "
                "lower lr, or ask ag.why_nan(loss) where a NaN began"
            )
        self.commit(weights, list(memory), self.steps + 1)

    def commit(self, weights: Iterable[float], memory: list[Sequence[float]], steps: int) -> None:
        state = map(setattr, (self, self), ("memory", "steps"), (memory, steps))
        assign(self.parameters, weights, state)


class SGD(Optimizer):
    """w ← w − lr·∂E/∂w. With momentum μ: v ← μ·v + ∂E/∂w, then w ← w − lr·v."""

    def __init__(
        self, parameters: Iterable[Value], lr: float = 0.01, momentum: float = 0.0
    ) -> None:
        self.momentum = momentum
        super().__init__(parameters, lr, remembers=1)

    def settings(self) -> tuple[float, ...]:
        return _learning_rate(self.lr), non_negative("momentum", self.momentum, below=1)

    @staticmethod
    def update(rates: Sequence[Any], w: Any, gradient: Any, *memory: Any) -> Sequence[Any]:
        lr, momentum = rates
        velocity = momentum * memory[0] + gradient
        return w - lr * velocity, velocity


class Adam(Optimizer):
    """Steps of about `lr`, from running means of the gradient and of its square."""

    def __init__(
        self,
        parameters: Iterable[Value],
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        self.betas, self.eps = betas, eps
        super().__init__(parameters, lr, remembers=2)

    def settings(self) -> tuple[float, ...]:
        if not isinstance(self.betas, Sequence) or len(self.betas) != 2:
            raise ValueError(f"betas must be a pair, such as (0.9, 0.999), but is {self.betas!r}")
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


def _learning_rate(lr: object) -> float:
    return positive("the learning rate lr", lr)
