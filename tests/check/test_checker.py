import math
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.errors import FailedHealthCheck, Unsatisfiable
from scipy import special

import autograd_mini as ag
from autograd_mini import check, primitive
from tests import faults

each_rule = pytest.mark.parametrize("op", faults.RULES, ids=lambda op: op.name)
CASES = {
    "square at 1e12": (lambda x: x * x, 1e12, "ok"),
    "log at 1e-9": (ag.log, 1e-9, "ok"),
    "fast sine": (lambda x: ag.sin(1000 * x), 0.3, "ok"),
    "reciprocal": (lambda x: 1 / x, 1e-5, "ok"),
    "sine far out": (ag.sin, 1e12, "ok"),
    "beside a kink": (ag.relu, 1e-12, "ok"),
    "a minimum": (ag.cos, 0, "ok"),
    "flat by design": (lambda x: 5 + ag.relu(x) + ag.step(x), -1, "ok"),
    "paths that cancel": (lambda x: ag.sin(x) ** 2 + ag.cos(x) ** 2, 0.7, "ok"),
    "absorption": (lambda x: (x + 1e9) - 1e9, 0.3, "ok"),
    "hidden rounding": (
        primitive("l", lambda x: math.log(1 + x), lambda x, out: 1 / (1 + x)),
        1e-9,
        "ok",
    ),
    "a root of j0": (
        primitive("j0", special.j0, lambda x, out: -special.j1(x)),
        2.404825557695773,
        "ok",
    ),
    "relu at 0": (ag.relu, 0, "kink"),
    "a jump": (ag.step, 0, "kink"),
    "a Python branch": (lambda x: x if x > 1 else 2 * x - 1, 1, "kink"),
    "kinks that cancel": (lambda x: ag.relu(x) - ag.relu(-x), 0, "kink"),
    "log at -1": (ag.log, -1, "undefined"),
    "sqrt at 0": (ag.sqrt, 0, "undefined"),
    "zero times infinity": (lambda x: ag.sqrt(x * x) ** 2 + x, 0, "undefined"),
    "saturated": (ag.tanh, 20, "inconclusive"),
    "swamped": (lambda x: 1e20 + ag.sin(x), 1, "inconclusive"),
    "a feature below rounding": (lambda x: 1e6 + ag.clip(x, -1e-13, 1e-13), 0, "inconclusive"),
    "jumps a few floats apart": (
        lambda x: x % 2.2693290024550275e-09,
        -441509993.14347184,
        "inconclusive",
    ),
    "a subnormal slope": (lambda x: x**-33.15757860023681, 1485480034.4319494, "ok"),
    "a rule of 0": (primitive("own", math.log, lambda x, out: 0), 1e6, "wrong"),
    "a flipped sign": (primitive("own", math.exp, lambda x, out: -out), -15, "wrong"),
    "0.01% off": (primitive("own", math.sin, lambda x, out: 1.0001 * math.cos(x)), 1, "wrong"),
    "1e-8 off": (primitive("own", math.sin, lambda x, out: (1 + 1e-8) * math.cos(x)), 1, "wrong"),
    "a rule of NaN": (primitive("own", math.sin, lambda x, out: math.nan), 1, "wrong"),
}


@pytest.mark.parametrize(("f", "x", "verdict"), CASES.values(), ids=CASES)
def test_verdict(f, x, verdict):
    report = check.check_grad(f, [x])
    assert (report.verdict, report.op, bool(report)) == (
        verdict,
        "own" if verdict == "wrong" else None,
        verdict == "ok",
    )


@pytest.mark.parametrize(
    "f", [lambda x: x * math.exp(x.data), lambda x: math.sin(x.data), lambda x: x * x.detach()]
)
def test_a_bypass_is_called_one(f):
    report = check.check_grad(f, 1)
    assert report.verdict == "wrong"
    assert "bypassed the graph" in str(report)


def test_a_special_case_with_the_wrong_slope_is_explained():
    report = check.check_grad(lambda x: 1 if x == 0 else ag.expm1(x) / x, 0)
    assert (report.verdict, report.rows[0].reference) == ("wrong", pytest.approx(0.5))
    assert "takes a branch at this point" in str(report)


