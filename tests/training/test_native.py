import copy
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd_mini as ag
from autograd_mini import Value, check
from autograd_mini.jit import machine
from autograd_mini.nn import MLP, SGD, Adam, Layer, Module
from autograd_mini.nn.losses import LOSSES
from tests.jit.targets import TARGETS, compiling_for


def assert_paths_agree(
    model, xs, ys, loss="mse", make=lambda p: SGD(p, 0.01, 0.5), epochs=3, **options
):
    results = []
    for compile, twin in (False, copy.deepcopy(model)), (True, model):
        optimizer = make(twin.parameters())
        history = ag.fit(twin, xs, ys, loss, optimizer, epochs, seed=0, compile=compile, **options)
        state = [[p.data for p in twin.parameters()], *optimizer.memory, [optimizer.steps]]
        outputs = ag.predict(twin, xs, compile=compile).ravel()
        results.append(np.concatenate([history.loss, history.validation_loss, outputs, *state]))
    assert np.isfinite(results[0]).all()
    np.testing.assert_allclose(*results, rtol=1e-8, atol=1e-11)


@given(
    st.data(),
    st.integers(1, 6),
    st.integers(2, 5),
    st.integers(1, 19),
    st.sampled_from(list(LOSSES)),
)
def test_compiled_equals_eager_on_random_networks(data, nin, nout, rows, loss):
    model = data.draw(check.strategies.networks(nin, nout, max_width=14))
    random = np.random.default_rng(data.draw(st.integers(0, 1000)))
    xs, ys = random.normal(size=(rows, nin)), random.uniform(size=(rows, nout))
    ys = {"hinge": np.sign(ys - 0.5), "cross_entropy": ys.argmax(axis=1)}.get(loss, ys)
    options = {
        "make": data.draw(
            st.sampled_from([lambda p: SGD(p, 1e-3, 0.5), lambda p: Adam(p, 0.01, eps=1e-3)])
        ),
        "batch_size": data.draw(st.none() | st.integers(1, 12)),
        "l2": data.draw(st.sampled_from([0, 0.01])),
    }
    with compiling_for(data.draw(st.sampled_from(TARGETS))):
        assert_paths_agree(model, xs, ys, loss, validation=(xs[:5], ys[:5]), **options)


def dataset(rows, nin, nout):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, nin)), random.normal(size=(rows, nout))


@pytest.mark.parametrize("batch_size", [None, 250])
def test_batches_of_several_tiles(batch_size):
    xs, ys = dataset(401, 3, 2)
    assert_paths_agree(
        MLP(3, [5, 2], "tanh", seed=0), xs, ys, batch_size=batch_size, validation=(xs, ys)
    )


def test_layers_too_wide_for_the_cache():
    assert_paths_agree(MLP(701, [43, 700, 2], init="he", seed=0), *dataset(3, 701, 2), epochs=2)


def test_many_shuffled_epochs_keep_the_eager_order():
    assert_paths_agree(MLP(1, [1], seed=0), *dataset(5, 1, 1), epochs=120, batch_size=2)


class Residual(Module):
    def __init__(self):
        self.first, self.second = Layer(3, 3, activation="tanh", seed=0), Layer(3, 3, seed=1)
        self.last, self.gain = Layer(6, 2, False, seed=2), Value(0.5)

    def __call__(self, x):
        h = [a + self.gain * b for a, b in zip(x, self.first(x), strict=True)]
        return self.last([*self.second(self.second(h)), *h])


class Curve(Module):
    def __init__(self):
        self.a, self.b = Value(1.5), Value(0.3)

    def __call__(self, x):
        return [ag.where(x[0] > 0, self.a * ag.log(x[0] * self.b), self.b), x[1]]


def tied():
    model = MLP(3, [3, 2], "tanh", seed=0)
    model.layers[1].neurons[0].w[1] = model.layers[0].neurons[2].w[0]
    return model


@pytest.mark.parametrize(
    "model",
    [
        Residual,
        Curve,
        tied,
        lambda: MLP(3, [4, 2], ag.exp, lambda z: z, seed=0),
        lambda: MLP(3, [4, 2], lambda z: 0.5, ag.detach, seed=0),
        lambda: MLP(3, [4, 2], lambda z: z * ag.sigmoid(z), ag.sin, seed=0),
        lambda: MLP(3, [4, 2], partial(ag.leaky_relu, slope=Value(0.2)), seed=0),
    ],
)
def test_a_users_own_model_compiles_on_request(model):
    assert_paths_agree(model(), *dataset(13, 3, 2), batch_size=5, l2=0.01)


