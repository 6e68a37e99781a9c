"""Generated loops whose steps have effects, at each depth and on both sides of every threshold."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.jit.record import loops
from autograd_mini.jit.record.loops import _Stepper
from autograd_mini.jit.record.native_loops import NativeLoop
from tests.jit.calls import assert_same, native

pytestmark = pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")

# Each reads or changes something beside its state s and its row x. `own` is made anew in each step
# of the loop around it, and the others last from call to call.
EFFECTS = [
    "s = s + w * 0.1", "s = s + 0.1 * rng.normal()", "log.append(x); s = s + len(log) % 3",
    "own.append(s)", "count[0] += 1; s = s + count[0] % 2", "w.data += 0.01; s = s + w",
    "(w * x).backward()", "flag[0] = not flag[0]; s = s + flag[0]", "s = s + w.grad % 1",
    "cells[int(x) % 3] += 1.0; s = s + cells.sum() % 2", "print(end='.')",
    "s = s + inverse(x - 3.0)", "s = s + 1 / (x - 7.0)",
    "kept[0] = x", "kept[1] += x; s = s + kept[1]", "c = kept.copy(); c[0] = x; s = s + c.sum()",
]  # fmt: skip
WHEN = ["True", "x == 0", "x == 1", "x > 3", "x == 5", "s > 0.2", "False"]
LOOPS = [
    "ag.scan(lambda s, x: (step{n}(s, x), s), a, np.arange({count}.0).tolist())",
    "ag.map(lambda x: step{n}(a, x), np.arange({count}.0).tolist())",
    "ag.while_loop(lambda t: t[1] < {count}, lambda t: (step{n}(*t), t[1] + 1.0), (a, 0.0))",
]
COUNTS = [0, 1, 2, 3, 4, 5, 6, 9]
PRELUDE = """
w, rng, log = ag.Value(0.3), np.random.default_rng(0), []
count, flag, cells = [0], [False], np.zeros(3)
def inverse(x):
    try:
        return 1 / x
    except ZeroDivisionError:
        return 9.0
def total(result):
    return ag.sum([ag.sum(np.ravel(part)) for part in result])
"""


@st.composite
def functions(draw, depth):
    """The lines of `f{depth}(a)`, whose loop's step may call another such function."""
    inner = draw(functions(depth - 1)) if depth else []
    step = [f"if {draw(st.sampled_from(WHEN))}: {draw(st.sampled_from(EFFECTS))}"]
    step += [f"s = f{depth - 1}(s + x)"] * bool(depth)
    loop = draw(st.sampled_from(LOOPS)).format(n=depth, count=draw(st.sampled_from(COUNTS)))
    return [
        *inner,
        f"def f{depth}(a):",
        "    own, kept = [], np.ones(2) * ag.plain(a)",
        f"    def step{depth}(s, x):",
        *[f"        {line}" for line in [*step, "return ag.sin(s + 0.3 * x)"]],
        f"    return ag.sin(total({loop}) + ag.sum(own) + kept.sum())",
    ]


def history(source, wrap, capsys):
    scope = {"ag": ag, "np": np}
    exec(PRELUDE + source, scope)
    f, found = wrap(scope["f"]), []
    for a in 0.1, 0.1, 0.1, 0.7, 0.1:
        try:
            found.append(ag.plain(f(a)))
        except ZeroDivisionError:
            found.append("raised")
        found.append([scope["w"].data, scope["w"].grad, *scope["count"], *scope["flag"]])
    left = ag.plain(scope["log"]), scope["cells"], scope["rng"].normal()
    return found, left, capsys.readouterr().out


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_effects_come_as_in_python_at_every_depth(depth, capsys):
    @settings(max_examples=settings().max_examples * (3 - depth))
    @given(functions(depth), st.sampled_from([1, 4, 99]), st.sampled_from([30, 20_000]))
    def check(lines, long, work):
        source = "\n".join([*lines, f"f = f{depth}"])
        limits = {"LONG": long, "LONG_IF_COMPARED": min(long, 5), "LONG_WORK": work}
        with mock.patch.multiple(loops, **limits, UNROLLED_INSIDE=3):
            assert_same(history(source, ag.compile, capsys), history(source, lambda f: f, capsys))

    check()


@pytest.fixture
def native_steps(monkeypatch):
    """How many steps each loop took that ran natively in a call that did not."""
    counts, node = [], NativeLoop.node

    def noted(op, inputs, numbers=None):
        made = node(op, inputs, numbers)
        counts.extend([int(made._number[1])] * (numbers is None))
        return made

    monkeypatch.setattr(NativeLoop, "node", noted)
    return counts