@each_rule
def test_every_planted_fault_is_caught_and_blamed(op):
    points = faults.ordinary_points(op, random.Random(0), 8)

    def f(*xs):  # Among innocent ops.
        return ag.sum([faults.as_function(op)(*xs), 1]) if op.name != "sum" else 2 * ag.sum(xs)

    for fault in faults.FAULTS:
        if faults.changes_anything(op, fault, points):
            with faults.planted(op, fault):
                assert any(check.check_grad(f, point).op == op.name for point in points), fault


@each_rule
def test_a_right_rule_is_never_called_wrong(op):
    generator = random.Random(0)
    verdicts = {
        check.check_grad(faults.as_function(op), faults.wide_point(op, generator)).verdict
        for _ in range(25)
    }
    assert "ok" in verdicts
    assert not verdicts & {"wrong", "kink"}


@given(check.strategies.expressions(), check.strategies.numbers(), check.strategies.numbers())
def test_random_graphs_are_never_wrong_to_second_order(f, x, y):
    assert check.check_grad(f, [x, y], order=2).verdict != "wrong"


def test_second_order_finds_a_rule_that_hides_its_dependence():
    cube = primitive("cube", lambda x: x**3, lambda x, out: 3 * x * ag.detach(x))
    assert [check.check_grad(cube, [1.5], order).op for order in (1, 2)] == [None, "cube"]


def test_the_report_is_a_table_in_the_users_names():
    lines = str(check.check_grad(lambda rate, ws: rate * np.sum(ws * ws), [2, [3, 4]])).splitlines()
    assert [line.split()[:2] for line in lines[2:]] == [
        ["∂/∂rate", "25"],
        ["∂/∂ws[0]", "12"],
        ["∂/∂ws[1]", "16"],
    ]


def test_a_point_of_the_wrong_form_is_explained():
    with pytest.raises(TypeError, match=r"pass \[array\]"):
        check.check_grad(lambda x: x[0], [1, 2])


@given(
    check.strategies.networks(nout=2, max_width=2), st.sampled_from(["mse", "bce", "cross_entropy"])
)
def test_a_model_is_checked_and_left_as_it_was(model, loss):
    before = [(p.data, p.grad) for p in model.parameters()]
    report = check.check_model(model, [[0.3, -1], [1.2, 0.5]], [[0, 1], [1, 0]], loss)
    assert len(report.rows) == len(before)
    assert report.verdict != "wrong"
    assert [(p.data, p.grad) for p in model.parameters()] == before


def test_a_models_faulty_activation_is_named():
    swish = primitive("swish", lambda x: x * ag.sigmoid(x), lambda x, out: ag.sigmoid(x))
    assert check.check_model(ag.nn.MLP(1, [2, 1], swish, seed=0), [1, 2], [0, 1]).op == "swish"
    assert check.check_model(ag.nn.MLP(1, [2, 1], "gelu", seed=0), [1, 2], [0, 1]).verdict == "ok"


def test_assert_grad_passes_over_kinks():
    check.assert_grad(lambda x, y: abs(x) * ag.log(y), (-5, 5), st.integers(1, 10), order=2)


def test_assert_grad_finds_a_point_and_gives_a_line_that_reproduces():
    own = primitive("own", lambda x: abs(x) ** 3, lambda x, out: 3 * x * x)
    with pytest.raises(AssertionError, match=r"(?s)wrong at \[-.*'own'") as failure:
        check.assert_grad(own, (-5, 5))
    line = str(failure.value).partition("To reproduce: ")[2]
    assert eval(line, {"check": check, "own": own}).verdict == "wrong"


def test_assert_grad_finds_a_fault_in_a_tenth_of_the_range():
    own = primitive("own", lambda x: x * x, lambda x, out: 2 * x + (31 < x < 41))
    with pytest.raises(AssertionError, match="'own'"):
        check.assert_grad(own, (0, 100))


