import copy
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd_mini as ag
from autograd_mini import Value, check
from autograd_mini.jit.emit import library
from autograd_mini.jit.emit import rows as emitted
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.record.bodies import StepPaths
from autograd_mini.jit.run import threads
from autograd_mini.nn import MLP, SGD, Adam, Layer, Module
from autograd_mini.nn.losses import LOSSES
from autograd_mini.training import native
from autograd_mini.training.eager import EagerRunner
from autograd_mini.training.native import NativeRunner
from tests.jit.targets import TARGETS, compiling_for


def assert_paths_agree(
    model, xs, ys, loss="mse", make=lambda p: SGD(p, 0.01, 0.5), epochs=3, redone=0, **options
):
    """`redone` is how many native steps may be taken again in Python."""
    results = []
    for compile, twin in (False, copy.deepcopy(model)), (True, model):
        optimizer = make(twin.parameters())
        with mock.patch.object(
            NativeRunner, "step", autospec=True, side_effect=EagerRunner.step
        ) as spy:
            history = ag.fit(
                twin, xs, ys, loss, optimizer, epochs, seed=0, compile=compile, **options
            )
        assert (history.compiled, spy.call_count <= redone) == (compile, True)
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
def test_a_users_own_model_compiles(model):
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
    assert_paths_agree(model, [1e200, -1, -2], [1, 2, 3], batch_size=2, redone=3)


def test_by_default_all_that_pays_is_compiled():
    def is_compiled(model, loss="mse", epochs=900):
        return ag.fit(model, *dataset(10, 3, 2), loss, epochs=epochs, tol=1e300).compiled

    assert not is_compiled(MLP(3, [4, 2]), epochs=1)
    assert is_compiled(MLP(3, [4, 2], lambda z: z), lambda y, t: y[0])
    assert is_compiled(Residual())
    assert is_compiled(tied())


@pytest.fixture
def compiled_lines(monkeypatch):
    sizes, code = [], machine.Code
    library.forget()
    monkeypatch.setattr(
        machine, "Code", lambda ir, target: sizes.append(str(ir).count("\n")) or code(ir, target)
    )
    return sizes


def test_models_of_one_shape_share_their_code(compiled_lines):
    for seed, rows in (0, 50), (1, 70):
        compiled_lines.clear()
        model = MLP(7, [9, 2], seed=seed)
        optimizer = SGD(model.parameters(), 1e-3 * rows)
        ag.fit(model, *dataset(rows, 7, 2), optimizer=optimizer, epochs=1, compile=True)
        assert bool(compiled_lines) == (seed == 0)


class Deep(Module):
    def __init__(self, width, depth):
        self.layers = [Layer(width, width, activation="tanh", seed=i) for i in range(depth)]

    def __call__(self, x):
        for layer in self.layers:
            x = [a + 0.1 * b for a, b in zip(x, layer(x), strict=True)]
        return x


@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
def test_the_code_grows_with_neither_width_nor_depth(compiled_lines, loss):
    sizes = []
    for width, depth in (49, 2), (145, 2), (49, 12):  # The widths leave the same remainders.
        library.forget()
        compiled_lines.clear()
        ag.fit(
            Deep(width, depth), np.eye(width)[:9], np.eye(width)[:9], loss, epochs=1, compile=True
        )
        sizes.append(sum(compiled_lines))
    assert max(sizes) < 1.3 * sizes[0]


class Recurrent(Module):
    def __init__(self, loop):
        self.cell, self.out, self.loop = (
            Layer(8, 7, activation="tanh", init="glorot", seed=0),
            Layer(7, 2, seed=1),
            loop,
        )

    def __call__(self, x):
        return self.out(self.loop(lambda s, v: (self.cell([v, *s]), None), [0] * 7, x)[0])


class Embedding(Module):
    def __init__(self):
        self.table = [neuron.w for neuron in Layer(3, 5, seed=0).neurons]
        self.mlp = MLP(6, [8, 2], "tanh", seed=0)

    def __call__(self, tokens):
        return self.mlp([v for token in tokens for v in ag.take(self.table, token)])