def test_a_loss_that_reads_the_weights_trains_them():
    found = []
    for compile in False, True:
        model, (xs, ys) = MLP(2, [1], seed=0), dataset(7, 2, 1)
        w = model.parameters()[0]
        ag.fit(
            model,
            xs,
            ys,
            lambda y, t, w=w: abs(y - t) + w * w,
            epochs=5,
            validation=(xs, ys),
            compile=compile,
        )
        found.append(w.data)
    assert found[0] == pytest.approx(found[1], rel=1e-12)


def test_lanes_that_pad_a_batch_leak_nothing():
    # A row of zeros would make this loss NaN.
    xs, ys = np.arange(1.0, 6), np.arange(2.0, 7)
    assert_paths_agree(MLP(1, [1], seed=0), xs, ys, lambda y, t: (ag.log(y) - ag.log(t)) ** 2)


def test_an_infinity_on_a_branch_not_taken_is_not_divergence():
    model = MLP(1, [1, 1, 1], seed=0)
    model.load_state_dict(
        {f"{i}.weight": [[w]] for i, w in ((0, 1e200), (2, -1), (4, 1))}
        | {f"{i}.bias": [0] for i in (0, 2, 4)}
    )
    assert_paths_agree(model, [1e200, -1, -2], [1, 2, 3], batch_size=2)


def test_by_default_only_the_librarys_own_code_is_compiled():
    def is_compiled(model, loss="mse", epochs=300):
        return ag.fit(model, *dataset(10, 3, 2), loss, epochs=epochs, tol=1e300).compiled

    assert is_compiled(MLP(3, [4, 2], ag.tanh))
    assert not is_compiled(MLP(3, [4, 2]), epochs=1)
    assert not is_compiled(MLP(3, [4, 2], lambda z: z))
    assert not is_compiled(MLP(3, [4, 2]), lambda y, t: y[0])
    assert not is_compiled(Residual())
    assert not is_compiled(tied())


@pytest.fixture
def compiled_lines(monkeypatch):
    sizes, code = [], machine.Code
    monkeypatch.setattr(
        machine, "Code", lambda ir, target: sizes.append(str(ir).count("\n")) or code(ir, target)
    )
    return sizes


def test_models_of_one_shape_share_their_code(compiled_lines):
    for seed, rows in (0, 50), (1, 70):
        model = MLP(7, [9, 2], seed=seed)
        ag.fit(
            model,
            *dataset(rows, 7, 2),
            optimizer=SGD(model.parameters(), 1e-3 * rows),
            epochs=1,
            compile=True,
        )
    assert len(compiled_lines) == 1


@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
def test_the_code_does_not_grow_with_a_layers_width(compiled_lines, loss):
    for width in 61, 601:  # Both leave the same remainders when cut into blocks.
        ag.fit(
            MLP(width, [width, width], init="he"),
            np.eye(width)[:9],
            np.eye(width)[:9],
            loss,
            epochs=1,
            compile=True,
        )
    assert compiled_lines[1] < 1.3 * compiled_lines[0]


class Recurrent(Module):
    def __init__(self):
        self.cell = Layer(3, 2, activation="tanh", seed=0)

    def __call__(self, x):
        state = [0, 0]
        for number in x:
            state = self.cell([number, *state])
        return state


def test_a_layer_used_again_and_again_has_code_in_proportion(compiled_lines):
    for length in 2, 8:
        assert_paths_agree(Recurrent(), *dataset(6, length, 2))
    assert compiled_lines[2] < 4.2 * compiled_lines[0]
    with pytest.raises(ag.TraceError, match="limit for compiling is 200"):
        ag.fit(Recurrent(), *dataset(1, 201, 2), compile=True)


def test_a_value_derived_before_training_is_refused():
    model = Curve()
    model.a = model.b * 2
    with pytest.raises(ValueError, match="compute it in __call__"):
        ag.fit(model, *dataset(3, 2, 2), compile=True)
