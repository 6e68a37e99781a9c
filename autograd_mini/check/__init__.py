"""Gradient checks with nothing to tune, at one point or at many."""

from autograd_mini.check import strategies
from autograd_mini.check.checker import check_grad, check_model
from autograd_mini.check.properties import assert_grad
from autograd_mini.check.report import Report

__all__ = ["Report", "assert_grad", "check_grad", "check_model", "strategies"]
