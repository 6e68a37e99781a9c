"""ag.map, ag.scan and ag.while_loop, compiled, against the plain loops that define them."""

import math
import os
import signal
import sys
import threading
import time
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_mini as ag
from autograd_mini.jit.emit import library, matmul
from autograd_mini.jit.run import threads
from autograd_mini.jit.run.parallel import Chunks
from autograd_mini.jit.run.program import Workspace
from tests.jit.calls import assert_same, native, run
from tests.jit.targets import TARGETS, compiling_for

P = np.array([0.37, -0.81])
TABLE = np.sin(np.arange(200.0))
TERMS = [
    "{a} * p[0] + {b}", "ag.sin({a} * p[1]) * {b}",
    "ag.log({a}) * p[0] if {a} > 0.05 else {b} * p[1]",
    "ag.where({a} > {b}, ag.sqrt({a} - {b} + 0.1), p[1])", "max({a}, {b} * p[0], 0.21)",
    "ag.take(p, ({a} > 0.1) * 1) * {b}", "0.5",
    "ag.take(TABLE, ag.floor(ag.tanh({a}) * 99.3)) * {b}",
    "ag.interp({a}, [-1, 0.03, 1], [1, {b}, 0])",
    "ag.grad(lambda q: ag.sin(q * {b}))({a})",
]  # fmt: skip
LOOPS = [
    "ag.sum(ag.map(lambda x{n}: {body}, xs)) * 0.1",
    "ag.dot(ag.map(lambda x{n}: {body}, xs * {a}), xs) * 0.1",
    "ag.scan(lambda s{n}, x{n}: (ag.tanh({body}), None), {a}, xs)[0]",
    "ag.sum(ag.scan(lambda s{n}, x{n}: (ag.tanh({body}), s{n} * x{n}), 0, xs)[1]) * 0.1",
    "ag.while_loop(lambda t: t[1] < 2 + ag.tanh({a}), lambda t: (lambda s{n}, x{n}: "
    "(ag.tanh({body}), x{n} + 0.7))(*t), (p[0], 0.13))[0]",
]


@st.composite
def loops(draw, terms, names=("p[0]", "p[1]"), depth=0):
    loop = draw(st.sampled_from(LOOPS))
    own = [name for name in (f"s{depth}", f"x{depth}") if name[0] + "{n}" in loop]
    a, b = draw(st.sampled_from(own)), draw(st.sampled_from([*own, *names]))
    if depth == 0 and draw(st.booleans()):
        b = f"({draw(loops(TERMS, (*names, *own), 1))})"
    body = draw(st.sampled_from(terms)).format(a=a, b=b)
    return loop.format(n=depth, body=f"({body})", a=draw(st.sampled_from(names)))


