"""Whole training steps: reads and writes of .data and .grad, backward(), and optimisers."""

import copy
import pickle
from array import array

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.nn import MLP, SGD, Adam
from tests.jit.calls import native

ROWS = np.random.default_rng(0).normal(size=(12, 4))


def with_optimizer(model, optimizer, x, t):
    optimizer.zero_grad()
    loss = (model(x) - t) ** 2
    loss.backward()
    optimizer.step()
    return loss.data


def by_hand(model, optimizer, x, t):
    loss = abs(model([Value(v) for v in x]) - t)
    loss.backward()
    for p in model.parameters():
        p.data -= 0.01 * p.grad
        p.grad = 0
    return loss


def accumulating(model, optimizer, x, t):
    hidden = model.layers[0](x)
    first = sum(hidden) * t
    first.backward()
    seen = hidden[0].grad
    (model(x) * first).backward()
    return seen, model.parameters()[0].grad


def twice_with_a_schedule(model, optimizer, x, t):
    optimizer.lr = 0.02 / (1 + optimizer.steps)
    return [with_optimizer(model, optimizer, x, t) for _ in range(2)]


def clipped(model, optimizer, x, t):
    optimizer.zero_grad()
    (model(x) * t).backward()
    size = ag.sqrt(sum(p.grad**2 for p in optimizer.parameters))
    for p in optimizer.parameters:
        p.grad *= ag.minimum(1, 0.5 / size)
    optimizer.step()
    return size


def over_a_map(model, optimizer, x, t):
    optimizer.zero_grad()
    loss = ag.mean(ag.map(lambda row: (model(row[:3]) - t * row[3]) ** 2, ROWS))
    loss.backward()
    optimizer.step()
    return loss.data


@pytest.mark.parametrize("make", [lambda p: SGD(p, 0.01, 0.5), lambda p: Adam(p[::-1], 0.01)])
@pytest.mark.parametrize(
    "step", [with_optimizer, by_hand, accumulating, twice_with_a_schedule, clipped, over_a_map]
)
def test_a_compiled_step_leaves_what_the_plain_one_leaves(step, make):
    found, fast = [], ag.compile(step)
    for run in step, fast:
        model = MLP(3, [12, 5, 1], "tanh", seed=0)
        optimizer, numbers = make(model.parameters()), []
        for i, (*x, t) in enumerate(ROWS.tolist()):
            result = run(model, optimizer, x, t)
            numbers += np.ravel(result.data if isinstance(result, Value) else result).tolist()
            if i == 6:  # What changes between calls needs no new trace.
                optimizer.lr, model.parameters()[3].data, model.parameters()[4].grad = 0.03, 0.5, 2
        numbers += [x for p in model.parameters() for x in (p.data, p.grad)]
        found.append([*numbers, *np.ravel(optimizer.memory), optimizer.steps, optimizer.lr])
    np.testing.assert_allclose(*found, rtol=1e-9, atol=1e-13)
    assert (fast.stats.native, fast.stats.eager) == (10, 2)


def test_effects_wait_until_every_guard_has_held():
    w = Value(1)

    def f(x):
        w.data += 1
        if x > 0:
            w.data *= 10

    fast = ag.compile(f)
    for x in -1.0, -1.0, -1.0, 1.0:
        fast(x)
    assert (w.data, fast.stats.native) == (50, 1)


def test_a_step_that_overflows_changes_nothing():
    model = MLP(3, [4, 1], seed=0)
    optimizer, fast = Adam(model.parameters()), ag.compile(with_optimizer)
    for _ in range(3):
        fast(model, optimizer, [1.0, 2.0, 3.0], 1.0)
    before = pickle.dumps((model.state_dict(), optimizer.memory, optimizer.steps))
    with pytest.raises(ag.DivergenceError):
        fast(model, optimizer, [1.0, 2.0, 3.0], 1e308)
    assert pickle.dumps((model.state_dict(), optimizer.memory, optimizer.steps)) == before


