import math
import random
from xml.etree import ElementTree

import graphviz
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import autograd_mini as ag
from autograd_mini import Value, check, viz
from autograd_mini.engine.gamma import polygamma
from autograd_mini.engine.op import OPS
from autograd_mini.nn import MLP, SGD
from autograd_mini.viz import rendering
from autograd_mini.viz.folding import LEVELS, diagram_of
from tests.faults import RULES, domain_of
from tests.viz.labels import LABELS


def shown(picture):
    """The lines of text on each node, and on each edge, as Graphviz rendered them."""
    svg = ElementTree.fromstring(picture._repr_mimebundle_()["image/svg+xml"].encode())
    found = {"node": [], "edge": []}
    for group in svg.iterfind(".//{*}g"):
        texts = [(text.text or "").strip() for text in group.iterfind("{*}text")]
        found.get(group.get("class").split()[0], []).append([text for text in texts if text])
    return found["node"], found["edge"]


@pytest.fixture(params=["system", "bundled"])
def either_graphviz(request, monkeypatch):
    if request.param == "bundled":
        pytest.importorskip("pygraphviz")
        monkeypatch.setenv("PATH", "")


def textbook():
    w, x = Value(0.5, "w"), Value(2, "x")
    z = w * x - 1
    y = z.sigmoid()
    error = (y - 1) ** 2
    z.label, y.label, error.label = "z", "y", "E"
    return w, z, error


def test_cards_show_formula_value_and_gradient_and_no_grad_changes():
    w, _, error = textbook()
    picture = viz.draw(error)
    cards, edges = shown(picture)
    assert isinstance(picture, graphviz.Digraph)
    assert ["y = σ(z)", "value", "0.5", "grad", "−1"] in cards
    assert ["w", "value", "0.5", "grad", "−0.5"] in cards
    assert ["σ(z)(1 − σ(z))", "= 0.25"] in edges
    assert (len(cards), w.grad) == (7, 0)


def test_labels_are_shown_as_typed(either_graphviz):
    cards, _ = shown(
        viz.draw(ag.sum([Value(1, label) for label in [*LABELS, "nul\0", " ", "x" * 10**5]]))
    )
    assert set(LABELS) <= {"\n".join(card[:-4]) for card in cards}