class Convolution(Module):
    def __init__(self):
        self.filters, self.out = Layer(4, 2, seed=0), Layer(18, 2, False, seed=1)

    def __call__(self, image):
        corners = [(i, j) for i in range(3) for j in range(3)]
        patches = [[*image[i][j : j + 2], *image[i + 1][j : j + 2]] for i, j in corners]
        return self.out([v for patch in patches for v in self.filters(patch)])


class Branching(Module):
    def __init__(self):
        self.a, self.b = Value(0.5), Value(-0.4)

    def __call__(self, x):
        z = self.a * Value(x[0]) + self.b
        return [ag.log(z) if z > 0.01 else z * x[1], self.b if x[0] < 2.2 else self.a]


@pytest.mark.parametrize(
    ("model", "xs"),
    [
        (lambda: Recurrent(ag.scan), dataset(30, 4, 2)[0]),
        (lambda: Recurrent(ag.scan), dataset(30, 40, 2)[0]),
        (Embedding, np.random.default_rng(0).integers(5, size=(30, 2))),
        (Convolution, dataset(30, 16, 2)[0].reshape(30, 4, 4)),
        (Branching, np.r_[dataset(29, 2, 2)[0][:16], [[3, 1]], dataset(13, 2, 2)[0]]),
    ],
)
def test_loops_tokens_images_and_branches_train_natively(model, xs):
    ys = dataset(30, 1, 2)[1]
    assert_paths_agree(
        model(), xs, ys, batch_size=11, validation=(xs[::-1] * (xs.dtype == int or 1.5), ys)
    )


class Remembering(Recurrent):
    """Its loop's step keeps each state in a list, which the output then reads."""

    def __call__(self, x):
        states = []

        def step(s, v):
            states.append(s := self.cell([v, *s]))
            return s, None

        ag.scan(step, [0] * 7, x)
        return self.out([ag.mean(column) for column in zip(*states, strict=True)])


def test_a_step_that_appends_to_a_list_of_its_row_is_run_every_time():
    assert_paths_agree(Remembering(ag.scan), *dataset(12, 40, 2), batch_size=5)


def test_a_token_out_of_range_raises_as_in_python():
    with pytest.raises(IndexError), pytest.warns(ag.NotCompiledWarning):
        ag.fit(
            Embedding(), [[0, 1]] * 40 + [[1, 5]] + [[2, 2]] * 40, np.ones((81, 2)), compile=True
        )


def test_an_error_that_only_a_trace_provokes_does_not_steer_the_loss():
    def loss(output, target):
        try:
            weight = 1 + np.isnan(np.array([target]))[0]
        except TypeError:
            weight = 100
        return weight * (output - target) ** 2

    eager = ag.fit(MLP(2, [1], seed=0), *dataset(9, 2, 1), loss, epochs=2, compile=False)
    with pytest.warns(ag.NotCompiledWarning):
        found = ag.fit(MLP(2, [1], seed=0), *dataset(9, 2, 1), loss, epochs=2, compile=True)
    assert found.loss == eager.loss


class Dropout(Module):
    def __init__(self):
        self.layer, self.random, self.rate = Layer(3, 2, seed=0), np.random.default_rng(0), 0.0

    def __call__(self, x):
        return self.layer([v * (self.random.random() > self.rate) for v in x] if self.rate else x)


@pytest.mark.parametrize("starts_at", [0, 2])
def test_dropout_draws_anew_also_when_a_callback_turns_it_on(starts_at):
    found = []
    for compile in False, True:
        model = Dropout()
        model.rate = 0.5 * (starts_at == 0)

        def turn_on(history, model=model):
            model.rate = 0.5 * (history.epochs >= starts_at)

        with pytest.warns(ag.NotCompiledWarning, match="random") if compile else nullcontext():
            found.append(
                ag.fit(model, *dataset(9, 3, 2), epochs=5, callback=turn_on, compile=compile).loss
            )
    np.testing.assert_allclose(*found, rtol=1e-10)


