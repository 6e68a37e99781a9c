"""Gradient checks with nothing to tune: at one point, at many, or of a whole engine."""

from autograd_mini.check import strategies
from autograd_mini.check.checker import check_grad, check_model
from autograd_mini.check.engines.exam import check_engine
from autograd_mini.check.engines.report import EngineReport
from autograd_mini.check.properties import assert_grad
from autograd_mini.check.report import Report

__all__ = [
    "EngineReport", "Report", "assert_grad", "check_engine", "check_grad", "check_model",
    "strategies",
]  # fmt: skip