def test_weights_in_native_memory_are_still_ordinary_values(tmp_path):
    model = MLP(3, [4, 1], seed=0)
    optimizer, x = Adam(model.parameters(), 0.1), [1.0, 2.0, 3.0]
    step, forward = native(with_optimizer), native(lambda x: model(x))
    step(model, optimizer, x, 1.0)
    ag.save(model, tmp_path / "model.json")
    twins = copy.deepcopy((model, optimizer)), pickle.loads(pickle.dumps((model, optimizer)))
    assert forward(x) == pytest.approx(ag.load(tmp_path / "model.json")(x).data)
    step(model, optimizer, x, 1.0)
    for twin, its_optimizer in twins:
        with_optimizer(twin, its_optimizer, x, 1.0)
        assert type(twin.parameters()[0]) is Value
        assert twin(x).data == pytest.approx(forward(x), rel=1e-12)
    model.load_state_dict(MLP(3, [4, 1], seed=1).state_dict())
    assert forward(x) == pytest.approx(MLP(3, [4, 1], seed=1)(x).data)


def test_no_gradient_flows_through_data():
    w = Value(3)
    assert native(ag.grad(lambda x: x * x.data * w.data))(2.0) == 6


def test_a_value_computed_before_the_call_is_read_afresh():
    w = Value(2)
    inner = w * w
    fast = native(lambda x: ag.where(w > 0, w * x, inner))
    assert fast(3) == 6
    w.data, inner.data = -1, 50
    assert (fast(3), fast.map([3, 4]).tolist()) == (50, [50, 50])


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
def test_backward_through_an_older_graph_runs_in_python():
    w = Value(2)
    inner = w * w
    fast = ag.compile(lambda x: (inner * x).backward())
    for _ in range(4):
        fast(1.0)
    assert (w.grad, fast.stats.native) == (16, 0)


def test_a_step_may_take_its_weights_as_an_argument():
    def step(weights, x):
        (weights["w"] * x).backward()
        return weights["w"].grad

    fast, weights = ag.compile(step), {"w": Value(1)}
    assert ([fast(weights, 2.0) for _ in range(4)], fast.stats.native) == ([2, 4, 6, 8], 2)


def test_an_optimiser_made_inside_the_function_starts_afresh_at_each_call():
    def descend(start):
        w = ag.Value(start)
        optimizer = ag.nn.Adam([w], lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (w * w).backward()
            optimizer.step()
        return w.data

    fast, starts = ag.compile(descend), [1.0, 2.0, 3.0, -1.0, 0.5]
    np.testing.assert_allclose(list(map(fast, starts)), list(map(descend, starts)))
    assert fast.stats.native == 3


@pytest.mark.filterwarnings("ignore::autograd_mini.NotCompiledWarning")
def test_a_step_may_write_its_optimisers_memory():
    found = []
    for wrap in ag.compile, lambda f: f:
        w = ag.Value(1.0)
        optimizer = ag.nn.SGD([w], lr=0.1, momentum=0.5)

        def step(w=w, optimizer=optimizer):
            optimizer.memory[0][0] *= 0.5
            w.grad = 1.0
            optimizer.step()

        step = wrap(step)
        found.append([step() or w.data for _ in range(6)])
    assert found[0] == found[1]


def test_an_optimiser_may_grow_and_shrink_between_native_steps():
    def trained(wrap):
        ws, extras = [Value(1), Value(2)], [Value(0) for _ in range(500)]
        optimizer = Adam(ws)

        @wrap
        def step(x):
            optimizer.zero_grad()
            (ws[0] * ws[1] * x).backward()
            optimizer.step()

        for more in [], extras, []:
            optimizer.parameters[2:] = more
            for memory in optimizer.memory:
                memory[2:] = array("d", [0.0] * len(more))
            for _ in range(4):
                step(1.0)
        return step, [w.data for w in ws] + [*optimizer.memory[0]]

    (fast, found), (_, expected) = trained(ag.compile), trained(lambda f: f)
    assert found == pytest.approx(expected, rel=1e-12)
    assert fast.stats.native >= 6
