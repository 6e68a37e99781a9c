import copy
import json
import pickle
import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import check
from autograd_mini.nn import MLP, Adam, Dropout, Embedding, Layer, LayerNorm, Module, Sequential

TOKENS = np.random.default_rng(0).integers(0, 7, (60, 3))
TARGETS = np.sin(TOKENS.sum(axis=1))


def model_of_tokens():
    return Sequential(
        Embedding(7, 4, seed=0), LayerNorm(12), Layer(12, 16, seed=1, init="he"),
        Dropout(0.3, seed=2), Sequential(MLP(16, [8, 1], seed=3, init="he")),
    )  # fmt: skip


def weights(model):
    return [p.data for p in model.parameters()]


def test_an_embedding_gives_its_vectors_end_to_end():
    embedding = Embedding(5, 2, seed=0)
    assert embedding(3) == embedding.weight[3]
    assert embedding(np.array([4.0, 0.0])) == embedding.weight[4] + embedding.weight[0]
    ag.sum(embedding([1, 1, 2])).backward()
    assert [row[0].grad for row in embedding.weight] == [0, 2, 1, 0, 0]


@pytest.mark.parametrize("token", [-1, 5, 0.5, "a", float("nan")])
def test_an_embedding_refuses_what_is_no_token(token):
    with pytest.raises(IndexError, match=r"from 0 to 4|whole number"):
        Embedding(5, 2)([0, token])


def test_layer_norm_has_its_closed_form():
    norm, x = LayerNorm(4), np.array([1.0, 2.0, 4.0, 9.0])
    norm.load_state_dict({"weight": np.arange(4.0), "bias": np.ones(4)})
    expected = (x - x.mean()) / np.sqrt(x.var() + 1e-5) * np.arange(4) + 1
    np.testing.assert_allclose(ag.plain(norm(x)), expected, rtol=1e-14)
    with pytest.raises(ValueError, match="takes 4 inputs but was given 3"):
        norm(x[:3])


def test_dropout_s_draws_are_independent_and_keep_the_mean():
    dropout = Dropout(0.3, seed=0)
    rows = np.array([dropout([1.0] * 40) for _ in range(5000)])
    assert set(rows.ravel()) == {0, 1 / 0.7}
    # Each of these has the standard deviation 1 if the draws are independent.
    z = ((rows == 0) - 0.3) / np.sqrt(0.3 * 0.7)
    pairs = (z.T @ z)[np.triu_indices(40, 1)]
    for sums in z.sum(axis=0), pairs, (z[1:].T @ z[:-1]).ravel():
        assert abs(sums / np.sqrt(5000)).max() < 5
    assert statistics.pstdev(z.sum(axis=1)) == pytest.approx(np.sqrt(40), rel=0.05)


def test_dropout_follows_its_seed_and_keeps_the_shape():
    def draw(seed):
        return Dropout(0.5, seed)([[1.0] * 20] * 2)

    assert draw(0) == draw(0) != draw(1)
    assert Dropout(0.5, 0)(np.ones((2, 20))).tolist() == draw(0)
    assert Dropout(0.5)(ag.Value(1)).data in (0, 2)
    with pytest.raises(ValueError, match="below 1"):
        Dropout(1)


def test_eval_and_train_reach_every_module():
    model = model_of_tokens()
    assert model.eval() is model
    assert not model[4][0].layers[0].training
    assert model(TOKENS[0]).data == model(TOKENS[0]).data
    assert len({model.train()(TOKENS[0]).data for _ in range(5)}) > 1
    with pytest.raises(TypeError, match=r"ag\.fit"):
        model.train(TOKENS)


def test_predict_has_dropout_off_in_every_thread_and_leaves_the_mode(compile):
    model = model_of_tokens()
    expected = [copy.deepcopy(model).eval()(row).data for row in TOKENS[:20]]
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: ag.predict(model, TOKENS[:20], compile=compile), range(4)):
            np.testing.assert_allclose(found, expected)
    assert model.training
    assert model[3].training


