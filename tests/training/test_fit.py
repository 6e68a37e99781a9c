import math
import os
import pickle
import signal
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import special

import autograd_mini as ag
from autograd_mini.nn import MLP, SGD, Adam

XS, YS = [[1, 1], [1, 0], [0, 1], [0, 0]], [0, 1, 1, 0]
RANDOM = np.random.default_rng(0)
POINTS, LABELS = RANDOM.normal(size=(11, 2)), RANDOM.integers(0, 3, 11)
ONE_HOT = np.eye(3)[LABELS]


def numbers(model):
    return [p.data for p in model.parameters()]


def xor_model(hidden=4, seed=0):
    return MLP(2, [hidden, 1], "sigmoid", "sigmoid", seed)


def test_fit_is_the_loop_that_one_would_write(compile):
    fitted, by_hand = xor_model(), xor_model()
    history = ag.fit(
        fitted, XS, YS, "sse", SGD(fitted.parameters(), 0.5), 20, l2=0.01, compile=compile
    )
    losses = []
    for _ in range(20):
        by_hand.zero_grad()
        loss = sum((by_hand(x) - y) ** 2 for x, y in zip(XS, YS, strict=True))
        (
            loss + 0.01 * sum(w * w for layer in by_hand.layers for n in layer.neurons for w in n.w)
        ).backward()
        losses.append(loss.data)
        for p in by_hand.parameters():
            p.data -= 0.5 * p.grad
    assert (history.stopped, history.compiled) == ("epochs", compile)
    assert history.loss + numbers(fitted) == pytest.approx(losses + numbers(by_hand), rel=1e-12)


@pytest.mark.parametrize(
    ("loss", "ys", "formula"),
    [
        ("sse", ONE_HOT, lambda z: np.sum((z - ONE_HOT) ** 2)),
        ("sae", ONE_HOT, lambda z: np.sum(abs(z - ONE_HOT))),
        ("mse", ONE_HOT, lambda z: np.mean((z - ONE_HOT) ** 2)),
        ("bce", ONE_HOT, lambda z: -np.mean(np.log(special.expit(z * (2 * ONE_HOT - 1))))),
        ("hinge", 2 * ONE_HOT - 1, lambda z: np.mean(np.maximum(0, 1 - z * (2 * ONE_HOT - 1)))),
        ("cross_entropy", LABELS, lambda z: -np.sum(ONE_HOT * special.log_softmax(z, 1)) / 11),
        ("cross_entropy", ONE_HOT, lambda z: -np.sum(ONE_HOT * special.log_softmax(z, 1)) / 11),
        (lambda z, t: (z[0] - t) ** 4, LABELS, lambda z: np.mean((z[:, 0] - LABELS) ** 4)),
    ],
)
def test_each_loss_has_its_reduction(loss, ys, formula, compile):
    model = MLP(2, [3], seed=0)
    before = formula(POINTS @ model.state_dict()["0.weight"].T)
    options = {"batch_size": 4, "validation": (POINTS, ys), "compile": compile}
    history = ag.fit(model, POINTS, ys, loss, SGD(model.parameters(), 1e-300), 1, **options)
    assert history.loss + history.validation_loss == pytest.approx([before, before], rel=1e-13)


@pytest.mark.parametrize("loss", ["bce", "mse"])
def test_a_smooth_loss_is_right_to_third_order_at_zero(loss):
    from autograd_mini.nn.losses import LOSSES

    f, found = lambda z: LOSSES[loss].score(z, 1.0), []
    for _ in range(3):
        f = ag.grad(f)
        found.append(f(0.0))
    assert found == {"bce": [-0.5, 0.25, 0], "mse": [-2, 2, 0]}[loss]


def test_xor_is_learned_from_99_seeds_in_100():
    def is_learned(seed):
        model = xor_model(seed=seed)
        ag.fit(model, XS, YS, "sse", SGD(model.parameters(), 0.5), 10_000)
        return abs(ag.predict(model, XS) - YS).max() <= 0.025

    assert sum(map(is_learned, range(100))) >= 99


