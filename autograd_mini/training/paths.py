"""The choice between the eager path and the compiled one."""

from importlib.util import find_spec

from autograd_mini.nn import SGD, Adam, Module
from autograd_mini.nn.losses import LOSSES
from autograd_mini.nn.network import is_regular, layers_of
from autograd_mini.training.data import Table
from autograd_mini.training.job import Job

# Compiling takes about as long as this many multiply-adds of the eager engine.
_WORTH_COMPILING = 200_000


def compiles_fit(job: Job, epochs: int, compile: bool | None) -> bool:
    has_known_optimizer = type(job.optimizer) in (SGD, Adam) and "step" not in vars(job.optimizer)
    if _is_forced(compile):
        if compile and not has_known_optimizer:
            raise TypeError("compile=True needs SGD or Adam themselves; pass compile=False")
        return bool(compile) and job.data.xs.ndim == 2
    is_known = has_known_optimizer and job.objective.loss in LOSSES.values()
    return is_known and _pays(job.objective.model, epochs * len(job.data))


def compiles_predict(model: Module, xs: Table, compile: bool | None) -> bool:
    return (bool(compile) if _is_forced(compile) else _pays(model, len(xs) // 2)) and xs.ndim == 2


def _is_forced(compile: object) -> bool:
    if compile not in (None, True, False):
        raise ValueError(f"compile must be None, True or False but is {compile!r}")
    return compile is not None


def _pays(model: Module, rows: int) -> bool:
    """Never for a user's own Python, whose state or randomness a trace would freeze."""
    layers = layers_of(model) or []
    neurons = [neuron for layer in layers for neuron in layer]
    return (
        rows * sum(len(neuron.w) + 25 for neuron in neurons) > _WORTH_COMPILING
        and all(isinstance(neuron.activation, str) for neuron in neurons)
        and is_regular(layers, model.parameters())
        and find_spec("llvmlite") is not None  # It is not installed where it has no wheel.
    )
