"""`Sequential`, `Dropout`, `Embedding` and `LayerNorm`."""

import random
from collections.abc import Iterable, Iterator
from typing import Any

from autograd_mini.engine import Value, functions, loops, structure, table
from autograd_mini.engine.value import leaf, lift
from autograd_mini.nn import draws
from autograd_mini.nn.arguments import non_negative, whole
from autograd_mini.nn.module import Module
from autograd_mini.nn.network import Seed, check_size, generator


class Sequential(Module):
    """Modules in a row: each one's output is the next one's input."""

    def __init__(self, *modules: Module) -> None:
        for module in modules or [None]:
            if not isinstance(module, Module):
                raise TypeError(
                    f"Sequential takes modules, as in Sequential(Layer(2, 8), Layer(8, 1)), not "
                    f"{module!r:.60}. An activation belongs in its Layer. For a list, add a *"
                )
        self.modules = list(modules)

    def __call__(self, x: Any) -> Any:
        for module in self.modules:
            x = module(x)
        return x

    def __getitem__(self, position: int) -> Module:
        return self.modules[position]

    def __iter__(self) -> Iterator[Module]:
        return iter(self.modules)

    def __len__(self) -> int:
        return len(self.modules)

    def _names(self) -> dict[str, Any]:
        return {name.removeprefix("modules."): part for name, part in super()._names().items()}

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(repr, self.modules))})"


class Dropout(Module):
    """In training, each number becomes 0 with the chance `rate`. The others are scaled up by
    1 / (1 − rate), which keeps their mean. After `eval()`, it changes nothing."""

    def __init__(self, rate: float, seed: Seed = None) -> None:
        self.rate: float = non_negative("rate", rate, below=1)
        self.seed = (generator(seed) or random).randrange(int(draws.PRIME))
        self.clock = leaf(table.constant, 0.0)
        """It counts the calls. Under `fit` it counts the steps, and `place` tells calls apart."""
        self.place: tuple[Any, float] | None = None
        """Under `fit`: the row, and how many calls it has made."""

    def __call__(self, x: Any) -> Any:
        if not self.training or not self.rate:
            return x
        numbers: list[Any] = []
        layout = structure.split(x, numbers)
        mask = draws.mask(self.seed, self._next_counters(), len(numbers), self.rate)
        return layout.fill(number * factor for number, factor in zip(numbers, mask, strict=True))

    def _next_counters(self) -> list[Any]:
        if self.place is None:
            self.clock.data += 1
            return [self.clock.data]
        row, calls = self.place
        self.place = row, calls + 1
        return [calls, self.clock.data, row]

    def __repr__(self) -> str:
        return f"Dropout({self.rate})"


class Embedding(Module):
    """A vector of `width` weights for each of `count` tokens, which are numbered from 0.

    A token gives its vector. A row of tokens gives their vectors end to end.
    """

    def __init__(self, count: int, width: int, seed: Seed = None) -> None:
        count, width = whole("count", count), whole("width", width)
        check_size(count * width)
        draw = (generator(seed) or random).gauss
        self.weight = [
            [leaf(table.weight, draw(0, 1), f"e[{token},{i + 1}]") for i in range(width)]
            for token in range(count)
        ]

    def __call__(self, tokens: Any) -> list[Value]:
        return [table.identity(weight) for token in _row(tokens) for weight in self._vector(token)]

    def _vector(self, token: Any) -> Any:
        if not (structure.is_number(token) and (token >= 0) & (token < len(self.weight))):
            raise IndexError(
                f"this Embedding takes tokens from 0 to {len(self.weight) - 1} but was given "
                f"{token}; number the tokens from 0, and make its count larger than the last"
            )
        return loops.take(self.weight, token)

    def _names(self) -> dict[str, Any]:
        return {"weight": self.weight} if type(self) is Embedding else super()._names()

    def __repr__(self) -> str:
        return f"Embedding({len(self.weight)}, {len(self.weight[0])})"


class LayerNorm(Module):
    """It gives a row the mean 0 and the variance 1, and then a weight and a bias for each
    number."""

    def __init__(self, size: int) -> None:
        check_size(2 * (size := whole("size", size)))
        self.weight = [leaf(table.weight, 1.0, f"gain[{i + 1}]") for i in range(size)]
        self.bias = [leaf(table.bias, 0.0, f"shift[{i + 1}]") for i in range(size)]

    def __call__(self, x: Any) -> list[Value]:
        if len(row := list(map(lift, _row(x)))) != len(self.weight):
            raise ValueError(f"LayerNorm takes {len(self.weight)} inputs but was given {len(row)}")
        mean = functions.mean(row)
        centred = [number - mean for number in row]
        scale = (functions.mean([c * c for c in centred]) + 1e-5) ** -0.5
        return [c * scale * w + b for c, w, b in zip(centred, self.weight, self.bias, strict=True)]

    def _names(self) -> dict[str, Any]:
        is_plain = type(self) is LayerNorm
        return {"weight": self.weight, "bias": self.bias} if is_plain else super()._names()

    def __repr__(self) -> str:
        return f"LayerNorm({len(self.weight)})"


def _row(x: Any) -> list[Any]:
    return list(x) if isinstance(x, Iterable) and getattr(x, "ndim", 1) > 0 else [x]