@pytest.mark.parametrize(
    ("xs", "ys"),
    [
        (tuple(map(tuple, XS)), tuple(YS)),
        (np.array(XS), np.array(YS)[:, None]),
        (np.asfortranarray(XS, ">f4"), np.array(YS, bool)),
        (np.array(XS, float).repeat(2, 1)[:, ::2], [[y] for y in YS]),
        (pd.DataFrame(XS, index=[9, 7, 5, 3]), pd.Series(YS)),
        (pd.DataFrame(XS, dtype="Int64"), pd.DataFrame(YS)),
        (pd.DataFrame(XS).astype({0: bool}), pd.Series(YS, dtype="category")),
        ([list(map(ag.Value, x)) for x in XS], list(map(Decimal, YS))),
    ],
)
def test_every_container_gives_the_same_result(xs, ys, compile):
    histories = [
        ag.fit(xor_model(), *data, epochs=3, compile=compile) for data in ((xs, ys), (XS, YS))
    ]
    assert histories[0].loss == histories[1].loss


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"xs": [[1, 1], [1, 0], [0], [0, 0]]}, "row 2 of xs"),
        ({"ys": [0, 1]}, "4 rows but ys has 2"),
        ({"xs": [], "ys": []}, "xs is empty"),
        ({"xs": [*XS[:3], [0, "0"]]}, "row 3 of xs holds '0'"),
        ({"ys": [0, math.nan, 1, 0]}, "row 1 of ys has nan"),
        ({"ys": [0, 1, None, 0]}, "row 2 of ys holds None"),
        ({"xs": pd.DataFrame([*XS[:3], [0, None]], dtype="Int64")}, "row 3 of xs"),
        ({"ys": np.ma.array(YS, mask=[0, 1, 0, 0])}, "row 1 of ys"),
        ({"xs": [1, 2, 3, 4]}, "takes 2 inputs"),
        ({"ys": np.ones((4, 2))}, "1 output"),
        ({"xs": {"a": 1}}, "xs must be"),
        ({"loss": "rmse"}, "unknown loss"),
        ({"loss": "hinge"}, "row 0 of ys.*-1 and 1"),
        ({"loss": "bce", "ys": [0, 1, 2, 0]}, "row 2 of ys"),
        ({"loss": "cross_entropy"}, 'use "bce"'),
        ({"loss": "bce", "model": xor_model()}, "already a sigmoid"),
        (
            {"loss": "cross_entropy", "model": MLP(2, [2]), "ys": [0, 1, 2, 0.5]},
            "row 2 of ys.*0 to 1",
        ),
        ({"optimizer": SGD(MLP(2, [2, 1], seed=0).parameters())}, "not this model's"),
        ({"optimizer": "sgd"}, "optimizer"),
        ({"epochs": -1}, "epochs"),
        ({"epochs": 2.5}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"l2": -1}, "l2"),
        ({"tol": "small"}, "tol"),
        ({"patience": 3}, "validation"),
        ({"validation": 0.2}, "validation"),
        ({"validation": (XS, [0, 1, 1, math.inf])}, "row 3 of the validation ys"),
        ({"compile": "yes"}, "compile"),
    ],
)
def test_bad_input_is_named_before_any_weight_changes(arguments, words):
    arguments = {"model": MLP(2, [2, 1], seed=0), "xs": XS, "ys": YS} | arguments
    before = numbers(arguments["model"])
    with pytest.raises((ValueError, TypeError), match=words):
        ag.fit(**arguments)
    assert numbers(arguments["model"]) == before


