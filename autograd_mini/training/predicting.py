"""`predict`: a model's outputs for many rows, as plain numbers."""

from typing import Any

import numpy as np

from autograd_mini.nn import Module
from autograd_mini.training.data import Table
from autograd_mini.training.objective import inputs_for, outputs_of
from autograd_mini.training.paths import compiles_predict


def predict(model: Module, xs: Any, *, compile: bool | None = None) -> Table:
    """An array of shape (rows,) for a model with one output, else (rows, outputs)."""
    inputs = inputs_for(model, xs, "xs")
    if compiles_predict(model, len(inputs), compile):
        from autograd_mini.training import native

        outputs = native.predict(model, inputs)
    else:
        with np.errstate(all="ignore"):
            outputs = np.array([[y.data for y in outputs_of(model, [*x])] for x in inputs])
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