@pytest.mark.parametrize("transform", [lambda f: f, ag.value_and_grad, ag.hessian])
@pytest.mark.parametrize("term", TERMS)
@settings(max_examples=settings().max_examples // 8)
@given(data=st.data(), count=st.sampled_from([9, 35, 2, 1, 0]), target=st.sampled_from(TARGETS))
def test_generated_loops_equal_the_plain_ones(term, transform, data, count, target):
    source = data.draw(loops([term]))
    f = transform(eval(f"lambda p, xs: {source}", {"ag": ag, "TABLE": TABLE}))
    xs = np.random.default_rng(count).normal(size=count)
    with compiling_for(target):
        fast = native(f)
        assert_same(fast(P, xs), f(P, xs))
        assert_same(fast.compiled(P[::-1], -xs), f(P[::-1], -xs))
    is_a_loop = any(kind in str(fast.compiled.tape) for kind in ("map", "scan", "while"))
    assert is_a_loop or count < 2


def bodies(tape):
    for body in [kind.body for kind in tape.kinds if hasattr(kind, "body")]:
        yield from (body, *bodies(body.tape))


def test_the_plain_loops_have_jaxs_signatures():
    state, ys = ag.scan(lambda s, x: (s + x["a"], (s, [x["b"], 0])), 0, {"a": [1, 2], "b": [3, 4]})
    assert (state, ys[0].tolist(), ys[1].tolist()) == (3, [0, 1], [[3, 0], [4, 0]])
    assert ag.scan(lambda s, _: (s * 2, None), 1, length=5) == (32, None)
    assert ag.while_loop(lambda s: s < 100, lambda s: s * 3, 1) == 243
    assert ag.map(lambda a, b: a * b[1], [1, 2], np.eye(2)).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda x: ag.map(max, [x, x], [1, 2, 3]), ValueError, r"count of rows .*\[2, 3\]"),
        (lambda x: ag.map(max, [x, x], x), TypeError, "close over"),
        (lambda x: ag.scan(lambda s, _: ((s, s), None), x, length=3), TypeError, "from number to"),
        (lambda x: ag.scan(lambda s, _: s, x, length=3), TypeError, "a pair"),
        (lambda x: ag.scan(max, x, [1, 2], 3), ValueError, "2 rows"),
        (lambda x: ag.while_loop(lambda s: True, lambda s: [s], x), TypeError, "structure"),
        (lambda x: ag.map(lambda r: r if r < 40 else (r, x), range(50)), TypeError, "row 40"),
        (lambda x: ag.map(lambda r: ag.take([x] * 77, r), range(99)), IndexError, "out of range"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
def test_misuse_is_named(wrap, f, error, words):
    with pytest.raises(error, match=words):
        wrap(f)(1.0)


def test_a_million_rows_cost_no_object_each():
    xs = np.random.default_rng(0).normal(size=1_000_000)
    fast = native(
        ag.value_and_grad(lambda a, xs: ag.mean(ag.map(lambda x: (a * x) ** 2 if x > 0 else a, xs)))
    )
    before = ag.engine.value.next_serial()
    value, slope = fast(2.0, xs)
    assert ag.engine.value.next_serial() - before < 2000
    assert value == pytest.approx(np.where(xs > 0, 4 * xs**2, 2).mean(), rel=1e-13)
    assert slope == pytest.approx(np.where(xs > 0, 4 * xs**2, 1).mean(), rel=1e-13)


def test_arithmetic_on_a_large_array_is_a_map():
    xs = np.linspace(1, 2, 50_000)
    fast = native(ag.grad(lambda a, xs: np.sum((a * xs[1:] - xs[:-1]) ** 2)))
    assert fast(3.0, xs) == pytest.approx(2 * (3 * xs[1:] - xs[:-1]) @ xs[1:], rel=1e-13)
    assert len(fast.compiled.tape) < 20


def test_a_path_that_appears_later_is_recorded_then():
    fast, xs = (
        native(lambda xs: ag.map(lambda x: x if x < 2 else -1.0 if x < 9 else 7.0, xs)),
        np.zeros(999),
    )
    assert not fast(xs).any()
    xs[[501, 998]] = 3, 10
    assert fast(xs)[[500, 501, 998]].tolist() == [0, -1, 7]


def decay(p, count=700):
    def step(state, x):
        return {"v": state["v"] * p[0] + np.array([p[1], x])}, state["v"]

    return ag.scan(step, {"v": np.ones(2)}, np.linspace(0, 1, count))[1]


@pytest.mark.parametrize(
    "f",
    [
        decay,
        ag.jacobian(lambda p: decay(p)[::-1, 1] - np.arange(700)),
        ag.jacobian(lambda p: decay(p)[[3, 650], 0]),
        ag.grad(lambda p: np.sum(np.exp(decay(p)[1:]) * decay(p)[:-1])),
        ag.hessian(lambda p: ag.take(decay(p), (p[0] > 0) * 9)[0] ** 2),
        ag.hessian(
            lambda p: ag.where(decay(p, 9)[8, 0] > 0, p[0] ** 3, p[1]) * decay(p, 9)[8, 1].data
        ),
        ag.jacobian(ag.hessian(lambda p: ag.sum(decay(p, 20)))),
        ag.grad(
            lambda p: ag.sum(
                ag.map(lambda x: ag.grad(lambda q: ag.sum(decay([q, x], 40)))(p[0]), p)
            )
        ),
        lambda p: ag.jacobian(lambda x: decay([x[5], x[69]], 9)[-1])(np.resize(p, 70)),
    ],
)
def test_stacked_results_and_higher_orders_by_any_route(f):
    fast = native(f)
    assert_same(fast(P), f(P))
    assert "scan" in str(fast.compiled.tape)


@pytest.mark.parametrize(
    "f",
    [
        lambda a, xs: ag.sum(ag.map(lambda x: abs(a - x) ** 2, xs)),
        lambda a, xs: ag.sum(ag.map(lambda x: ag.hypot(a - x, 0.0), xs) ** 2),
        lambda a, xs: ag.sum(
            ag.map(
                lambda r: ag.scan(lambda s, x: (s + abs(a - x) ** 2 * r, None), 0, xs)[0], [0, 1]
            )
        ),
    ],
)
def test_a_hessian_keeps_its_curvature_where_a_step_meets_the_tip_of_a_cone(f):
    fast, xs = native(ag.hessian(f)), np.arange(40.0)
    assert fast(3.5, xs) == pytest.approx(80)
    assert fast.compiled(3.0, xs) == pytest.approx(80)


def test_a_start_from_rest_is_no_such_tip():
    def fall(drag):
        return ag.scan(lambda v, _: (v + 0.1 - drag * v * abs(v), None), 0.0, length=40)[0]

    assert_same(native(ag.hessian(fall))(0.1), ag.hessian(fall)(0.1))


@pytest.mark.parametrize("target", TARGETS)
def test_a_nan_in_a_product_on_a_branch_not_taken_contributes_nothing(target):
    def loss(w, xs):
        return ag.sum(ag.map(lambda x: ag.sum(ag.tanh(w @ np.sqrt(x))) if x[2] > 0 else 0.0, xs))

    random = np.random.default_rng(0)
    w, xs = random.normal(size=(6, 6)), random.uniform(size=(21, 6))
    xs[[3, 20], 2] = np.nan, -1
    with compiling_for(target):
        fast = native(ag.grad(loss, (0, 1)))
        assert_same(fast(w, xs), ag.grad(loss, (0, 1))(w, xs))
    assert "product" in str(fast.compiled.tape)


@pytest.mark.parametrize(
    "outer", [ag.map, lambda f, xs: ag.scan(lambda s, x: (f(s + x) / 9, s), 0.5, xs)[1]]
)
@pytest.mark.parametrize("is_made_in_the_body", [False, True])
def test_inner_loops_take_from_a_table_where_it_lies(outer, is_made_in_the_body):
    def f(p):
        def table_for(x):
            return ag.map(lambda t: ag.sin(t * x), np.arange(600.0))

        def of_row(x):
            table = table_for(x) if is_made_in_the_body else shared

            def middle(s):
                return ag.while_loop(
                    lambda t: t[1] < s[1] + 2,
                    lambda t: (t[0] * p[1] + x * ag.take(table, 99 * t[1]), t[1] + 1),
                    s,
                )

            return ag.while_loop(lambda s: s[1] < 3 + x, middle, (x, 0))[0]

        shared = table_for(p[0])
        return ag.sum(outer(of_row, np.linspace(-2, 1, 5) * p[0]))

    fast = native(ag.value_and_grad(f))
    assert_same(fast(P), ag.value_and_grad(f)(P))
    assert max(body.size for body in bodies(fast.compiled.tape) if body.is_while) < 99


def test_an_inner_loop_reads_a_shared_array_without_a_copy_for_each_lane():
    def f(a, xs, ys):
        scaled = a * ys
        return ag.sum(ag.map(lambda x: ag.mean(ag.map(lambda y: (x - y) ** 2, scaled)), xs))

    xs, ys, fast = np.linspace(0, 1, 19), np.linspace(1, 2, 5000), native(ag.grad(f))
    assert fast(3.0, xs, ys) == pytest.approx((2 * (3 * ys - xs[:, None]) * ys).mean(1).sum())
    assert max(body.size for body in bodies(fast.compiled.tape)) < 99


def test_a_loop_that_is_the_same_for_all_rows_runs_once():
    def f(p, xs):
        def of_row(x):
            return x * ag.sum(ag.map(lambda y: countdown(y * y, p[0]), xs)) if p[0] > 0 else x

        return ag.sum(ag.map(of_row, xs))

    fast, xs = native(ag.value_and_grad(f)), np.linspace(1, 2, 35)
    for p in P, -P:
        assert_same(fast(p, xs), ag.value_and_grad(f)(p, xs))
        assert not any(" map" in x for x in str(fast.compiled.tape).splitlines() if x[0] == " ")


def test_many_paths_are_recorded_before_the_loop_is_compiled(monkeypatch):
    runs, start = [], Workspace.__init__
    monkeypatch.setattr(Workspace, "__init__", lambda *xs: runs.append(1) or start(*xs))
    fast = ag.compile(lambda xs: ag.map(lambda i: [*range(50)][i], np.arange(50_000) // 1000))
    assert fast(np.arange(50.0))[::1000].tolist() == [*range(50)]
    assert len(runs) == 1


@pytest.mark.parametrize(
    "f",
    [
        lambda m: (ag.mean(m[:, 0] > 0), np.sum(m > 0), (m[:, 1] > 0).mean()),
        lambda m: (m.sum(axis=0), np.mean(m * m, 0), m.T.T.mean(-1)[:3], np.sum(m, axis=1)[:3]),
    ],
)
def test_counts_and_sums_along_an_axis_cost_no_object_for_each_row(f):
    m, fast = np.random.default_rng(0).normal(size=(20_000, 2)), native(f)
    before = ag.engine.value.next_serial()
    found = fast(m)
    assert ag.engine.value.next_serial() - before < 5000
    assert_same(found, f(m))


@pytest.mark.parametrize("transform", [ag.grad, ag.hessian])
def test_a_nan_from_before_a_reset_contributes_nothing(transform):
    def f(a):
        return ag.scan(lambda s, x: (ag.sqrt(s) if x < 3 else a * a, None), 0.0, range(5))[0]

    def g(a):
        return ag.scan(lambda s, x: (ag.sqrt(s) if x < 3 else a * a, None), a - 2, range(5))[0]

    assert native(ag.grad(g))(2.0) == 4
    assert ag.compile(transform(f))(2.0) == ag.compile(transform(g))(2.0) == transform(g)(2.0)


def test_a_loop_on_a_branch_not_taken_does_not_run():
    def halvings(x):
        return (
            ag.while_loop(lambda s: s[0] != 1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))[1]
            if x > 1
            else -1
        )

    assert native(lambda xs: ag.map(halvings, xs))([8.0, -3.0, 2.0, 0.5]).tolist() == [3, -1, 1, -1]


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
@pytest.mark.parametrize("body", ["draws", "counts", "counts late", "needs floats"])
def test_a_body_that_cannot_be_repeated_runs_as_the_plain_loop(body):
    def f(a):
        rng, seen = np.random.default_rng(0), []
        of_row = {
            "draws": lambda x: a * rng.normal(),
            "counts": lambda x: seen.append(x) or a * len(seen),
            "counts late": lambda x: (seen.append(x) if x > 70 else None) or a * len(seen),
            "needs floats": lambda x: a * math.exp(x / 50),
        }[body]
        return ag.map(of_row, np.arange(99.0))

    fast = ag.compile(f)
    for a in 1.0, 2.0, 3.0, 4.0, 5.0:
        assert_same(fast(a), f(a))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix_in_a_map_is_a_product_however_it_is_written(target, transposed):
    random = np.random.default_rng(0)
    w, xs = random.normal(size=(9, 9)), random.normal(size=(205, 9))

    def loss(w, xs):
        return ag.sum(ag.map(lambda x: ag.sum(ag.relu(x @ w if transposed else w.T @ x) ** 2), xs))

    with compiling_for(target):
        fast = native(ag.grad(loss if transposed else lambda w, xs: loss(w.T, xs), (0, 1)))
        by_w, by_xs = fast(w if transposed else w.T, xs)
    upstream = 2 * np.maximum(xs @ w, 0)
    np.testing.assert_allclose(by_w if transposed else by_w.T, xs.T @ upstream, rtol=1e-11)
    np.testing.assert_allclose(by_xs, upstream @ w.T, rtol=1e-11, atol=1e-12)
    assert "product[9×9]" in str(fast.compiled.tape)


def test_any_count_of_threads_gives_the_same_bits(monkeypatch):
    xs, used, start = np.random.default_rng(0).normal(size=300_001), [], threads.run
    monkeypatch.setattr(
        threads, "run", lambda f, workers: used.append(len(workers)) or start(f, workers)
    )
    fast = native(
        ag.value_and_grad(lambda p: ag.sum(ag.map(lambda x: ag.tanh(p[0] * x + p[1]), xs)))
    )
    found = set()
    for count in 1, 2, 3:
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))
        used.clear()
        value, slopes = fast(P)
        found.add((value, *slopes))
        assert max(used) == count
    assert len(found) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_threads_survive_a_fork():
    output = run("""
import numpy as np, signal
os.environ["OMP_NUM_THREADS"] = "2"
fast, xs = ag.compile(lambda xs: ag.sum(ag.map(ag.exp, xs))), np.zeros(10**6)
fast(xs), fast(xs), fast(xs)
if not (child := os.fork()):
    signal.alarm(20)
    os._exit(fast(xs) == 10**6 and fast.stats.native)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))""")
    assert output == "2\n"


