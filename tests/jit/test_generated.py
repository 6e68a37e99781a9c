"""Generated programs, compiled, against Python: sweeps over shared vectors, and odd arguments."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.jit.run import threads
from tests.jit.calls import assert_same, native

WIDTH = 8
RANDOM = np.random.default_rng(0)
WEIGHTS, POINTS = RANDOM.normal(size=(16, WIDTH)), RANDOM.normal(size=(4, WIDTH))

# `a` and `b` are vectors, and `W` a matrix of Values. Dots of one vector become a product.
VECTORS = ["x", "h", "h[::-1]", "[*h[:4], *u[4:]]", "u", "[h[0]] * 8"]
STATEMENTS = [
    "ys += [ag.dot(row, {a}) for row in W[{rows}]]",
    "ys += [sum(w * v for w, v in zip(row, {a})) for row in W[{rows}]]",
    "ys.append(ag.dot({a}, {b}))",
    "u = [ag.tanh(p * q) for p, q in zip({a}, {b})]",
    "ag.sum([ag.tanh(y) for y in ys]).backward()",
    "ag.sum([ag.tanh(y) for y in ys]).backward(); ys = [g]",
    "seen.append(W[1][2].grad + g.grad)",
    "g.data -= 0.1 * g.grad; g.grad = 0",
]
statements = st.builds(
    lambda text, a, b, rows: text.format(a=a, b=b, rows=rows),
    st.sampled_from(STATEMENTS),
    st.sampled_from(VECTORS),
    st.sampled_from(VECTORS),
    st.sampled_from([":8", "8:", "4:12"]),
)


def swept_twice(vector):
    first, second = (STATEMENTS[0].format(a=vector, rows=rows) for rows in (":8", "8:"))
    return [first, STATEMENTS[5], second]


@settings(max_examples=2 * settings().max_examples)
@given(st.lists(statements, min_size=3, max_size=8))
@example(swept_twice("x"))  # One product would straddle the first sweep.
@example(swept_twice("W[0][::-1]"))  # Both products need the same copy of their vector.
def test_several_sweeps_over_shared_vectors_leave_pythons_gradients(lines):
    lines = [
        "h = u = [ag.sin(g * v) for v in x]" if any("h" in s or "u" in s for s in lines) else "",
        "ys, seen = [g], []",
        *lines,
        "ag.sum([ag.tanh(y) for y in ys]).backward()",
        "return seen",
    ]
    found = []
    for wrap in ag.compile, lambda f: f:
        scope = {"ag": ag, "g": Value(0.7), "W": [list(map(Value, row)) for row in WEIGHTS]}
        exec("def f(x):\n" + "".join(f"    {line}\n" for line in lines), scope)
        f = wrap(scope["f"])
        results = [f(point.tolist()) for point in POINTS]
        found.append((results, scope["g"].data, [[w.grad for w in row] for row in scope["W"]]))
        assert wrap is not ag.compile or f.stats.native == 2, f.stats.reason
    assert_same(*found)


BODIES = [
    "h[0] * h[0]",
    "h[0] * h[1]",
    "ag.dot(h, h)",
    "h[2] - h[2] * h[2]",
    "ag.hypot(h[1], h[1])",
]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("width", [8, 200])
def test_an_operand_that_is_used_twice_gets_both_shares_in_every_tile(body, width):
    """A wide body is interpreted, and overwrites its adjoints where it can."""
    of_hidden = eval(f"lambda h: {body}", {"ag": ag})

    def loss(w, xs):
        def of_row(x):
            h = [ag.dot(row, x) for row in w]
            return ag.sum([of_hidden(h[i : i + 4]) for i in range(0, width, 4)])

        return ag.sum(ag.map(of_row, xs))

    w, xs = RANDOM.normal(size=(width, WIDTH)), RANDOM.normal(size=(300, WIDTH))
    slopes = native(ag.grad(loss))(w, xs)
    assert_same(slopes[:4], ag.grad(lambda w: ag.sum([of_hidden(w @ x) for x in xs]))(w[:4]))


def test_rows_that_overlap_are_swept_back_by_one_thread(monkeypatch):
    """In x[1:] beside x[:-1], two threads would add to one adjoint where their chunks meet."""

    def chain(a, xs, shift):
        ys = ag.map(lambda x: a * x, xs)
        return ag.sum(
            ag.map(lambda p, q: ag.sin(p) * ag.cos(q), ys[:100_000], ys[shift:][:100_000])
        )

    used, start, xs = [], threads.run, np.linspace(0, 1, 200_000)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(threads, "run", lambda f, ws: used.append(len(ws)) or start(f, ws))
    threaded = []
    for shift in 100_000, 1:
        fast = native(ag.grad(lambda a, xs, shift=shift: chain(a, xs, shift)))
        fast(2.0, xs)
        used.clear()
        p, q = xs[:100_000], xs[shift:][:100_000]
        expected = p * np.cos(2 * p) * np.cos(2 * q) - q * np.sin(2 * p) * np.sin(2 * q)
        assert fast(2.0, xs) == pytest.approx(expected.sum())
        threaded.append(used.count(2))
    assert threaded[1] == threaded[0] - 1


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "a[::-1]", "a[0]", "b[1]", "shared", "2", "0.5", "a.sum()"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["({} + {})", "({} * {})", "({} - {})", "({} / (abs({}) + 1))", "np.maximum({}, {})",
             "({} if a is b else {})", "({} if a is shared else {})", "attempt({}, {})",
             "({} if a.dtype == np.uint8 else {})", "np.where({} > 100, 1, {})"]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)  # fmt: skip
ATTEMPT = """
def attempt(p, q):
    try:
        return p * (1 / float(np.sum(q) > 3))
    except ZeroDivisionError:
        return q
"""
DTYPES = st.sampled_from([np.float64, np.int64, np.float32, np.uint8, np.int32])
ARGUMENTS = st.lists(
    st.tuples(*[st.sampled_from(["x", "y", "shared"])] * 2), min_size=2, max_size=4
)


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
@settings(max_examples=2 * settings().max_examples)
@given(EXPRESSIONS, DTYPES, DTYPES, ARGUMENTS)
def test_aliased_and_narrow_arguments_and_caught_errors(expression, first, second, calls):
    scope = {"np": np, "shared": np.array([3.0, 1.0])}
    exec(f"{ATTEMPT}\nf = lambda a, b: {expression}", scope)
    fast = ag.compile(scope["f"])
    for scale, names in enumerate(calls * 2):
        arrays = {"x": np.array([1 + scale * 30, 2], first), "y": np.array([0, scale], second)}
        args = [(arrays | scope)[name] for name in names]
        for _ in range(2):
            with np.errstate(over="ignore"):
                try:
                    expected = scope["f"](*args)
                except OverflowError:
                    continue
                found = fast(*args)
            np.testing.assert_allclose(found, expected, rtol=1e-14)
