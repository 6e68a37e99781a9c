"""Networks made of Values, their losses and their optimisers."""

from autograd_mini.nn.module import Module
from autograd_mini.nn.network import MLP, Layer, Neuron
from autograd_mini.nn.optimizers import SGD, Adam, DivergenceError

__all__ = ["MLP", "SGD", "Adam", "DivergenceError", "Layer", "Module", "Neuron"]
