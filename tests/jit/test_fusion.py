"""Large arrays become nests of loops, which must give NumPy's numbers and the eager slopes."""

import math
from contextlib import contextmanager
from itertools import groupby
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_mini as ag
from autograd_mini.jit import pool
from autograd_mini.jit.emit import library
from autograd_mini.jit.emit.nests import NestCode
from autograd_mini.jit.fusion import fusing
from autograd_mini.jit.fusion.loops import Draft
from autograd_mini.jit.run import threads
from autograd_mini.jit.tape import nests
from autograd_mini.jit.tape.nests import Affine, Within
from tests.jit.calls import native
from tests.jit.targets import TARGETS, compiling_for

NOISE = np.random.default_rng(0).normal(size=300_000)


def _data(*shape):
    return NOISE[: math.prod(shape)].reshape(shape)


def _indices(n):
    return (NOISE[:n] * 1000).astype(int) % (2 * n) - n


def _written(a, b):
    a = a.copy()
    a[1:, ::2] += b[:-1, ::2]
    a[0] = b[-1] * 2
    return a


def _scattered(a, b):
    a = a.copy()
    np.add.at(a, _indices(len(a)), b)
    return a


# Each takes two matrices of one shape, and gives another of that shape.
STEPS = {
    "arithmetic": lambda a, b: a * b - a / (2 + b**2),
    "functions": lambda a, b: np.tanh(a) + np.sin(b) * np.exp(-(a**2)),
    "a call-out": lambda a, b: np.arctan(a) + np.arcsinh(b),
    "where": lambda a, b: np.where(a > 0.123, np.sqrt(a), np.maximum(b, -0.321)),
    "data": lambda a, b: a * _data(*a.shape) + b * _data(a.shape[1]) + _data(len(a), 1),
    "an element": lambda a, b: a * b[0, -1] + b[-1, 0],
    "row sums": lambda a, b: a - b.mean(axis=1, keepdims=True),
    "column sums": lambda a, b: a - b.mean(axis=0),
    "a total": lambda a, b: a / (1 + np.mean(b**2)),
    "extremes": lambda a, b: a - (b + _data(*b.shape)).max(axis=1)[:, None],
    "norms": lambda a, b: a / np.linalg.norm(b + _data(*b.shape), axis=0),
    "roll": lambda a, b: np.roll(a, 1, 0) - np.roll(b, -3, 1),
    "flip": lambda a, b: a[::-1] * b[:, ::-1],
    "reshape": lambda a, b: a.T.reshape(a.shape) + b.ravel()[::-1].reshape(a.shape),
    "joined": lambda a, b: np.concatenate([a[1:] - b[:-1], b[:1]]),
    "padded": lambda a, b: np.pad(a[1:, 1:], ((0, 1), (1, 0))) + b,
    "rows": lambda a, b: a[_indices(len(a))] * b,
    "columns": lambda a, b: a[:, _indices(a.shape[1])] + b,
    "written": _written,
    "scattered": _scattered,
    "matrix by vector": lambda a, b: a + (a @ b[0])[:, None] / a.shape[1],
    "vector by matrix": lambda a, b: a + b[:, 0] @ a / len(a),
    "product": lambda a, b: a @ (b.T @ a) / a.size,
    "product with data": lambda a, b: a @ _data(a.shape[1], a.shape[1]) / a.shape[1] + b,
    "pairs": lambda a, b: np.mean((a[:, None, :] - b[:5]) ** 2, axis=1),
    "stacks": lambda a, b: (a[:, :, None] @ b[:, None, :]).mean(axis=1),
}
SHAPES = [(300, 2), (3, 101), (17, 33), (82, 7), (67, 40), (209, 19), (24, 16)]
DERIVATIVES = {
    "value": lambda f: f,
    "gradient": lambda f: ag.value_and_grad(lambda x: np.sum(f(x) * _data(*x.shape))),
    "jacobian": lambda f: ag.jacobian(lambda x: f(x)[[0, -1], :2].sum(axis=0)),
    "hvp": lambda f: lambda x: ag.hvp(lambda x: np.mean(f(x) ** 2), x, x),
}


@contextmanager
def small_tiles(floats):
    """As if the arrays were hundreds of times as large."""
    limits = {"CACHED_FLOATS": floats, "CHUNK_WORK": 2 * floats, "WORTH_A_REFERENCE": floats}
    with mock.patch.multiple(fusing, **limits):
        yield


def assert_fused_as_eager(f, shape):
    """Return the tape, as text."""
    compiled, random = ag.compile(f), np.random.default_rng(0)
    with np.errstate(invalid="ignore"):
        for x in random.normal(size=(4, *shape)):
            ours, theirs = ([y] if type(y) is np.ndarray else y for y in (compiled(x), f(x)))
            for a, b in zip(ours, theirs, strict=True):
                np.testing.assert_allclose(a, b, 1e-9, 1e-11 * max(1, np.max(np.abs(b))))
    assert compiled.stats.native == 2, compiled.stats.reason
    return str(compiled.tape)


