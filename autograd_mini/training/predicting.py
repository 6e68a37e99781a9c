"""`predict`: a model's outputs for many rows."""

from typing import Any

import numpy as np

from autograd_mini.engine import calls, structure
from autograd_mini.engine.transforms import is_nested
from autograd_mini.nn import Module
from autograd_mini.training.data import Table, as_lists
from autograd_mini.training.objective import inputs_for, outputs_of
from autograd_mini.training.paths import compiles_predict


def predict(model: Module, xs: Any, *, compile: bool | None = None) -> Table:
    """An array of shape (rows,) for a model with one output, else (rows, outputs).

    It holds plain numbers, unless the call is itself being differentiated or compiled.
    """
    nested = is_nested()
    inputs = inputs_for(model, xs, "xs", keep_values=nested or calls.under_way())
    if compiles_predict(model, inputs, compile) and not nested and inputs.dtype != object:
        from autograd_mini.training import native

        outputs = native.predict(model, inputs)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
    rows: list[list[Any]] = []
    with np.errstate(all="ignore"):
        for x in inputs:
            row = outputs_of(model, as_lists(x))
            rows.append(row if nested or calls.lead_to(row) else [y.data for y in row])
    if len(widths := set(map(len, rows))) > 1:
        raise ValueError("the model must give the same number of outputs at every call")
    shape = (len(rows),) if widths == {1} else (len(rows), *widths)
    return structure.assemble(shape, [y for row in rows for y in row])  # type: ignore[no-any-return]
