import io
import math
import re
import sys

import graphviz
import pytest

import autograd_mini as ag
from autograd_mini import Value, viz
from autograd_mini.engine.gamma import polygamma
from autograd_mini.engine.op import OPS
from autograd_mini.nn import MLP, SGD
from autograd_mini.viz import rendering
from tests.faults import RULES, domain_of
from tests.viz.graphs import diagram_of, shown
from tests.viz.labels import LABELS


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


def test_two_networks_weights_have_different_names():
    assert "w1[1,1]#2 =" in viz.steps(MLP(1, [1])(MLP(1, [1])([1])))


@pytest.mark.parametrize(
    ("f", "origins"),
    [
        (lambda x, y: y.sqrt() + x.log(), ["sqrt(0) has derivative inf", "log(-1) is nan"]),
        (lambda x, y: (x.log() * 2).exp() + y, ["log(-1) is nan"]),
        (lambda x, y: (x / y) * y, ["div(-1, 0) is -inf", "mul(-inf, 0) is nan"]),
        (lambda x, y: x * Value(math.nan, "z"), ["z holds nan"]),
        (lambda x, y: x * math.nan, ["mul(-1, nan) is nan"]),
        (
            lambda x, y: y * 1e200 * 1e200,
            ["mul(0, 1e+200) makes the gradient overflow on the way back"],
        ),
    ],
)
def test_every_origin_of_a_nan_or_an_infinity_is_marked_and_nothing_else(f, origins):
    text = viz.steps(f(Value(-1, "x"), Value(0, "y")))
    assert text.partition("Not finite\n  ")[2].split("\n  ") == origins


def test_a_relu_that_is_off_is_called_that():
    assert "the ReLU is off, and relu(−2) = 0 has slope 0" in viz.steps(Value(-2).relu())
    assert shown(viz.draw(Value(-2).relu()))[1] == [["ReLU is off"]]


def test_an_arrow_is_as_thick_as_the_gradient_that_it_carries():
    a, b = Value(1, "a"), Value(1, "b")
    source = viz.draw((a * 100) * 0.0001 + b).source
    steep, level = (
        float(re.search(rf"{edge} .*penwidth=([\d.]+)", source)[1])
        for edge in ("n0 -> n1", "n3 -> n4")
    )
    assert steep < level / 3  # The slopes are 100 and 1, but the gradients 0.01 and 1.


def test_a_forgotten_zero_grad_is_pointed_out():
    x = Value(3, "x")
    for passes in 1, 2:
        (y := x * x).backward()
        text, source = viz.steps(y), viz.draw(y).source
        assert ("zero_grad" in text, "zero_grad" in source) == (passes == 2,) * 2
    assert "x.grad holds 12, but this pass gives 6" in text


def test_the_gradients_that_training_left_get_one_note_and_no_blame():
    w, b = Value(3, "w"), Value(1, "b")
    (w * b).backward()
    for text in viz.steps(w + b * b), viz.draw(w * w + b).source:
        assert (text.count("an earlier pass"), text.count("forgotten")) == (1, 0)


def test_the_legend_has_the_users_note_and_no_space_that_a_browser_would_drop():
    svg = viz.draw(textbook()[2], note="Row <1>")._repr_mimebundle_()["image/svg+xml"]
    texts = re.findall(r">([^<]*)</text>", svg)
    assert {"Row &lt;1&gt;", "blue is positive,", "orange negative."} <= set(texts)
    assert "grad: how fast E changes with the card&#39;s value." in texts


def test_steps_print_on_a_console_that_has_no_symbols(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    print(viz.steps(textbook()[2]))
    assert b"dE/dw = -0.5" in sys.stdout.buffer.getvalue()


def test_a_condition_that_python_decided_reads_as_one():
    x = Value(2, "x")
    assert "where(condition held, x, 0) = where(true, 2, 0)" in viz.steps(ag.where(x > 0, x, 0))
    assert "where(condition failed, x, 0)" in viz.steps(ag.where(x < 0, x, 0))


def test_the_result_of_a_compiled_function_is_said_to_have_no_graph():
    with pytest.raises(TypeError, match="compute it again"):
        viz.draw(ag.compile(lambda x: x * x)(3.0))


def test_layers_outside_an_mlp_are_numbered_in_the_order_they_were_made():
    first, second = ag.nn.Layer(1, 2, "tanh", seed=0), ag.nn.Layer(2, 1, "linear", seed=0)
    text = viz.steps(second(first([0.5])))
    assert "a1[2] = tanh(z1[2])" in text
    assert "z2[1] = w2[1,1]·a1[1] + w2[1,2]·a1[2] + b2[1]" in text