@pytest.mark.parametrize("name", STEPS)
def test_each_step_and_its_gradient_are_nests(name):
    step = STEPS[name]
    f = DERIVATIVES["gradient"](lambda x: step(x, x * x))
    with small_tiles(500):
        tape = assert_fused_as_eager(f, (67, 40))
    assert "nest[" in tape
    assert ("call[" in tape) == (name == "a call-out")


@settings(max_examples=max(60, settings().max_examples))
@given(
    st.lists(
        st.tuples(st.sampled_from(list(STEPS)), *[st.integers(0, 2)] * 2), min_size=2, max_size=5
    ),
    st.sampled_from(SHAPES),
    st.sampled_from(list(DERIVATIVES)),
    st.sampled_from([100, 700, 3000, 40_000]),
    st.sampled_from(TARGETS),
)
def test_generated_programs(plan, shape, derivative, cached, target):
    steps = [(STEPS[name], i, j) for name, i, j in plan]

    def f(x):
        known = [x, x, x]
        for step, i, j in steps:
            known.insert(0, step(known[i], known[j]))
        return np.sin(known[0]) + known[1]

    with small_tiles(cached), compiling_for(target):
        assert "nest[" in assert_fused_as_eager(DERIVATIVES[derivative](f), shape)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(203, 80), (37, 141)])
def test_the_interior_of_a_stencil_makes_no_choices(shape, target):
    def f(x):
        flipped = np.pad(x[2:], ((2, 0), (0, 0)))[::-1, ::-1]
        return np.roll(x, 3, 0) * np.roll(x, -1, 1) + flipped

    def noted(code, at, point):
        """Only a choice, or a load with a mask, needs a position in each lane."""
        at_edge.append(any(loop.is_at_edge or len(loop.reach) == 1 for loop in code.open))
        return whole(code, at, point)

    whole, at_edge = NestCode._whole, []
    library.forget()
    with small_tiles(700), compiling_for(target), mock.patch.object(NestCode, "_whole", noted):
        assert_fused_as_eager(f, shape)
    assert set(at_edge) == {True}


@given(
    st.lists(st.tuples(*[st.integers(-40, 40)] * 2, st.sampled_from([-3, -1, 1, 2])), max_size=4)
)
def test_an_interior_is_the_longest_stretch_of_like_choices(choices):
    steps = [Within((0, 0), Affine(at, ((0, factor),)), abs(n)) for at, n, factor in choices]
    sides = [[(at + k * i >= 0, at + k * i >= abs(n)) for at, n, k in choices] for i in range(30)]
    stretches = [[i for i, _ in run] for _, run in groupby(enumerate(sides), lambda x: x[1])]
    assert list(nests.interior(steps, 0, 30)) == max(stretches, key=len)


def test_a_tile_need_not_hold_whole_vectors():
    """The Hessian of a Gaussian process on 82 points has tiles of 28 rows."""
    t = np.linspace(0, 10, 82)

    def f(p):
        k = np.exp(p[1] - ((t[:, None] - t) / np.exp(p[0])) ** 2) + np.exp(p[2]) * np.eye(len(t))
        return np.sin(t) @ np.linalg.solve(k, np.sin(t)) + np.linalg.slogdet(k)[1]

    with mock.patch.object(fusing, "_TILE_STEPS", ()):
        tape = assert_fused_as_eager(ag.hessian(f), (3,))
    assert "tiles[" in tape
    assert "call[solve]" in tape


