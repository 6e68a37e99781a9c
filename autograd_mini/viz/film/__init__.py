"""`Film`: a page that plays a training run."""

from autograd_mini.viz.film.recorder import Film

__all__ = ["Film"]