@pytest.mark.parametrize("count", [loops.LONG // 2, loops.LONG + 1])
def test_a_long_loop_is_native_even_in_a_call_that_is_not(count, native_steps):
    def f(a):
        log.append(a)
        return ag.scan(lambda s, _: (s + a, None), 0.0, length=count)[0]

    log, fast = [], ag.compile(f)
    assert (fast(1.0), log, native_steps) == (count, [1], [count] * (count > loops.LONG))


@pytest.mark.parametrize("loop", ["map", "scan", "while"])
def test_a_late_effect_finds_the_steps_before_it_done_natively(loop, native_steps):
    def step(s, x):
        if x >= 99_998:
            log.append(x)
        return s + w * x

    def f():
        if loop == "map":
            return ag.sum(ag.map(lambda x: step(0.0, x), np.arange(100_000.0)))
        if loop == "scan":
            return ag.scan(lambda s, x: (step(s, x), x), 0.0, np.arange(100_000.0))[0]
        return ag.while_loop(lambda t: t[1] < 100_000, lambda t: (step(*t), t[1] + 1), (0.0, 0))[0]

    log, w = [], Value(2)
    with mock.patch.object(_Stepper, "_step", autospec=True, side_effect=_Stepper._step) as steps:
        (result := ag.compile(f)()).backward()
    assert (result.data, w.grad, log) == (2 * w.grad, sum(range(100_000)), [99_998, 99_999])
    assert max(native_steps) > 90_000 > 10 * steps.call_count


# The usual step, and a late one that shows which objects and types the state (p, q) then holds.
LATE = {
    "one array twice": ("np.zeros(2), np.ones(2)", "p = q = q + 1", "p += 100"),
    "an outer array": ("np.zeros(2), 0.0", "p = outer", "p += 100"),
    "a row": ("np.zeros(2), 0.0", "p = row", "p += 100"),
    "two buffers": ("outer, np.zeros(2)", "p, q = q, p", "p += 100"),
    "a leaf": ("w, 0.0", "q = q + p", "p.data += 100"),
    "a leaf from outside": ("Value(0), 0.0", "p = w", "p.data += 100"),
    "one Value twice": ("w, w", "p = q = q + 1", "p.data += 100"),
    "a Python float": ("1.0, 0.0", "p = row[0] if row[1] else 0.0", "p = 1 / p"),
    "a late alias": ("np.zeros(2), np.zeros(2)", "p += 1", "q = p"),
    "a late view": ("np.zeros(2), np.zeros(2)", "p += 1", "q = p[::-1]"),
    "a late reset": ("np.float64(1), 0.0", "q = 1 / p", "p = 0.0"),
    "a Value among floats": ("np.zeros(2), 0.0", "p = p + 1", "p[0] = w"),
    "a write out of its turn": ("outer, 0.0", "p = p if row[1] else p + 1", "p += 100"),
}


@pytest.mark.parametrize("name", LATE)
def test_a_late_step_finds_the_very_state_that_python_would_hold(name, native_steps):
    source = """
def f():
    def step(state, row):
        p, q = state
        if row[0]:
            {2}
        else:
            {1}
        return (p, q), None
    return ag.scan(step, ({0}), rows)[0]
""".format(*LATE[name])

    def outcome(wrap):
        rows = np.zeros((5100, 2))
        rows[0, 1] = rows[5 if "turn" in name else 5090, 0] = 1
        scope = {
            "ag": ag,
            "np": np,
            "Value": Value,
            "rows": rows,
            "outer": np.ones(2),
            "w": Value(1),
        }
        exec(source, scope)
        try:
            result = wrap(scope["f"])()
        except (ZeroDivisionError, TypeError) as error:
            result = type(error).__name__
        return repr(ag.plain((result, rows.sum(), scope["outer"], scope["w"])))

    assert outcome(ag.compile) == outcome(lambda f: f)
    assert native_steps


@pytest.mark.parametrize("rows", [5, 6000])
def test_a_step_that_writes_into_its_row_changes_the_table(rows):
    def f(a):
        def normalise(row):
            row /= row.sum()
            return row[0]

        ag.map(normalise, table := np.full((rows, 3), 2.0))
        return table.sum() * a

    fast = ag.compile(f)
    assert [fast(1.0) for _ in range(4)] == pytest.approx([rows] * 4)


def test_each_y_counts_as_it_was_when_the_step_returned_it():
    def step(p, _):
        p += 1
        return p, p

    assert ag.scan(step, np.zeros(1), length=3)[1].tolist() == [[1], [2], [3]]
    fast = native(lambda p: ag.scan(step, p * 1, length=3)[1])
    assert fast(np.zeros(1)).tolist() == [[1], [2], [3]]


def test_a_state_that_is_changed_in_place_stays_native_and_stays_the_users(native_steps):
    def step(state, _):
        state["v"] += 0.5
        state["n"] += 1
        return state, None

    v = np.zeros(2)
    state = {"v": v, "n": 0}
    assert_same(ag.compile(lambda s: ag.scan(step, s, length=9000)[0])(state), state)
    assert (state["v"] is v, v.tolist(), state["n"], native_steps) == (
        True,
        [4500] * 2,
        9000,
        [9000],
    )


def test_a_body_that_differs_on_stand_ins_runs_in_python(native_steps):
    fast = ag.compile(lambda: ag.sum(ag.map(lambda x: len(type(x).__name__), [0.5] * 9000)))
    assert (fast(), native_steps) == (5 * 9000, [])


def test_fit_compares_each_path_with_python():
    def loss(output, target):
        return (output - target) ** 2 * len(type(target).__name__)

    def losses(compile):
        return ag.fit(ag.nn.MLP(1, [1], seed=0), range(9), range(9), loss, compile=compile).loss

    with pytest.warns(ag.NotCompiledWarning, match="did not give what Python gave"):
        assert losses(True) == losses(False)


def fills(w, xs):
    out = np.zeros_like(xs)

    def step(i, x):
        out[i] = 2 * x
        return i + 1, None

    ag.scan(step, 0, xs)
    return w * np.sum(out**2)


def keeps_the_last_large_one(w, xs):
    kept = xs[:2] * w

    def step(total, x):
        if x > 1:
            kept[0] = x
        return total + kept[0], None

    return ag.scan(step, 0.0, xs)[0] + kept[0]


def sees_its_state_through_a_view(w, xs):
    state = xs[:2] * w
    view = state[:1]

    def step(s, x):
        if x > 1:
            s += x
        return s, view[0]

    return np.sum(ag.scan(step, state, xs)[1])


@pytest.mark.parametrize("transform", [lambda f: f, ag.grad], ids=["value", "grad"])
@pytest.mark.parametrize("count", [8, 300])
@pytest.mark.parametrize("f", [fills, keeps_the_last_large_one, sees_its_state_through_a_view])
def test_a_step_writes_to_an_array_of_the_function_around_it(f, count, transform):
    fast = ag.compile(transform(f))
    for k, xs in enumerate(np.random.default_rng(0).uniform(-2, 2, (6, count))):
        xs[0], xs[-1] = 0.5, 1.5 + k
        if k == 1:  # In the call that is recorded, only the last step writes.
            xs[:-1] = 0.5
        assert_same(fast(1.0 + k, xs), transform(f)(1.0 + k, xs))


def test_a_step_that_writes_to_its_own_copy_is_a_native_loop():
    def f(base, xs):
        def step(s, x):
            own = base.copy()
            own[0] = x
            return s + own @ own, None

        return ag.scan(step, 0.0, xs)[0]

    fast = native(f)
    assert fast(np.ones(3), np.full(1000, 2.0)) == 6000
    assert len(fast.compiled.tape) < 100


def sometimes_replaces(start, rows):
    return ag.scan(lambda s, x: (s if x[0] < 0 else s + x, None), start, rows)[0]


def sometimes_replaces_a_list(start, rows):
    given = list(start)
    last = ag.scan(lambda s, x: (s if x[0] < 0 else [s[0] + x[0], s[1]], None), given, rows)[0]
    last[1] = 0.0
    start[1] = given[1]
    return last


def keeps_its_row(start, rows):
    return ag.scan(lambda s, x: (x, None), start, rows)[0]


def swaps(start, rows):
    return ag.while_loop(lambda s: s[2] < 3, lambda s: (s[1], s[0], s[2] + 1), (rows[0], start, 0))[
        0
    ]


@pytest.mark.parametrize("count", [5, 6000])
@pytest.mark.parametrize(
    "loop", [sometimes_replaces, sometimes_replaces_a_list, keeps_its_row, swaps]
)
def test_a_write_to_the_last_state_reaches_nothing_else(loop, count):
    def f(a, xs):
        start, rows = np.ones(2) * a, xs * a
        loop(start, rows)[0] = 99.0
        return start.sum() + rows.sum()

    fast, mixed = ag.compile(f), np.random.default_rng(0).normal(size=(count, 2))
    for xs in *[mixed] * 3, -abs(mixed):
        assert [f(1.0, xs), fast(1.0, xs)] == pytest.approx([2 + xs.sum()] * 2)
    assert fast.stats.native


def draws_from_its_state(count):
    def step(state, _):
        return (state[0] + state[1].normal(), state[1]), None

    return ag.scan(step, (0.0, np.random.default_rng(0)), length=count)[0][0]


def adds_to_a_set_in_its_rows(count):
    seen = set()
    ag.map(lambda row: row[1].add(len(row[1])) or row[0], [(1.0, seen)] * count)
    return len(seen)


def counts_in_its_condition(count):
    def goes_on(state):
        state[1][0] += 1
        return state[0] < count

    return ag.while_loop(goes_on, lambda s: (s[0] + 1, s[1]), (0, np.zeros(1)))[1].tolist()


def rebinds_in_its_condition(count):
    def goes_on(state):
        state["left"] = count - state["done"]
        return state["left"][0] > 0

    def body(state):
        state["done"] = state["done"] + 1
        return state

    return ag.while_loop(goes_on, body, {"done": np.zeros(1), "left": np.zeros(1)})


def leaves_an_alias_in_its_dict(count):
    def step(state, _):
        state["a"] = state["b"] = state["a"] + 1
        return state, None

    ag.scan(step, state := {"a": np.zeros(1), "b": np.zeros(1)}, length=count)
    return state["a"] is state["b"]


def carries_a_masked_array(count):
    return ag.scan(lambda s, _: (s, None), np.ma.array([1.0, 2], mask=[0, 1]), length=count)[0]


def changes_a_weight_late(count):
    def row(i):
        if i == count - 10:
            w.data = 0.5
        return (w * i) ** 2

    w = Value(1)
    (ys := ag.map(row, np.arange(count))).sum().backward()
    return ys[3].data, w.grad


def passes_its_state_through_an_array(count):
    def step(state, _):
        return tuple(np.array([state[0] + 1, state[1]])), None

    return ag.scan(step, (0.0, 0.0), length=count)[0]


def adds_to_an_array_with_no_axes(count):
    def step(s, t):
        old = s
        s += t
        return np.where(s > 10, 0.0, s), s - old

    return ag.scan(step, 0.0, np.linspace(0, 1, count))[1].sum()


def ends_in_an_array_with_no_axes(count):
    def step(s, t):
        return [s[0] + 1, np.where(t > 9, s[1], s[1] + t)], None

    return ag.scan(step, [np.zeros(2), 0.0], np.arange(count))[0]


def has_such_an_array_on_one_path(count):
    def step(s, t):
        return (np.where(s > 10, 0.0, s + t) if t > 0.5 else s + t), None

    return type(ag.scan(step, 0.0, np.linspace(0, 1, count))[0])


@pytest.mark.parametrize("count", [300, 6000])
@pytest.mark.parametrize(
    "f",
    [
        has_such_an_array_on_one_path,
        adds_to_an_array_with_no_axes,
        ends_in_an_array_with_no_axes,
        draws_from_its_state,
        adds_to_a_set_in_its_rows,
        counts_in_its_condition,
        rebinds_in_its_condition,
        leaves_an_alias_in_its_dict,
        carries_a_masked_array,
        changes_a_weight_late,
        passes_its_state_through_an_array,
    ],
)
def test_a_long_loop_does_all_that_the_plain_one_does(f, count):
    fast = ag.compile(lambda: f(count))
    assert [repr(fast()) for _ in range(3)] == [repr(f(count))] * 3


def dosed(a, count):
    def step(s, t):
        s = s.copy()
        if t % 100 == 99:
            s[0] += a
        return s - 0.01 * a * s, None

    return ag.scan(step, np.zeros(2), np.arange(count))[0][0]


def cleared(a, count):
    def step(s, t):
        s += a
        if t % 100 == 50:
            s[:] = 0
        return s, None

    return ag.scan(step, np.zeros_like(np.ones(2) * a), np.arange(count))[0][0]


def with_a_peak(a, count):
    def step(state, x):
        state["sum"] += a
        return {"peak": np.where(x > state["peak"], x, state["peak"]), "sum": state["sum"]}, None

    sums = np.zeros(2) * a
    return ag.scan(step, {"peak": 0.0, "sum": sums}, np.arange(count))[0]["peak"] * sums[1]


def counted(a, count):
    def step(s, t):
        s[0], s[1], s[2] = s[0] + a * t, s[0], s[2] + 1
        s[3] += s[1]
        return s, None

    s, _ = ag.scan(step, np.zeros_like(a * np.ones(4)), np.linspace(0, 1, count))
    return s[3] / math.sqrt(s[2])


@pytest.mark.parametrize("f", [dosed, cleared, with_a_peak, counted])
def test_a_step_that_writes_values_into_its_state_is_native(f, native_steps):
    assert native(ag.grad(lambda a: f(a, 600)))(0.3) == pytest.approx(ag.grad(f)(0.3, 600))
    assert 600 in native_steps


def test_what_only_a_trial_is_refused_does_not_reach_the_transformation():
    def f(a):
        def step(s, t):
            if t == 400:
                s = s.copy()
                s[0] = a  # It holds Values here, but a trial also takes this path on floats.
            return np.zeros(2) if t == 500 else s + a, None

        return ag.scan(step, np.zeros(2), np.arange(600))[0][0]

    fast = ag.compile(ag.grad(f))
    assert [fast(0.3) for _ in range(3)] == [99] * 3