def test_the_slopes_of_the_new_modules_are_right():
    assert check.check_model(model_of_tokens().eval(), TOKENS[:3], TARGETS[:3])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 16, "callback": lambda _: None, "l2": 0.01}]
)
def test_fit_with_dropout_is_the_same_compiled(options):
    held_out, runs = (TOKENS[50:], TARGETS[50:]), []
    for compile in False, True:
        model = model_of_tokens().eval()
        for _ in range(2):
            history = ag.fit(
                model, TOKENS[:50], TARGETS[:50], epochs=2, seed=0, validation=held_out,
                compile=compile, **options,
            )  # fmt: skip
        assert history.compiled == compile
        assert not model.training
        assert history.validation_loss[-1] == pytest.approx(ag.loss(model, *held_out).data)
        runs.append([*history.loss, *weights(model), model[3].clock.data])
    np.testing.assert_allclose(*runs, rtol=1e-7)


def test_under_fit_each_step_row_and_call_has_its_own_draws(compile):
    class Twice(Module):
        def __init__(self):
            self.dropout, self.w = Dropout(0.5, seed=0), ag.Value(1.0)

        def __call__(self, row):
            return self.w * self.dropout(self.dropout(row[0]))

    ones = np.ones(400)
    losses = ag.fit(Twice(), ones, 0 * ones, lr=0, epochs=20, compile=compile).loss
    # A quarter of the rows give 4. With one mask for both calls, half would.
    assert np.mean(losses) == pytest.approx(4, abs=0.4)
    assert 0.1 < np.std(losses) < 0.7


@pytest.mark.filterwarnings("error")
def test_a_hand_written_step_with_dropout_is_the_same_compiled():
    runs = []
    for decorate in lambda f: f, ag.compile:
        model = model_of_tokens()
        optimizer = Adam(model.parameters(), 0.01)

        @decorate
        def step(xs, ys, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            loss = ag.loss(model, xs, ys)
            loss.backward()
            optimizer.step()
            return loss.data

        losses = [step(TOKENS[i : i + 2], TARGETS[i : i + 2]) for i in range(12)]
        ag.predict(model, TOKENS[:2])
        losses += [step(TOKENS[:2], TARGETS[:2]), model.eval() and step(TOKENS[:2], TARGETS[:2])]
        runs.append([*losses, *weights(model)])
    assert step.stats.native == 11
    np.testing.assert_allclose(*runs, rtol=1e-7)


def test_they_save_and_load_and_go_on_drawing(tmp_path):
    model = model_of_tokens()
    ag.fit(model, TOKENS[:4], TARGETS[:4], epochs=2)
    ag.save(model, tmp_path / "model.json")
    twins = ag.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))
    assert repr(twins[0]) == repr(model)
    assert len({tuple(each(row).data for row in TOKENS[:9]) for each in (model, *twins)}) == 1
    assert [*model.state_dict()][:4] == ["0.weight", "1.weight", "1.bias", "2.weight"]


def test_what_the_format_cannot_hold_is_refused(tmp_path):
    layer, norm, added = Layer(2, 2), LayerNorm(2), Sequential(Layer(2, 2))
    norm.bias[1], added.extra = norm.bias[0], ag.Value(1)
    for model in (
        Sequential(layer, layer),
        norm,
        added,
        Sequential(type("Own", (Dropout,), {})(0.5)),
    ):
        with pytest.raises(ValueError, match="state_dict"):
            ag.save(model, tmp_path / "model.json")


@pytest.mark.parametrize(
    ("position", "key", "damaged"),
    [(0, "weights", [[1.0], []]), (0, "weights", []), (1, "biases", [0.0]), (3, "rate", 1),
     (3, "seed", None), (4, "modules", [3]), (4, "model", ["MLP"])],
)  # fmt: skip
def test_a_damaged_file_is_refused(tmp_path, position, key, damaged):
    ag.save(model_of_tokens(), path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["modules"][position][key] = damaged
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="cannot load"):
        ag.load(path)