def test_a_thread_that_outlives_the_main_one_still_has_its_cores():
    output = run("""
import numpy as np
os.environ["OMP_NUM_THREADS"] = "2"
def work():
    threading.main_thread().join()
    print(ag.compile(lambda xs: ag.sum(ag.map(ag.exp, xs)))(np.zeros(10**6)))
threading.Thread(target=work).start()""")
    assert output == "1000000.0\n"


def test_a_large_table_is_stored_once_however_often_it_is_read():
    knots, xs = np.linspace(0, 1, 100_001), np.linspace(0, 1, 9)
    fast = native(lambda xs: ag.map(lambda x: ag.interp(x, knots, knots), xs))
    assert fast(xs) == pytest.approx(xs)
    assert fast.compiled.tape.size < 2 * len(knots)


def countdown(x, by):
    return ag.while_loop(lambda s: s > 0, lambda s: s - by, x)


@pytest.mark.parametrize(
    "f", [countdown, lambda x, by: ag.map(lambda r: countdown(r, by), [x] * 9)]
)
def test_a_loop_that_never_ends_hears_ctrl_c(f):
    fast = native(f)
    assert np.all(fast(2.5, 1.0) == -0.5)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        fast.compiled(2.5, 0.0)
    assert np.all(fast(2.5, 1.0) == -0.5)


