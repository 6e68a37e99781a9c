"""Differential equations and integrals."""

from autograd_mini.scipy.odes import solve_ivp
from autograd_mini.scipy.quadrature import quad

__all__ = ["quad", "solve_ivp"]
