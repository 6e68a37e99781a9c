"""SciPy's solvers and densities under SciPy's names, with derivatives. See docs/scipy.md."""

from autograd_mini.scipy import integrate, linalg, optimize, special, stats

__all__ = ["integrate", "linalg", "optimize", "special", "stats"]
