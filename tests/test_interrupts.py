"""Ctrl-C at any moment must not leave the engine thinking that a call is still under way."""

import subprocess
import sys
from contextlib import suppress
from contextvars import copy_context

import autograd_mini as ag
from autograd_mini.engine import evaluation, groups, tracing

MODEL = ag.nn.MLP(1, [1], seed=0)


def twice_compiled():
    fast = ag.compile(lambda x: x * x)
    return fast(1.0), fast(1.0)


def interrupted(action, moment):
    """Whether the action got so far. Python hears Ctrl-C at the start or the end of a call."""

    def count(frame, event, called):
        nonlocal moment
        is_a_block = frame.f_code.co_name in ("__enter__", "__exit__")
        if (event == "call" and is_a_block) or (event == "c_return" and called.__name__ == "set"):
            moment -= 1
            if moment < 0:
                raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        sys.setprofile(count)
        try:
            action()
        finally:
            sys.setprofile(None)
    return moment < 0


def state():
    variables = tracing.current, tracing.journal, groups.innermost
    return evaluation.is_differentiating(), [x.get() for x in variables]


def interrupt_everywhere():
    actions = {
        "fit": lambda: ag.fit(MODEL, [0], [1], epochs=1, validation=([1], [0])),
        "a module": lambda: MODEL([1.0]),
        "grad": lambda: ag.grad(lambda x: x * x)(1.0),
        "compile": twice_compiled,
    }
    for name, action in actions.items():
        action()
        before, moment = state(), 0
        while (context := copy_context()).run(interrupted, action, moment):
            assert context.run(state) == before, (name, moment)
            moment += 1
        assert moment > 1


def test_no_setting_of_a_call_outlives_it():
    """In a process of its own, since llvmlite's lock can stay with an interrupted thread."""
    script = "import tests.test_interrupts as own; own.interrupt_everywhere()"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
