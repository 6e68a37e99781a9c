"""Gradient descent finds the nearest valley, not the deepest; and a hard limit has no slope."""

from matplotlib import pyplot

import autograd_mini as ag
from autograd_mini import viz


def valleys(x):
    return x**4 - 3 * x**2 + x


def basins(x, y):
    return valleys(x) + 2 * (y - x / 2) ** 2


figure, axes = pyplot.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
viz.plot_descent(valleys, -2, 2, lr=0.01, steps=60, ax=axes[0, 0]).set_title(
    "Two starts, two minima"
)
viz.plot_descent(basins, (-0.3, 1.5), (0.9, -1.5), lr=0.04, ax=axes[0, 1]).set_title(
    "In two variables"
)
viz.plot_function(ag.sigmoid, -6, 6, ax=axes[1, 0]).set_title("The sigmoid has a slope")
viz.plot_function(ag.step, -6, 6, ax=axes[1, 1]).set_title("The hard limit has none")
figure.savefig("descent.png")
print("Wrote descent.png")
