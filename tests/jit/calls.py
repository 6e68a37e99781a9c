"""Calls that are sure to have run natively."""

import subprocess
import sys
from functools import partial

import numpy as np

import autograd_mini as ag
from autograd_mini.engine.structure import split
from autograd_mini.engine.tracing import StandIn


def native(f):
    """As ag.compile, but each call is made again until machine code answers it."""
    compiled = ag.compile(f)

    def until_native(call, *args, **kwargs):
        before = compiled.stats.native
        for _ in range(3):
            result = call(*args, **kwargs)
            if compiled.stats.native > before:
                return result
        raise AssertionError(compiled.stats.reason)

    fast = partial(until_native, compiled)
    fast.compiled, fast.map = compiled, partial(until_native, compiled.map)
    return fast


def assert_same(ours, eager, rtol=1e-9):
    """In structure and in numbers."""
    found, expected = [], []
    assert split(ours, found) == split(eager, expected)
    assert not any(isinstance(x, StandIn) for x in found)
    found, expected = ag.plain((found, expected))
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), rtol, 1e-11)


def run(script):
    """What a script prints, in a process of its own."""
    command = [sys.executable, "-c", f"import autograd_mini as ag, os, time, threading\n{script}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