def test_divergence_names_the_epoch_and_the_op_and_keeps_finite_weights(compile):
    # Each step multiplies w + b by 1 − 2·2·lr ≈ −4e200, so its square overflows in epoch 2.
    model, twin = MLP(1, [1], seed=0), MLP(1, [1], seed=0)
    with pytest.raises(ag.DivergenceError, match=r"epoch 2: mul\(.* is inf"):
        ag.fit(model, [1], [0], "sse", SGD(model.parameters(), 1e200), 100, compile=compile)
    ag.fit(twin, [1], [0], "sse", SGD(twin.parameters(), 1e200), 1, compile=False)
    assert numbers(model) == pytest.approx(numbers(twin), rel=1e-12)


def test_ctrl_c_leaves_the_weights_of_a_whole_step(compile):
    model, twin = xor_model(), xor_model()
    optimizer = Adam(model.parameters(), 1e-6)
    ag.fit(model, XS, YS, "sse", optimizer, 1, compile=compile)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            ag.fit(model, XS, YS, "sse", optimizer, 10**12, compile=compile)
    finally:
        signal.signal(signal.SIGALRM, previous)
    ag.fit(twin, XS, YS, "sse", Adam(twin.parameters(), 1e-6), optimizer.steps, compile=compile)
    assert numbers(model) == numbers(twin)


def test_tol_stops_at_the_first_epoch_that_meets_it(compile):
    model = xor_model()
    history = ag.fit(
        model, XS, YS, "sse", SGD(model.parameters(), 2), 10**6, tol=0.5, compile=compile
    )
    assert history.stopped == "tol"
    assert history.loss[-1] <= 0.5 < min(history.loss[:-1])


def test_patience_restores_the_best_weights(compile):
    # Training pulls the output from 0 towards 1, past the held-out target.
    model = MLP(1, [1], seed=0)
    options = {"validation": ([0], [0.5]), "patience": 4, "compile": compile}
    history = ag.fit(model, [0], [1], "mse", SGD(model.parameters(), 0.05), 100, **options)
    assert (history.stopped, history.best_epoch, history.epochs) == ("patience", 7, 11)
    assert model([0]).data == pytest.approx(1 - 0.9**7)


def test_a_callback_sees_the_present_state_and_can_steer(compile):
    model, seen = MLP(1, [1], seed=0), []
    optimizer = SGD(model.parameters(), 0.25)

    def callback(history):
        seen.append((model([0]).data, optimizer.steps))
        optimizer.lr /= 2
        if history.epochs == 2:
            model.layers[0].neurons[0].b.data = 0
        return history.epochs == 3

    history = ag.fit(model, [0], [1], "sse", optimizer, 10, callback=callback, compile=compile)
    assert (seen, history.stopped) == ([(0.5, 1), (0.625, 2), (0.125, 3)], "callback")


def test_parameters_outside_the_optimiser_stay_frozen(compile):
    model = xor_model()
    before = numbers(model)
    ag.fit(
        model,
        XS,
        YS,
        optimizer=Adam(model.layers[1].parameters()[::-1]),
        epochs=3,
        l2=0.1,
        compile=compile,
    )
    assert [a == b for a, b in zip(numbers(model), before, strict=True)] == [True] * 12 + [
        False
    ] * 5


def test_the_progress_bar_is_shown_on_request_only(capsys):
    ag.fit(xor_model(), XS, YS, epochs=2)
    assert capsys.readouterr().err == ""
    ag.fit(xor_model(), XS, YS, epochs=2, progress=True)
    assert "epoch" in capsys.readouterr().err


def test_predict_has_a_row_for_each_row(compile):
    for model, shape in (MLP(2, [1]), (11,)), (MLP(2, [3]), (11, 3)):
        expected = POINTS @ model.state_dict()["0.weight"].T
        np.testing.assert_allclose(
            ag.predict(model, POINTS, compile=compile), expected.reshape(shape), atol=1e-15
        )


def test_a_callback_sees_the_gradient_of_the_last_step(compile):
    model, seen = MLP(1, [1], seed=0), []
    bias = model.parameters()[1]
    options = {"callback": lambda _: seen.append(bias.grad), "compile": compile}
    ag.fit(model, [0], [1], "sse", SGD(model.parameters(), 0.25), 2, **options)
    assert (seen, bias.grad) == ([-2, -1], 0)