@pytest.mark.parametrize(
    ("f", "bounds"), [(ag.log, (-5, -1)), (ag.tanh, (30, 40)), (ag.relu, (0, 0))]
)
def test_assert_grad_cannot_pass_by_checking_nothing(f, bounds):
    with pytest.raises(AssertionError, match="too few points"):
        check.assert_grad(f, bounds)


@settings(max_examples=10)
@given(check.strategies.networks(max_width=2))
@example(ag.nn.MLP(2, [2, 1], "tanh", seed=0))
def test_assert_grad_works_inside_given(model):
    check.assert_grad(lambda x, y: model([x, y]), (-2, 2), (-2, 2))


@pytest.mark.parametrize("explicit", [False, True])
def test_assert_grad_inside_given_finds_a_fault(explicit):
    @given(st.integers(1, 5))
    def test(n):
        own = primitive("own", lambda x: n * x, lambda x, out: n if n < 3 or x < 1 else 0)
        check.assert_grad(own, (0, 5))

    with pytest.raises(AssertionError, match="'own'") as failure:
        (example(77)(test) if explicit else test)()
    assert f"n={77 if explicit else 3}," in "".join(failure.value.__notes__)


def test_assert_grad_inside_given_cannot_pass_by_checking_nothing():
    @given(st.integers(1, 5))
    def test(n):
        check.assert_grad(lambda x: n * ag.log(x), (-5, -1))

    with pytest.raises((FailedHealthCheck, Unsatisfiable)):
        test()


def test_a_report_prints_on_a_console_that_lacks_its_symbols():
    script = "import autograd_mini as ag; print(ag.check.check_grad(ag.exp, 1, order=2))"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    out = subprocess.check_output(
        [sys.executable, "-c", script], env=environment, encoding="cp1252"
    )
    assert "d²/dxdx  2.718" in out


def test_a_primitive_in_single_precision_is_not_blamed():
    own = primitive("own", lambda x: float(np.sin(np.float32(x))), lambda x, out: math.cos(x))
    assert {check.check_grad(own, x).verdict for x in (0.3, 1, 2.5)} <= {"ok", "inconclusive"}


def test_assert_grad_obeys_a_profile_outside_pytest(tmp_path):
    script = """
from hypothesis import settings, strategies
from autograd_mini import check
settings.register_profile("few", max_examples=7)
settings.load_profile("few")
drawn = []
check.assert_grad(lambda x: x * x, strategies.floats(1, 2).map(lambda x: drawn.append(x) or x))
print(len(drawn))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "7\n"


@pytest.mark.parametrize(
    ("value", "rule", "size"),
    [
        (lambda x: math.log(math.cosh(x)), math.tanh, 5),
        (lambda x: 1 - math.cos(x), math.sin, 1),
        (lambda x: x * x + (1 - math.cos(x)), lambda x: 2 * x + math.sin(x), 1),
        (lambda x: math.log(1 + math.exp(x)), special.expit, 50),
    ],
)
def test_a_right_rule_is_not_blamed_for_a_value_that_rounds_flat(value, rule, size):
    own = primitive("own", value, lambda x, out: rule(x))
    assert all(check.check_grad(own, x).verdict != "wrong" for x in (3e-24, 1e-9, -size))
    check.assert_grad(own, (-size, size))


def test_a_wave_that_is_finer_than_the_floats_is_inconclusive():
    generator = random.Random(0)
    verdicts = {
        check.check_grad(ag.sin, 10 ** generator.uniform(14, 20)).verdict for _ in range(200)
    }
    assert verdicts <= {"ok", "inconclusive"}


def test_assert_grad_takes_a_list_of_ranges_for_an_array():
    check.assert_grad(lambda x: np.sum(np.sin(x) * x[::-1]), [(1, 2), (3, 4)])


def test_a_derivative_inside_the_function_is_checked_through():
    assert check.check_grad(lambda a: ag.grad(lambda x: ag.sin(a * x))(1.0), 0.3).verdict == "ok"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations were evaluated at once")
def test_an_annotation_may_name_what_was_never_imported():
    scope = {}
    exec("def f(x: Tensor) -> Tensor: return x * x", scope)
    assert check.check_grad(scope["f"], [2.0]).rows[0].name == "∂/∂x"