@pytest.mark.parametrize("target", TARGETS)
def test_tiles_leave_a_product_enough_totals_to_hide_the_wait_for_each(target):
    def noted(draft, lanes, tile):
        found = arranged(draft, lanes, tile)
        if draft.is_product and tile:
            totals.append(math.prod(loop.block for loop in found.loops) // lanes)
        return found

    def f(w):
        return np.tanh(_data(128, 100) @ w).sum(axis=1)

    arranged, totals = Draft.arranged, []
    with small_tiles(3000), compiling_for(target), mock.patch.object(Draft, "arranged", noted):
        assert_fused_as_eager(f, (100, 64))
    assert min(totals) >= (16 if target.lanes == 8 else 8)


def test_threads_give_the_same_bits():
    data = _data(150_000, 2)
    f = ag.compile(ag.value_and_grad(lambda w: np.sum(np.log1p(np.exp(data @ w)))))
    results = []
    for count in 1, 1, 1, 2:
        with (
            mock.patch.object(pool, "available", return_value=count),
            mock.patch.object(threads, "run", wraps=threads.run) as run,
        ):
            results.append(np.append(*f(data[0])).tobytes())
        assert max((len(call.args[1]) for call in run.call_args_list), default=1) == count
    assert len(set(results[2:])) == 1


def test_tiles_with_no_work_for_a_second_thread_do_not_stop_the_tape():
    data = _data(6000, 20)
    f = ag.value_and_grad(lambda w: np.sum(np.tanh(data @ w)))
    with mock.patch.object(threads, "run", side_effect=AssertionError):
        assert "tiles[" in assert_fused_as_eager(f, (20,))


def test_large_arguments_are_read_in_place_however_they_lie():
    f = ag.compile(lambda x: np.exp(x[1:] / 9000) - x[:-1])
    whole = np.arange(20_000)
    for x in whole[::2] * 1.0, (whole * 1.0)[::2], whole[:10_000], (whole * 1.0)[::-2]:
        before, native = x.copy(), f.stats.native
        results = [f(x) for _ in range(4)]
        assert f.stats.native > native
        np.testing.assert_allclose(results[-1], np.exp(x[1:] / 9000) - x[:-1], 1e-12, 1e-12)
        assert not np.shares_memory(*results[-2:])
        assert (x == before).all()


def test_a_write_to_the_data_is_seen():
    data = _data(5000, 3).copy()
    f = ag.compile(lambda w: np.sum(data @ w))
    for _ in range(3):
        f(np.ones(3))
    assert f.stats.native == 1
    data[4000, 1] += 100
    assert f(np.ones(3)) == pytest.approx(data.sum())


def test_the_tape_does_not_grow_with_the_arrays():
    def length(n):
        f = ag.grad(lambda x: np.sum((x[1:] - x[:-1] ** 2) ** 2))
        return len(assert_fused_as_eager(f, (n,)).splitlines())

    assert length(400_000) <= length(4000) + 3 < 30


@pytest.mark.parametrize("is_inside", [True, False], ids=["in the call", "after the call"])
@pytest.mark.parametrize("name", STEPS)
def test_backward_through_each_step_is_nests(name, is_inside):
    ws, scale = [ag.Value(x) for x in NOISE[:7]], ag.Value(0.5)

    def loss(x, shift):
        a = x * np.stack(ws) + shift
        total = np.sum(STEPS[name](a, a * a) * _data(*x.shape)) * scale
        if is_inside:
            total.backward()
        return total

    def gradients(f, x):
        for w in (*ws, scale):
            w.grad = 1.0
        leaf = ag.Value(x[0, 0])
        result = f(x, leaf if is_inside else 2 * leaf)
        if not is_inside:
            (result * result).backward()
        return [ag.plain(result), *[w.grad for w in (*ws, scale, leaf)]]

    compiled = ag.compile(loss)
    with small_tiles(500), np.errstate(invalid="ignore"):
        for x in np.random.default_rng(0).normal(size=(4, 82, 7)):
            np.testing.assert_allclose(gradients(compiled, x), gradients(loss, x), 1e-9)
    assert compiled.stats.native == 2, compiled.stats.reason
    assert "sweep" not in str(compiled.tape)
    assert ("call[" in str(compiled.tape)) == (name == "a call-out")


def test_slopes_that_were_found_ahead_leave_out_a_branch_not_taken():
    w, other = ag.Value(-1.0), ag.Value(0.0)
    loss = ag.compile(lambda x: np.sum(np.where(x * w > 0, x * w, 0.0)) + other)
    for _ in range(3):
        w.grad = other.grad = 0.0
        loss(np.ones(1000)).sqrt().backward()
    assert (w.grad, other.grad, loss.stats.native) == (0, math.inf, 1)


@pytest.mark.parametrize(
    ("start", "end", "unit"), [(0, 705, 1), (-700, -690, 1e-30)], ids=["overflow", "underflow"]
)
def test_a_logarithm_brings_back_slopes_that_are_out_of_range(start, end, unit):
    w, ordinary = ag.Value(1.0), np.linspace(0, 1, 400)
    total = ag.compile(lambda x, unit: np.sum(np.exp(x + unit * (w - 1) * x)))
    for x, scale in [(ordinary, 1.0)] * 3 + [(np.linspace(start, end, 400), float(unit))] * 2:
        w.grad = 0.0
        ag.log(total(x, scale)).backward()
        assert w.grad / scale == pytest.approx(np.average(x, weights=np.exp(x - x.max())))
    assert total.stats.native == 2, total.stats.reason


def test_the_inner_grads_of_a_later_graph_are_native():
    w = ag.Value(1.0)

    @native
    def step(x):
        np.sum(np.tanh(w * x)).backward()
        inner = w * 2
        (inner * inner).backward()
        return inner.grad

    assert step(np.ones(1000)) == 4