def test_nodes_are_told_apart_by_identity():
    x = Value(3, "x")
    assert [len(part) for part in shown(viz.draw(x * x))] == [2, 2]
    assert [len(part) for part in shown(viz.draw(x * Value(3, "x")))] == [3, 2]


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_each_format_is_written_the_same_every_time(either_graphviz, tmp_path, suffix, start):
    paths = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    for path in paths:
        viz.draw(textbook()[2], path)
    assert paths[0].read_bytes().startswith(start)
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_with_no_renderer_the_dot_is_written_with_advice(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(rendering, "find_spec", lambda name: None)
    with pytest.warns(UserWarning, match="apt install graphviz"):
        viz.draw(textbook()[2], tmp_path / "y.svg")
    assert [path.name for path in tmp_path.iterdir()] == ["y.dot"]


def test_the_picture_is_the_same_after_the_weights_have_moved():
    model = MLP(2, [2, 1], "tanh", seed=0)
    loss = model([1, 2]) ** 2
    before = viz.draw(loss).source
    loss.backward()
    SGD(model.parameters(), 1).step()
    assert viz.draw(loss).source == before


def test_a_value_that_was_rewritten_between_uses_gets_two_cards():
    x = Value(2, "x")
    first = x * 3
    x.data = 5
    lines = viz.steps(first + x * 4).splitlines()
    assert {"  v1 = x·3 = 2·3 = 6", "  v2 = x′·4 = 5·4 = 20", "  ∂out/∂x = 7"} <= set(lines)


def test_a_branch_not_taken_is_grey_and_the_origin_of_an_infinity_is_marked():
    x = Value(0, "x")
    cards, edges = shown(viz.draw(ag.maximum(x.log(), -100) + x.sqrt()))
    assert ["not taken"] in edges
    assert [card[0] for card in cards if "began here" in card[1]] == ["v3 = sqrt(x)"]


def test_start_keeps_only_the_paths_from_one_node():
    _, z, error = textbook()
    assert [card[0][0] for card in shown(viz.draw(error, start=z))[0]] == ["z", "y", "v", "E"]


def batch_loss(rows, sizes):
    model, generator = MLP(2, sizes, seed=0), random.Random(0)
    return (
        sum((model([generator.random(), generator.random()]) - 1) ** 2 for _ in range(rows)) / rows
    )


def test_a_batch_folds_into_a_few_cards_and_says_so():
    loss = batch_loss(100, [16, 16, 1])
    picture = viz.draw(loss)
    cards, _ = shown(picture)
    assert len(cards) == 8
    assert [card[:2] for card in cards].count(["a2: 16 relu neurons", "× 100 rows"]) == 1
    assert "folded" in picture.source
    with pytest.raises(ValueError, match=r'limit of 500 cards.*level="auto"'):
        viz.draw(loss, level="ops")


def test_a_long_chain_folds_into_runs_whose_slopes_multiply_out():
    y = Value(1, "x")
    for _ in range(100_000):
        y = y * 1.00001
    cards = diagram_of(y, "auto", None, 60).cards
    assert len(cards) == 7
    assert math.prod(arrow.slope for card in cards for arrow in card.arrows) == pytest.approx(
        1.00001**100_000
    )


def test_repeated_rows_fold_without_a_network():
    a, b = Value(1, "a"), Value(2, "b")
    cards, _ = shown(viz.draw(ag.sum([(a * t + b - 1) ** 2 for t in range(300)])))
    assert [card[0] for card in cards].count("300 alike, of which the first is") == 4


@given(
    check.strategies.networks(), check.strategies.expressions(), st.sampled_from(LEVELS), st.data()
)
def test_at_every_level_the_arithmetic_adds_up(model, f, level, data):
    x = Value(0.7, "x")
    first = model([x, 0.3])
    root = f(first, model([-1, 2])) + first
    assume(ag.why_nan(root) is None)
    start = data.draw(st.sampled_from([None, x, model.parameters()[0]]))
    cards = diagram_of(root, level, start, 20).cards
    assert "digraph" in viz.draw(root, level=level, start=start).source
    for card in cards[:-1]:
        arrows = [(user, arrow) for user in cards for arrow in user.arrows if arrow.source is card]
        if len(card.gradients) == 1 and all(arrow.slope is not None for _, arrow in arrows):
            parts = [
                user.gradients[0] * arrow.slope
                for user, arrow in arrows
                if arrow.taken and user.reached
            ]
            assert sum(parts) == pytest.approx(
                card.gradients[0], abs=1e-9 * (1 + sum(map(abs, parts)))
            )


@pytest.mark.parametrize("op", RULES, ids=lambda op: op.name)
def test_every_slope_formula_reads_back_as_its_number(op):
    from autograd_mini.cli.expression import _FUNCTIONS

    numbers = dict(zip("abc", (1.7 if op.name == "acosh" else 0.7, 0.4, 0.9), strict=False))
    root = op(*[Value(numbers[name], name) for name, _ in zip("abc", domain_of(op), strict=False)])
    card = diagram_of(root, "ops", None, 9).cards[-1]
    names = OPS | {"polygamma1": polygamma(1)} | _FUNCTIONS | numbers | {"out": root.data}
    for arrow, formula in zip(card.arrows, card.slope_formulas(), strict=True):
        python = formula.text.translate(str.maketrans({"−": "-", "·": "*", "^": "**", "²": "**2"}))
        assert eval(python.replace(")(", ")*("), names) == pytest.approx(arrow.slope, rel=1e-3)


def test_steps_work_the_chain_rule_with_the_users_numbers():
    assert (
        "  ∂E/∂z += ∂E/∂y × σ(z)(1 − σ(z)) = −1 × 0.25 = −0.25"
        in viz.steps(textbook()[2]).splitlines()
    )
    x = Value(3, "x")
    assert "= 1 × 3 = 3, which makes 6" in viz.steps(x * x)


def test_a_network_shows_each_weight_by_sign(either_graphviz):
    model = MLP(2, [1])
    model.load_state_dict({"0.weight": [[1.5, -0.25]], "0.bias": [3]})
    picture = viz.network(model)
    assert {"x1", "x2", "1.50", "−0.25", "3.00"} <= {
        text for node in shown(picture)[0] for text in node
    }
    assert ['color="#0072b2' in line for line in picture.body if "->" in line] == [True, False]
    assert len(shown(viz.network(MLP(784, [128, 10])))[1]) == 14 * 14 + 14 * 10


def test_numbers_that_cancel_are_shown_with_enough_digits():
    x = Value(1.00001, "x")
    assert {"  x = 1.00001", "  out = x − 1 = 1.00001 − 1 = 1e−5"} <= set(
        viz.steps(x - 1).splitlines()
    )
    assert "= −1, which makes 0.0004" in viz.steps(-x + 1.0004 * x)


def test_a_folded_graph_keeps_its_order_and_its_penalty():
    model = MLP(2, [8, 3], seed=0)
    loss = ag.mean([-ag.softmax(model([i, 1]))[i % 3].log() for i in range(30)])
    cards = diagram_of(loss + sum(p * p for p in model.parameters()), "rows", None, 60).cards
    assert all(cards.index(a.source) < i for i, card in enumerate(cards) for a in card.arrows)
    [weights] = [card for card in cards if card.kind == "parameter"]
    assert sum(a.source is weights for card in cards for a in card.arrows) == 3


def test_two_networks_weights_have_different_names():
    assert "w1[1,1]#2 =" in viz.steps(MLP(1, [1])(MLP(1, [1])([1])))
