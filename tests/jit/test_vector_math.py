import math

import numpy as np
import pytest
from mpmath import mp

from autograd_mini.engine.op import OPS
from autograd_mini.jit.llvm.vector_math import FUNCTIONS
from tests.jit.calls import native
from tests.jit.targets import TARGETS, compiling_for
from tests.oracle import EXACT


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_four_ulp_of_mpmath(name):
    random, (low, _) = np.random.default_rng(0), OPS[name].domain[0]
    wide = 10 ** random.uniform(-323, 308, 300) * random.choice([-1, 1], 300)
    xs = np.concatenate([wide, *(random.uniform(-size, size, 600) for size in (1, 3, 28, 750))])
    xs = xs[xs > low]
    with mp.workdps(60):
        exact = [EXACT[name](mp.mpf(x)) for x in xs]
        for target in TARGETS[1], TARGETS[-1]:
            with compiling_for(target):
                ours = native(OPS[name]).map(xs)
            for x, y, truth in zip(xs, ours, exact, strict=True):
                assert y == float(truth) or abs(y - truth) <= 4 * mp.mpf(math.ulp(float(truth))), x


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values_and_signed_zeros_match_libm(name):
    xs = [0.0, -0.0, math.inf, -math.inf, math.nan, -1e308, -2000.0]
    xs += {"log": [1.0, -1.0], "log1p": [-1.0]}.get(name, [1e308])
    assert list(map(repr, native(OPS[name]).map(xs).tolist())) == [
        repr(OPS[name].value(x)) for x in xs
    ]
