"""This CPU, and others whose code it can run."""

import platform
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

from autograd_mini.jit.llvm import machine

TARGETS = [replace(machine.host(), lanes=lanes) for lanes in (2, 4, 8)]
if platform.machine() in ("x86_64", "AMD64"):
    TARGETS.append(machine.Target("x86-64", "", 2))  # No AVX and no fused multiply-add.


@contextmanager
def compiling_for(target):
    with mock.patch.object(machine, "host", return_value=target):
        yield
