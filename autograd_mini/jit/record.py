"""`Recording`: the state of one trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.op import Op
from autograd_mini.engine.sweeps import derivatives
from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit.numbers import Number


class Recording:
    function: object = None
    is_on = True
    uses_methods = has_made_text = False

    def drop(self, *_: Any, **__: Any) -> Any:
        raise TraceError(
            "cannot compile a Python branch on a traced value, or a use of .grad or backward(). "
            "Choose with ag.where(x > 0, a, b), ag.maximum, ag.minimum or ag.clip, differentiate "
            "with ag.grad, or call the function without compiling it."
        )

    guard = write_data = read_grad = write_grad = backward = update = take = drop

    def stand_in(self, node: Value, plain: Any) -> Any:
        graph.set_number(node, float(plain))
        graph.mark(node, varies=False, is_numpy=isinstance(plain, np.generic))
        return Number(self, node, plain)

    def plain(self, value: Any, others: Sequence[Any] = ()) -> Any:
        if not isinstance(value, Value) or any(isinstance(x, Value) for x in others):
            return value
        return self.read_data(value)

    def compare(self, op: Op, a: Value, b: Value) -> Any:
        kind = np.bool_ if graph.is_numpy(a) or graph.is_numpy(b) else bool
        holds = op.value(graph.number(a), graph.number(b))
        return self.stand_in(graph.made(op, (a, b), holds), kind(holds))

    def read_data(self, value: Value) -> Any:
        return self.stand_in(graph.made(table.detach, [value], 0.0), graph.number(value))

    def derivatives(
        self, outputs: Sequence[Value], inputs: Sequence[Value], *, plain: bool, forward: bool
    ) -> list[dict[int, Any]]:
        return derivatives(outputs, inputs, symbolic=True, forward=forward)

    def loop(self, plain_loop: Any, *arguments: Any) -> Any:
        return plain_loop(*arguments)
