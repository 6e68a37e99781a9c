import json
import math
import os
import pickle
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd_mini as ag
from autograd_mini.nn import MLP, Layer, Module, Neuron

VERSION_1 = Path(__file__).with_name("version-1.json")  # Never edit it: every release must open it.
TEXT = VERSION_1.read_text()


def bits(model):
    return [p.data.hex() for p in model.parameters()]


def test_a_version_1_file_opens():
    model = ag.load(VERSION_1)
    assert model.input_names == ("left", "right")
    assert [p.data for p in model.parameters()] == [1, 1, 0, 1, 1, -1, 1, -2, 0.1 + 0.2]
    assert ag.predict(model, [[0, 0], [0, 1], [1, 0], [1, 1]]) == pytest.approx(
        [0.3, 1.3, 1.3, 0.3]
    )


@given(
    model=st.sampled_from(
        [MLP(2, [3, 2], "gelu", "sigmoid"), Layer(2, 2, activation="tanh"), Neuron(2)]
    ),
    data=st.data(),
)
def test_weights_come_back_bit_for_bit(tmp_path_factory, model, data):
    for p in model.parameters():
        p.data = data.draw(st.floats(allow_nan=False, allow_infinity=False))
    path = tmp_path_factory.mktemp("saved") / "model.json"
    ag.save(model, path)
    assert (repr(ag.load(path)), bits(ag.load(path))) == (repr(model), bits(model))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_opens(tmp_path, encoding):
    (tmp_path / "m.json").write_text(TEXT, encoding, newline="\r\n")
    assert bits(ag.load(tmp_path / "m.json")) == bits(ag.load(VERSION_1))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEXT[:100], "truncated"),
        ("", "truncated"),
        ("[" * 10**6, "truncated"),
        ('{"layers": []}', "not a saved model"),
        ("[1]", "not a saved model"),
        (TEXT.replace('"version": 1', '"version": 3'), "version 3, newer"),
        (TEXT.replace('"outputs": 2', '"outputs": 1000000000'), "layer 1 states"),
        (TEXT.replace("[[1.0, -2.0]]", "[[1.0]]"), "layer 2 states"),
        (TEXT.replace("-2.0", "NaN"), "finite"),
        (TEXT.replace("-2.0", '"-2"'), "finite"),
        (TEXT.replace("-2.0", "1" + "0" * 400), "finite"),
        (TEXT.replace('"relu"', '"eval"'), "activation 'eval'"),
        (TEXT.replace('"MLP"', '"Layer"'), "more than one"),
        (
            json.dumps(json.loads(TEXT) | {"layers": json.loads(TEXT)["layers"][::-1]}),
            "2 inputs but is given 1",
        ),
    ],
    ids=lambda each: each[-20:],
)
def test_a_bad_file_names_the_cause(tmp_path, text, words):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(ValueError, match=words):
        ag.load(tmp_path / "m.json")


def tied():
    model = MLP(1, [2])
    model.layers[0].neurons[1].w = model.layers[0].neurons[0].w
    return model


@pytest.mark.parametrize(
    "model", [Module(), type("Own", (MLP,), {})(1, [1]), MLP(1, [1, 1], ag.sin), tied()]
)
def test_what_the_format_cannot_describe_is_refused(tmp_path, model):
    with pytest.raises(ValueError, match="state_dict"):
        ag.save(model, tmp_path / "m.json")
    assert not any(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "m.json"
    path.write_text(TEXT)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        ag.save(MLP(1, [1]), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], TEXT)


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch(0o600)
    link.symlink_to(real)
    ag.save(MLP(1, [1]), link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, len(ag.load(real).layers)) == (
        True,
        0o600,
        1,
    )


def test_a_file_whose_whole_numbers_were_rewritten_opens(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(json.loads(TEXT, parse_int=float)))
    assert bits(ag.load(tmp_path / "m.json")) == bits(ag.load(VERSION_1))


def test_a_read_only_file_is_left_alone(tmp_path):
    path = tmp_path / "m.json"
    path.write_text(TEXT)
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"read-only.*m\.json"):
        ag.save(MLP(1, [1]), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], TEXT)


def test_a_read_only_folder_is_reported_with_the_users_path():
    model, user = MLP(1, [1]), os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o555)
        os.seteuid(user or 65534)  # Root may write anywhere.
        try:
            with pytest.raises(PermissionError, match="make its folder writable") as caught:
                ag.save(model, f"{folder}/m.json")
        finally:
            os.seteuid(user)
    assert caught.value.filename == f"{folder}/m.json"


def pickled_by(release):
    """Never make these files again: every release must open them.

    For each optimiser: a (model, optimizer) `pair` after 3 epochs of the fit below, its weights
    `now`, and those that the same release reached 4 epochs `later`.
    """
    return pickle.loads(Path(__file__).with_name(f"release-{release}.pickle").read_bytes())


@pytest.fixture(params=["0.1.0", "0.2.0"])
def released(request):
    return pickled_by(request.param)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Adam", {"lr": 0.05, "betas": (0.8, 0.99), "eps": 1e-6}),
        ("SGD", {"lr": 0.2, "momentum": 0.5}),
    ],
)
def test_a_run_paused_by_a_release_trains_on(released, kind, settings, compile):
    model, optimizer = released[kind]["pair"]
    assert {name: getattr(optimizer, name) for name in settings} == settings
    assert [p.data for p in model.parameters()] == released[kind]["now"]
    assert (model.parameters()[0].label, optimizer.steps) == ("w1[1,1]", 3)
    xs, ys = [[1, 1], [1, 0], [0, 1], [0, 0]], [0, 1, 1, 0]
    history = ag.fit(model, xs, ys, "mse", optimizer, 4, l2=0.01, compile=compile)
    assert (history.compiled, optimizer.steps) == (compile, 7)
    assert [p.data for p in model.parameters()] == pytest.approx(released[kind]["later"], rel=1e-12)


def test_a_graph_pickled_by_a_release_still_differentiates(released):
    out, x, y = released["graph"]  # tanh(xy − 1)·x + (xy + 2y) at (0.5, 3), after a backward().
    t = math.tanh(0.5)
    slopes = [t + 1.5 * (1 - t * t) + 3, 0.25 * (1 - t * t) + 2.5]
    assert (out.op, out.label, x.label, out.data) == ("add", "out", "x", pytest.approx(t / 2 + 7.5))
    assert [x.grad, y.grad] == pytest.approx(slopes, rel=1e-14)
    (2 * out).backward()
    assert [x.grad / 3, y.grad / 3] == pytest.approx(slopes, rel=1e-14)


def test_a_module_pickled_with_arrays_of_values_trains_on():
    model, optimizer = pickled_by("0.2.0")["arrays"]  # w = [[1, 2], [3, 4]], mixed = [5, 6.0]
    assert list(model.state_dict()) == ["w.0.0", "w.0.1", "w.1.0", "w.1.1", "mixed.0"]
    (model.w @ model.mixed).sum().backward()
    optimizer.step()
    assert ag.plain(model.w).tolist() == [[0.5, 1.4], [2.5, 3.4]]
    assert (ag.plain(model.mixed).tolist(), model.w[0, 0].label) == ([4.6, 6], "a")


def test_a_compiled_function_pickled_by_a_release_compiles_again():
    slope = pickled_by("0.2.0")["compiled"]
    assert ([slope(0.0) for _ in range(3)], slope.stats.native) == ([1, 1, 1], 1)