def test_ctrl_c_as_a_thread_gets_its_work_waits_for_that_thread():
    def slow(_):
        time.sleep(0.05)
        ended.append(True)
        return 0

    def interrupt(frame, event, called):
        if (event, frame.f_code.co_name) == ("c_return", "submit") and called.__name__ == "put":
            signal.raise_signal(signal.SIGINT)

    ended, workers = [], [threads.Worker(), threads.Worker()]
    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            threads.run(slow, workers)
    finally:
        sys.setprofile(None)
    assert ended == [True]


def test_stored_states_meet_their_limit(monkeypatch):
    monkeypatch.setattr(threads, "MAX_STATE_BYTES", 2**22)
    fast = native(ag.grad(countdown, 1))
    assert fast(100_000.5, 1.0) == -100_001
    with pytest.raises(MemoryError, match="4,194,304 bytes"):
        fast.compiled(2.5, 0.0)


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
def test_an_inner_loop_draws_anew_at_every_step():
    def spread():
        rng = np.random.default_rng(0)

        def walk(_):
            return ag.scan(lambda s, _: (s + 0.1 * rng.normal(), None), 0.0, length=100)[0]

        return ag.mean(ag.map(walk, range(20)) ** 2)

    ends = 0.1 * np.random.default_rng(0).normal(size=(20, 100)).sum(axis=1)
    fast = ag.compile(spread)
    assert [fast() for _ in range(4)] == pytest.approx([np.mean(ends**2)] * 4)


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
def test_an_inner_loop_may_count_its_steps_in_a_variable():
    def halvings(x):
        n = 0

        def halve(s):
            nonlocal n
            n += 1
            return s / 2

        ag.while_loop(lambda s: s > 1, halve, x)
        return n

    fast = ag.compile(lambda xs: ag.map(halvings, xs))
    assert [fast([10.0, 100.0, 1000.0]).tolist() for _ in range(4)] == [[4, 7, 10]] * 4


