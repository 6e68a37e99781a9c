"""What `require` asks of an engine: operations, a stage of the course, or a network."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from autograd_mini.check.engines.forms import OPERATORS, OTHER_NAMES, all_forms

STAGES = ("node", "values", "chain rule", "reuse", "order")
"""Each holds those before it. The last is the whole examination."""
NODE, VALUES, CHAIN_RULE, REUSE, ORDER = range(len(STAGES))
NETWORKS = ("neuron", "xor")
Require = str | Iterable[str] | Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Requirements:
    ops: tuple[str, ...]
    stage: int
    networks: Mapping[str, Callable[..., Any]]
    names_a_stage: bool = False

    @classmethod
    def of(cls, require: Require) -> "Requirements":
        if isinstance(require, Mapping):
            if not {*require} <= {*NETWORKS} or not all(map(callable, require.values())):
                raise ValueError('as a dict, require is {"neuron": function} or {"xor": function}')
            return cls(("add", "mul"), ORDER, require)
        ops = {form.op: form.op for form in all_forms()}
        spellings = {form.method: form.op for form in all_forms()} | OTHER_NAMES
        spellings |= ops | {symbol: op for op, symbol in OPERATORS.items()} | {"truediv": "div"}
        names = require.split(",") if isinstance(require, str) else require
        words = [word for name in names if (word := str(name).strip())]
        if unknown := [word for word in words if word not in spellings and word not in STAGES]:
            raise ValueError(
                f"cannot require {unknown[0]!r}; the operations are {', '.join(ops)}, and the "
                f"stages are {', '.join(STAGES)}"
            )
        stage = max((STAGES.index(word) for word in words if word in STAGES), default=ORDER)
        asked = [spellings[word] for word in words if word in spellings]
        stage = max(stage, VALUES) if asked else stage
        required = tuple(dict.fromkeys(["add", "mul", *asked])) * (stage > NODE)
        return cls(required, stage, {}, any(word in STAGES for word in words))
