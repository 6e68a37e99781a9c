"""Pictures of graphs and networks, the step-through of a backward pass, the film, and plots."""

from autograd_mini.viz.film import Film
from autograd_mini.viz.neurons import network
from autograd_mini.viz.page import explain
from autograd_mini.viz.picture import draw
from autograd_mini.viz.plots import (
    plot_boundary,
    plot_descent,
    plot_function,
    plot_gradients,
    plot_loss,
)
from autograd_mini.viz.walkthrough import steps

__all__ = [
    "Film", "draw", "explain", "network", "plot_boundary", "plot_descent", "plot_function",
    "plot_gradients", "plot_loss", "steps",
]  # fmt: skip