def test_a_map_reads_large_arguments_where_they_lie_and_sweeps_them_once():
    def f(w, xs, ys):
        return 3 * ag.sum(ag.map(lambda x, y: (x @ w - y) ** 2, xs[1:], ys[:-1]))

    fast, random = ag.compile(ag.grad(f)), np.random.default_rng(0)
    for order in "CCCFC":
        w, xs, ys = (random.normal(size=size) for size in (2, (5001, 2), 5001))
        with mock.patch.object(Chunks, "sweep", autospec=True, side_effect=Chunks.sweep) as sweep:
            found = fast(w, np.asarray(xs, order=order), ys)
        np.testing.assert_allclose(found, 6 * (xs[1:] @ w - ys[:-1]) @ xs[1:])
    assert sweep.call_count == 1
    assert fast.stats.native >= 2
    assert fast.tape.size < 100


def test_a_short_loop_learns_the_paths_that_its_inner_loop_takes_in_every_row():
    def f(p, xs):
        def of_row(x):
            return max(x, ag.dot(ag.map(lambda y: max(y, p[1] * p[0], 0.21), xs * x), xs), 0.21)

        return ag.sum(ag.map(of_row, xs))

    xs = np.random.default_rng(9).normal(size=9)
    assert_same(native(ag.hessian(f))(P, xs), ag.hessian(f)(P, xs))


