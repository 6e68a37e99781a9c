"""Matplotlib plots. Each draws on `ax`, or on new axes, and returns the axes."""

from autograd_mini.viz.plots.boundary import plot_boundary
from autograd_mini.viz.plots.functions import plot_descent, plot_function
from autograd_mini.viz.plots.gradients import plot_gradients
from autograd_mini.viz.plots.loss import plot_loss

__all__ = ["plot_boundary", "plot_descent", "plot_function", "plot_gradients", "plot_loss"]