def test_a_callback_may_not_replace_a_parameter(compile):
    model = MLP(1, [1])
    with pytest.raises(ValueError, match="may not replace"):
        ag.fit(
            model,
            [0],
            [1],
            callback=lambda _: model.layers[0].neurons[0].w.insert(0, ag.Value(0)),
            compile=compile,
        )


def test_the_best_weights_are_restored_after_divergence_too(compile):
    model = MLP(1, [1], seed=0)
    options = {"validation": ([0], [1]), "patience": 1000, "compile": compile}
    with pytest.raises(ag.DivergenceError):
        ag.fit(model, [0], [1], "sse", SGD(model.parameters(), 50), 1000, **options)
    assert model([0]).data == 100


def test_a_frames_columns_are_read_by_name_even_after_saving(tmp_path):
    frame, model = pd.DataFrame(POINTS, columns=["a", "b"]), MLP(2, [1], seed=0)
    history = ag.fit(model, frame, LABELS, epochs=1, validation=(frame[["b", "a"]], LABELS))
    ag.save(model, tmp_path / "m.json")
    outputs = ag.predict(ag.load(tmp_path / "m.json"), frame[["b", "a"]])
    assert outputs.tolist() == ag.predict(model, POINTS).tolist()
    assert history.validation_loss == [pytest.approx(np.mean((outputs - LABELS) ** 2))]


class Scaled(ag.nn.Module):
    def __init__(self, form):
        self.w, self.form = ag.Value(0), form

    def __call__(self, x):
        return self.form(self.w, x)


@pytest.mark.parametrize(
    "form",
    [
        lambda w, x: ag.compile(lambda x: w * x)(x[0]),
        lambda w, x: ag.grad(lambda t: w * t * t / 2)(x[0]),
        lambda w, x: w * ag.tanh(x[0] / x[1]),
    ],
    ids=["compiled inside", "differentiated inside", "divides by zero"],
)
def test_a_users_model_keeps_its_gradient(form, compile):
    model = Scaled(form)
    ag.fit(model, [[1, 0]], [3], "sse", SGD(model.parameters(), 0.5), 1, compile=compile)
    assert model.w.data == 3


def test_divergence_carries_the_epochs_that_finished(compile):
    model = MLP(1, [1], seed=0)
    with pytest.raises(ag.DivergenceError, match="epoch 4") as caught:
        ag.fit(model, [0], [1], "sse", SGD(model.parameters(), 50.5), 100, compile=compile)
    history = pickle.loads(pickle.dumps(caught.value)).history
    assert history.loss == pytest.approx([1, 1e4, 1e8, 1e12])


@pytest.mark.parametrize("patience", [None, 2, 100])
def test_a_validation_loss_that_is_never_finite_is_an_error(patience, compile):
    model = Scaled(lambda w, x: w * ag.log(x[0]))
    options = {"validation": ([1, -1], [0, 0]), "patience": patience, "compile": compile}
    with pytest.raises(ag.DivergenceError, match=r"validation loss.*row 1 ") as caught:
        ag.fit(model, [2], [1], epochs=5, **options)
    assert (caught.value.history.epochs, caught.value.history.stopped) == (
        min(patience or 5, 5),
        None,
    )


@pytest.mark.parametrize("progress", [None, False, True])
def test_fit_needs_no_stderr(monkeypatch, progress):
    monkeypatch.setattr(sys, "stderr", None)
    assert ag.fit(xor_model(), XS, YS, epochs=2, progress=progress).epochs == 2


def test_fit_leaves_the_start_method_open_and_needs_no_compiler():
    program = """
import multiprocessing, sys
sys.modules["llvmlite"] = None
import autograd_mini as ag
for progress in False, None, True:
    print(ag.fit(ag.nn.MLP(1, [1]), [0], [1], epochs=10**6, tol=9, progress=progress))
multiprocessing.set_start_method("spawn")
"""
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.count("compiled=False") == 3