@pytest.mark.parametrize("target", TARGETS[:3], ids=lambda target: target.lanes)
def test_many_rows_of_slow_operations_go_four_vectors_at_a_time(target, monkeypatch):
    widths, real = set(), library.entry_point

    def entry_point(key, write, lanes=1, is_reverse=False, **more):
        widths.add(lanes * is_reverse)
        return real(key, write, lanes, is_reverse, **more)

    def f(p, xs):
        return 3 * ag.sum(ag.map(lambda x: ag.log(p * x) if x > 0 else p * x, xs))

    monkeypatch.setattr(library, "entry_point", entry_point)
    xs = np.cos(np.arange(10_007.0))
    with compiling_for(target):
        value, slope = native(ag.value_and_grad(f))(2.0, xs)
    assert max(widths) == min(4 * target.lanes, 16)
    above, below = xs[xs > 0], xs[xs <= 0]
    assert value == pytest.approx(3 * (np.log(2 * above).sum() + 2 * below.sum()), rel=1e-12)
    assert slope == pytest.approx(3 * (len(above) / 2 + below.sum()), rel=1e-12)


@pytest.mark.parametrize("target", TARGETS[:3], ids=lambda target: target.lanes)
def test_one_body_reads_its_rows_however_they_lie(target):
    table, w = np.cos(np.arange(41.0 * 41)).reshape(41, 41), np.sin(np.arange(15.0))
    cuts = [lambda a: a[:, :15], lambda a: a.T[:, :15], lambda a: a[::-1, 1:31:2]]
    fast = [native(lambda w, a, cut=cut: ag.map(lambda x: ag.dot(x, w), cut(a))) for cut in cuts]
    with compiling_for(target):
        for f, cut in zip(fast, cuts, strict=True):
            np.testing.assert_allclose(f(w, table), cut(table) @ w, atol=1e-13)


