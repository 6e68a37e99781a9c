"""`predict`: a model's outputs for many rows."""

from functools import partial
from typing import Any

import numpy as np

from autograd_mini.engine import calls, loops, structure
from autograd_mini.engine.evaluation import is_differentiating, keeping_graph
from autograd_mini.engine.fields import next_serial
from autograd_mini.nn import Module, modes
from autograd_mini.training.data import Table, as_lists
from autograd_mini.training.objective import inputs_for, outputs_of, work_of
from autograd_mini.training.paths import wanted


def predict(model: Module, xs: Any, *, compile: bool | None = None) -> Table:
    """An array of shape (rows,) for a model with one output, else (rows, outputs).

    The model runs in evaluation mode, so dropout is off. The array holds plain numbers, unless the
    call is itself being differentiated.
    """
    nested = is_differentiating()
    inputs = inputs_for(model, xs, "xs", keep_values=True)
    if inputs.dtype == object and not (nested or calls.needing(structure.values_in(inputs))):
        inputs = inputs_for(model, xs, "xs")
    rows: list[list[Any]] = []
    with np.errstate(all="ignore"), modes.evaluating(modes.sensitive(model)):
        for x in inputs:
            since = next_serial()
            row = outputs_of(model, as_lists(x))
            rows.append(row if nested or calls.needing(row) else [y.data for y in row])
            is_plain = (
                len(rows) == 1 < len(inputs) and rows[0] is not row and inputs.dtype != object
            )
            if (
                len(rows) == 1
                and wanted(compile, work_of(row, since), len(inputs) // 2)
                and is_plain
            ):
                return _natively(model, rows[0], inputs[1:])
    if len(widths := set(map(len, rows))) > 1:
        raise _uneven()
    shape = (len(rows),) if widths == {1} else (len(rows), *widths)
    return structure.assemble(shape, [y for row in rows for y in row])  # type: ignore[no-any-return]


def _natively(model: Module, first: list[float], others: Table) -> Table:
    from autograd_mini.jit.compiled import compile

    rest = compile(partial(loops.map, partial(_outputs, model, len(first))))(others)
    outputs = np.vstack([first, rest])
    return outputs[:, 0] if len(first) == 1 else outputs


def _outputs(model: Module, width: int, row: Any) -> list[Any]:
    with keeping_graph():
        outputs = outputs_of(model, as_lists(row))
    if len(outputs) != width:
        raise _uneven()
    return [y.data for y in outputs]


def _uneven() -> ValueError:
    return ValueError("the model must give the same number of outputs at every call")