def test_any_count_of_threads_trains_to_the_same_bits(monkeypatch):
    found, used, start = set(), [], threads.run
    monkeypatch.setattr(
        threads, "run", lambda f, workers: used.append(len(workers)) or start(f, workers)
    )
    for count in 1, 2, 3:
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))
        model, used[:] = MLP(3, [30, 30, 2], "tanh", seed=0), []
        history = ag.fit(model, *dataset(9001, 3, 2), epochs=2, batch_size=5000, seed=0)
        found.add((*history.loss, *[p.data for p in model.parameters()]))
        assert max(used) == count
    assert len(found) == 1


def test_a_value_derived_before_training_is_refused():
    model = Curve()
    model.a = model.b * 2
    with pytest.raises(ValueError, match="compute it in __call__"):
        ag.fit(model, *dataset(3, 2, 2), compile=True)


def test_ctrl_c_while_a_new_path_is_compiled_leaves_the_weights_whole():
    class Late(Module):
        def __init__(self):
            self.w = Value(1.0)

        def __call__(self, x):
            return self.w * x[0] if self.w < 1.5 else 2 * self.w

    def load_once(runner):
        if loads:
            raise KeyboardInterrupt
        loads.append(load(runner))

    model, loads, load = Late(), [], NativeRunner._load
    with mock.patch.object(NativeRunner, "_load", load_once), pytest.raises(KeyboardInterrupt):
        ag.fit(model, [1.0] * 5, [9.0] * 5, epochs=500, compile=True)
    assert 1.5 <= model.w.data < 1.52


def test_a_product_applies_the_relu_after_it():
    xs = np.random.default_rng(0).normal(size=(50, 4))
    models = [MLP(4, [16, 16, 1], seed=0) for _ in range(2)]
    with mock.patch.object(native, "Batches", wraps=native.Batches) as made:
        for model, compile in zip(models, [True, False], strict=True):
            ag.fit(model, xs, xs.prod(axis=1), epochs=5, compile=compile)
    assert str(made.call_args.args[0].kind.body.tape).count(", relu]") == 2
    np.testing.assert_allclose(*[[p.data for p in m.parameters()] for m in models], rtol=1e-9)


class Skipping(Module):
    def __init__(self):
        self.layer = Layer(20, 3, "tanh", seed=0)

    def __call__(self, x):
        return ag.sum(self.layer(x)) + x[7]


@pytest.mark.parametrize(
    ("model", "is_copied"), [(MLP(20, [3, 1], "tanh", seed=0), True), (Skipping(), False)]
)
def test_a_whole_batch_is_put_in_panels_once_if_products_alone_read_it(model, is_copied):
    with mock.patch.object(emitted, "Tiles", wraps=emitted.Tiles) as tiles:
        library.forget()
        assert_paths_agree(model, *dataset(301, 20, 1))
    assert bool(tiles.call_args_list[0].args[0].body.table_pitch) == is_copied


def test_a_callback_may_change_the_data_in_place():
    losses = []
    for compile in False, True:
        xs, ys = dataset(9, 20, 1)
        model, halve = MLP(20, [3, 1], "tanh", seed=0), lambda *_, xs=xs: xs.fill(xs[0, 0] / 2)
        losses.append(ag.fit(model, xs, ys, epochs=3, callback=halve, compile=compile).loss)
    np.testing.assert_allclose(*losses, rtol=1e-10)


def test_a_draw_by_another_thread_during_a_trial_does_not_end_compiling(monkeypatch):
    def disturbed(*arguments):
        if not draws:
            draws.append(ThreadPoolExecutor().submit(random.random).result())
        return trial(*arguments)

    draws, trial = [], StepPaths._new_trial
    monkeypatch.setattr(StepPaths, "_new_trial", disturbed)
    assert ag.fit(MLP(2, [3, 1]), *dataset(9, 2, 1), epochs=1, compile=True).compiled
    assert draws