@pytest.mark.parametrize("target", TARGETS[:3], ids=lambda target: target.lanes)
def test_a_tall_matrix_gets_its_gradient_with_its_columns_in_lanes(target):
    random = np.random.default_rng(0)
    w, xs = random.normal(size=(29, 27)), random.normal(size=(301, 27))
    fast = native(ag.grad(lambda w, xs: ag.sum(ag.map(lambda x: ag.sum((w @ x) ** 2), xs))))
    kernel = matmul._with_columns_in_lanes
    with compiling_for(target), mock.patch.object(matmul, kernel.__name__, wraps=kernel) as spy:
        np.testing.assert_allclose(fast(w, xs), 2 * w @ xs.T @ xs, rtol=1e-10)
    assert spy.call_args.args[0].width == 27 - 27 % target.lanes


def test_the_first_calls_and_the_tape_share_the_code_of_a_map_that_branches():
    def f(p, xs):
        return ag.sum(ag.map(lambda x: p[0] * x if p[1] * x > 0 else p[0] * x * x, xs))

    xs, fast = np.cos(np.arange(6000.0)), native(ag.grad(f))
    with mock.patch.object(library, "entry_point", wraps=library.entry_point) as spy:
        found = fast(P, xs)
    assert found == pytest.approx([xs[xs < 0].sum() + (xs[xs >= 0] ** 2).sum(), 0])
    assert len({call.args[0] for call in spy.call_args_list} - {"interpreter"}) == 1


@pytest.mark.parametrize("last", [0, 1])
def test_rows_get_adjoints_only_if_more_than_their_total_is_used(last):
    def f(p, xs):
        ys = ag.map(lambda x: p * x, xs)
        return ag.sum(ys) + ys[-1] if last else ag.sum(ys)

    xs, real = np.arange(6000.0), Workspace.run_back
    with mock.patch.object(Workspace, "run_back", autospec=True, side_effect=real) as spy:
        assert ag.compile(ag.grad(f))(2.0, xs) == xs.sum() + last * xs[-1]
    assert (len(spy.call_args.args[2]) > len(xs)) == last


@pytest.mark.parametrize("target", TARGETS[:3], ids=lambda target: target.lanes)
def test_a_matrix_before_a_relu_gets_its_gradient_from_the_rows_that_pass(target):
    random = np.random.default_rng(0)
    w, v, xs = (random.normal(size=size) for size in ((25, 107), 25, (333, 107)))
    w[:2], xs[:, 0] = [[100.0], [-100.0]] * np.eye(1, 107), 1.0  # One is always on, and one never.
    w[:, 5], xs[70, 5] = -abs(w[:, 5]) - 1e-3, 1e9  # It turns them all off.

    def f(w, v, xs):
        return ag.sum(ag.map(lambda x: ag.dot(v, [ag.relu(z) for z in w @ x]), xs))

    kernel, rest = matmul._through_open_gates, np.delete(xs, 70, axis=0)
    with compiling_for(target), mock.patch.object(matmul, kernel.__name__, wraps=kernel) as spy:
        found = native(ag.grad(f, (0, 1)))(w, v, xs)[0]
    np.testing.assert_allclose(found, (v * (rest @ w.T > 0)).T @ rest, atol=1e-11)
    assert spy.call_args.args[0].width == 107 - 107 % target.lanes
