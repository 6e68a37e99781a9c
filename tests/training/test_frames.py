"""Columns go by name, and rows that are surely mispaired are refused."""

import numpy as np
import pandas as pd
import pytest

import autograd_mini as ag
from autograd_mini.nn import MLP, Module

POINTS, TARGETS = np.random.default_rng(0).normal(size=(2, 6, 2))
FRAME = pd.DataFrame(POINTS, columns=["age", "income"])


class Own(Module):
    def __init__(self):
        self.body = MLP(2, [1], seed=0)

    def __call__(self, x):
        return self.body(x) + x[0]


def fitted(frame=FRAME, make=lambda: MLP(2, [1], seed=0)):
    model = make()
    ag.fit(model, frame, TARGETS[:, 0], epochs=1)
    return model


@pytest.mark.parametrize("make", [lambda: MLP(2, [1], seed=0), Own], ids=["MLP", "own"])
@pytest.mark.parametrize(
    "names",
    [
        ["a", "b"],
        [0, 1],
        [1, 0],
        [2024, "b"],
        [False, True],
        pd.MultiIndex.from_arrays([["a", "a"], [1, 2]]),
    ],
    ids=str,
)
def test_columns_in_another_order_are_read_by_name(names, make):
    frame = pd.DataFrame(POINTS, columns=names)
    model, turned = fitted(frame, make), frame.iloc[:, ::-1]
    expected = ag.predict(model, POINTS).tolist()
    assert ag.predict(model, turned).tolist() == expected
    assert ag.predict(model, [frame.iloc[0], turned.iloc[1]]).tolist() == expected[:2]
    assert model(turned.iloc[3]).data == model(x=turned.iloc[3]).data == expected[3]
    assert ag.loss(model, turned, expected).data == 0
    assert ag.fit(model, turned, expected, epochs=1).loss == [0]


@pytest.mark.parametrize(
    "use",
    [
        ag.predict,
        lambda model, frame: model(frame.iloc[0]),
        lambda model, frame: ag.loss(model, frame, TARGETS[:, 0]),
        lambda model, frame: ag.fit(model, frame, TARGETS[:, 0]),
        lambda model, frame: ag.fit(model, FRAME, range(6), validation=(frame, range(6))),
    ],
)
@pytest.mark.parametrize(
    ("names", "words"),
    [(["income", "Age"], r"lacks \['age'\] and also has \['Age'\]"), (["age", "age"], "lacks")],
)
def test_other_columns_are_refused(use, names, words):
    with pytest.raises(ValueError, match=words):
        use(fitted(), pd.DataFrame(POINTS, columns=names))


def test_a_frame_without_names_goes_by_position():
    for first, later in (FRAME, pd.DataFrame(POINTS)), (pd.DataFrame(POINTS), FRAME):
        model = fitted(first)
        assert ag.predict(model, later).tolist() == ag.predict(model, POINTS).tolist()


def test_repeated_names_must_keep_their_order():
    model, frame = MLP(3, [1]), pd.DataFrame(np.eye(3), columns=["a", "a", "b"])
    ag.fit(model, frame, [1, 2, 3], epochs=1, validation=(frame, [1, 2, 3]))
    with pytest.raises(ValueError, match="a name repeats"):
        ag.predict(model, frame.iloc[:, ::-1])


def test_targets_are_read_by_name_even_after_saving(tmp_path):
    model, ys = MLP(2, [2], seed=0), pd.DataFrame(TARGETS, columns=[7, 8])
    history = ag.fit(model, FRAME, ys, epochs=1, validation=(FRAME, ys[[8, 7]]))
    expected = pytest.approx(np.mean((ag.predict(model, POINTS) - TARGETS) ** 2))
    ag.save(model, tmp_path / "m.json")
    assert history.validation_loss[0] == expected
    assert ag.loss(ag.load(tmp_path / "m.json"), FRAME, ys[[8, 7]]).data == expected
    with pytest.raises(ValueError, match="output_names = None"):
        ag.fit(model, FRAME, ys.rename(columns={8: 9}))


@pytest.mark.parametrize(
    "use",
    [
        ag.fit,
        ag.loss,
        ag.check.check_model,
        lambda model, xs, ys: ag.fit(model, POINTS, range(6), validation=(xs, ys)),
    ],
)
def test_the_same_row_labels_in_another_order_are_refused(use):
    with pytest.raises(ValueError, match=r"ys\.loc\[xs\.index\]"):
        use(MLP(2, [1]), FRAME.iloc[::-1], pd.Series(TARGETS[:, 0]))


def test_rows_shuffled_together_or_shifted_on_purpose_are_paired_by_position():
    model, ys = fitted(), pd.Series(TARGETS[:, 0])
    for xs, targets in (FRAME.iloc[::-1], ys.iloc[::-1]), (FRAME.iloc[:-1], ys.iloc[1:]):
        assert ag.loss(model, xs, targets).data == ag.loss(model, xs.values, targets.values).data
