"""Networks made of Values, their losses and their optimisers."""

from autograd_mini.nn.layers import Dropout, Embedding, LayerNorm, Sequential
from autograd_mini.nn.module import Module
from autograd_mini.nn.network import MLP, Layer, Neuron
from autograd_mini.nn.optimizers import SGD, Adam, DivergenceError, Optimizer

__all__ = [
    "MLP", "SGD", "Adam", "DivergenceError", "Dropout", "Embedding", "Layer", "LayerNorm", "Module",
    "Neuron", "Optimizer", "Sequential",
]  # fmt: skip
