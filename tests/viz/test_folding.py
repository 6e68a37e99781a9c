"""Large graphs: weights as heat maps, the worked row, groups, and the insides of folded cards."""

import math
import re
import threading

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import autograd_mini as ag
from autograd_mini import Value, check, viz
from autograd_mini.nn import MLP, Layer, Module
from autograd_mini.viz import palette, walkthrough
from autograd_mini.viz.diagram import carried
from autograd_mini.viz.folding import LEVELS
from autograd_mini.viz.heat import heat_map
from autograd_mini.viz.scenes import scenes_of
from tests.viz.graphs import (
    HandWritten,
    attention,
    batch_loss,
    diagram_of,
    number,
    points,
    recurrence,
    shown,
)


def lines(cells):
    width = cells.shape[1]
    return [cells.leaves[i : i + width] for i in range(0, len(cells.leaves), width)]


def headings(diagram):
    return [card.title().partition("\n")[0] for card in diagram.cards if card.kind == "group"]


def test_a_batch_folds_into_a_few_cards_and_says_so():
    loss = batch_loss(MLP(2, [16, 16, 1], seed=0), 100)
    picture = viz.draw(loss)
    cards, _ = shown(picture)
    assert len(cards) == 11
    assert [card[:2] for card in cards].count(["a2: 16 relu neurons", "× 100 rows"]) == 1
    assert "folded" in picture.source
    assert "from the smallest" in picture.source
    with pytest.raises(ValueError, match=r'limit of 500 cards.*level="auto"'):
        viz.draw(loss, level="ops")


@pytest.mark.parametrize("level", ["neurons", "layers", "rows"])
def test_each_weight_has_a_cell_with_its_value_and_gradient(level):
    model = MLP(2, [5, 3, 1], "tanh", seed=0)
    loss = batch_loss(model, 3)
    maps = list(filter(None, map(heat_map, diagram_of(loss, level).cards)))
    loss.backward()
    for cells, layer in zip(maps, model.layers, strict=True):
        assert [[(w.values[0], w.gradients[0]) for w in line] for line in lines(cells)] == [
            [(w.data, w.grad) for w in (*neuron.w, neuron.b)] for neuron in layer.neurons
        ]


def test_a_heat_map_is_coloured_by_sign_and_size():
    model = MLP(3, [1])
    model.load_state_dict({"0.weight": [[2, -2, 0]], "0.bias": [0]})
    source = viz.draw(model([1, 1, -1]), level="neurons").source
    blue, orange, white = palette.BLUE, palette.ORANGE, "#ffffff"
    values, gradients = [blue, orange, white, white], [blue, blue, orange, blue]
    assert re.findall(r'HEIGHT="\d+" BGCOLOR="(#\w+)"', source) == values + gradients


def test_a_huge_layer_is_thinned_to_its_largest_gradients():
    layer = Layer(300, 20, seed=0)
    loss = ag.sum(layer([math.sin(i) for i in range(300)]))
    [cells] = filter(None, map(heat_map, diagram_of(loss).cards))
    loss.backward()
    assert cells.is_thinned
    assert len(cells.leaves) <= 1100
    largest = max(abs(p.grad) for p in layer.parameters())
    assert max(abs(leaf.gradients[0]) for leaf in cells.leaves) == largest


def test_one_row_is_worked_through_and_then_the_rows_add_up():
    model = MLP(2, [8, 8, 1], "tanh", seed=0)
    text = "\n".join(step.line for step in walkthrough.backward(diagram_of(batch_loss(model, 20))))
    lines = re.findall(r"(?m)^(.*): ∂out/∂w1\[(\d),(\d)\] \+= (.*)", text)
    assert [line[0] for line in lines] == [
        "Row 1",
        "The rows add up. Row 2",
        "The rows add up. Row 3",
        "The other 17 rows that reach it add up",
    ]
    [(neuron, position)] = {line[1:3] for line in lines}
    weight = model.layers[0].neurons[int(neuron) - 1].w[int(position) - 1]
    so_far = []
    for x in points(20):
        ((model(x) - 1) ** 2 / 20).backward()
        so_far.append(weight.grad)
    written = [number(line[3].split()[-1]) for line in lines]
    assert written == pytest.approx([*so_far[:3], so_far[-1]], rel=1e-3)
    assert "× (1 − tanh(z1[" in text


@pytest.mark.parametrize(("activation", "word"), [("relu", "dead"), ("tanh", "saturated")])
def test_dead_and_saturated_neurons_are_marked(activation, word):
    model = MLP(2, [3, 1], activation, seed=0)
    weights = {"0.weight": [[0.5, 0.5]] * 3, "0.bias": [0, -9, 0]}
    model.load_state_dict(model.state_dict() | weights)
    cards = diagram_of(batch_loss(model, 20)).cards
    assert [remark for card in cards for remark in card.remarks] == [f"1 of 3 {word}"]
    assert [cells.marks for cells in filter(None, map(heat_map, cards))] == [["", word, ""], []]
    unfolded, _ = shown(viz.draw(model([1, 1])))
    assert [card[0][:5] for card in unfolded if word in card] == ["a1[2]"]


def test_nans_are_counted_and_their_first_row_is_named():
    a = Value(1, "a")
    loss = ag.sum([(a * (-1 if t in (6, 40, 41) else t + 1)).log() for t in range(100)])
    diagram = diagram_of(loss)
    [logs] = [card for card in diagram.cards if card.problem]
    assert logs.remarks == ("3 of 100 values are NaN, first in row 7",)
    assert logs.problem == "in row 7, log(-1) is nan, and in 2 more places"
    assert logs.value_text() == "0 to 4.605, or NaN"
    assert any("In row 7:" in step.line for step in walkthrough.forward(diagram))


def test_rows_with_several_outputs_and_a_penalty_are_counted_as_rows():
    model = MLP(2, [8, 3], seed=0)
    loss = ag.mean([-ag.softmax(model([i / 30, 1]))[i % 3].log() for i in range(30)])
    diagram = diagram_of(loss + sum(p * p for p in model.parameters()), "rows")
    cards = diagram.cards
    assert set(diagram.rows.values()) == set(range(1, 31))
    assert all(cards.index(a.source) < i for i, card in enumerate(cards) for a in card.arrows)
    for weights in filter(heat_map, cards):
        assert sum(a.source is weights for card in cards for a in card.arrows) == 2


def test_a_long_chain_folds_into_runs_whose_slopes_multiply_out():
    y = Value(1, "x")
    for _ in range(20_000):
        y = y * 1.00001
    cards = diagram_of(y).cards
    assert len(cards) == 7
    slopes = [arrow.slope for card in cards for arrow in card.arrows]
    assert math.prod(slopes) == pytest.approx(1.00001**20_000)


def test_repeated_rows_fold_without_a_network():
    a, b = Value(1, "a"), Value(2, "b")
    cards, _ = shown(viz.draw(ag.sum([(a * t + b - 1) ** 2 for t in range(300)])))
    assert [card[1] for card in cards].count("in each of 300 rows") == 4


def test_the_elements_of_a_vector_are_not_called_rows():
    diagram = diagram_of(ag.sum([Value(i).sin() ** 2 for i in range(100)]))
    assert (diagram.rows, diagram.cards[1].caption.split("\n")[1]) == ({}, "and 99 more like it")


def test_groups_nested_by_recursion_are_cut_off():
    def descend(x, depth):
        with ag.group("level"):
            return descend(x * 1.5, depth - 1) if depth else x

    assert viz.draw(descend(Value(1), 100)).source.count("subgraph") == 7


def test_the_steps_of_a_recurrence_carry_their_index():
    assert headings(diagram_of(recurrence(8))) == [f"step {t}" for t in range(1, 9)]
    assert headings(diagram_of(recurrence(8, name="cell")))[-1] == "cell, step 8"
    assert headings(diagram_of(recurrence(8), "layers"))[2] == "a, step 3: 3 tanh neurons"


def test_a_long_recurrence_over_a_batch_folds_into_spans_that_open_onto_their_steps():
    scenes = scenes_of(diagram_of(recurrence(40, sequences=3)))
    whole = scenes[0].diagram
    assert headings(whole)[:5] == [f"step {t}–{t + 7}" for t in range(1, 40, 8)]
    [second] = [card for card in whole.cards if card.caption.startswith("step 9–16\n× 3 rows")]
    assert headings(scenes[scenes[0].opens[second]].diagram) == [f"step {t}" for t in range(9, 17)]


def test_a_transformer_folds_by_its_groups_and_its_matrices_are_found():
    loss, out = attention(6)
    diagram = diagram_of(loss)
    assert headings(diagram)[:3] == ["embedding", "attention, steps 1–6", "scores"]
    [scores] = [card for card in diagram.cards if "5 × 4 weights in scores" in card.caption]
    assert [[leaf.node for leaf in line] for line in lines(heat_map(scores))] == out


def test_steps_that_each_read_all_the_earlier_ones_share_a_card():
    w, seen, ends = Value(0.5, "w"), [], []
    for t in range(8):
        with ag.group("attention"):
            seen.append((w * t).sin())
            mixed = sum(v * seen[-1] for v in seen)
        with ag.group("block"):
            ends.append(mixed.tanh().exp().sin().cos().atan())
    whole, *insides = (headings(scene.diagram) for scene in scenes_of(diagram_of(ag.sum(ends))))
    assert whole == ["attention, steps 1–8", "block"]
    assert insides[0] == [f"attention, step {t}" for t in range(1, 9)]
    assert insides[1] == [f"block {t}" for t in range(1, 9)]


def test_a_modules_call_is_a_group_and_its_values_are_parameters():
    class Block(Module):
        def __init__(self, seed):
            self.layer, self.gain = Layer(2, 2, activation="tanh", seed=seed), Value(2, "gain")

        def __call__(self, x):
            return [v + self.gain * y for v, y in zip(x, self.layer(x), strict=True)]

    class Net(Module):
        def __init__(self):
            self.blocks = [Block(0), Block(1)]

        def __call__(self, x):
            return ag.sum(self.blocks[1](self.blocks[0](x)))

    diagram = diagram_of(batch_loss(Net(), 10))
    captions = [card.caption for card in diagram.cards if card.part]
    assert captions == [f"Block {n}\n× 10 rows\n80 ops in all" for n in (1, 2)]
    assert [card.kind for card in diagram.cards if card.name == "gain"] == ["parameter"] * 2


def test_two_layers_that_read_one_input_are_two_layers():
    x, first, second = [Value(1), Value(2)], Layer(2, 3, seed=0), Layer(2, 4, seed=1)
    diagram = diagram_of(ag.sum([*first(x), *second(x)]), "layers")
    assert headings(diagram) == ["a1: 3 relu neurons", "a2: 4 relu neurons"]


def test_labels_with_indices_make_a_matrix():
    w = [[Value(i - j, f"kernel[{i},{j}]") for j in range(5)] for i in range(4)]
    loss = ag.sum([(w[i][j] * t).sin() for t in range(9) for j in range(5) for i in range(4)])
    [card] = filter(heat_map, diagram_of(loss).cards)
    assert (card.name, heat_map(card).shape) == ("kernel", (4, 5))


def test_a_small_graph_frames_its_groups_and_their_names_stay_text():
    x = Value(1, "x")
    with ag.group("<outer>"):
        y = x.exp()
        with ag.group('in"ner\\N'):
            y = y.sin()
    svg = viz.draw(y * x)._repr_mimebundle_()["image/svg+xml"]
    assert svg.count('class="cluster"') == 2
    assert ">&lt;outer&gt;<" in svg
    assert ">in&quot;ner\\N<" in svg


def test_groups_made_in_two_threads_at_once_stay_apart():
    turn, ends = threading.Barrier(2), {}

    def work(name):
        y = Value(0.5)
        with ag.group(name):
            for _ in range(50):
                turn.wait()
                y = y.sin()
        ends[name] = y

    threads = [threading.Thread(target=work, args=[name]) for name in ("left", "right")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    cards = diagram_of(ends["left"] + ends["right"]).cards
    captions = {card.caption for card in cards if card.kind == "group"}
    assert captions == {"left\n50 ops", "right\n50 ops"}


def assert_adds_up(diagram):
    """Each leaf's gradient is what its edges carry, and each single arrow obeys the chain rule."""
    for card in diagram.cards[:-1]:
        arrows = [(user, a) for user in diagram.cards for a in user.arrows if a.source is card]
        sums = []
        for leaf in (card.results or (card,)) if card.is_leaf else ():
            edges = [e for user, a in arrows for e in user.edges(a) if e[1].source is leaf]
            sums.append((leaf, edges))
        if len(card.gradients) == 1 and all(arrow.slope is not None for _, arrow in arrows):
            sums.append((card, arrows))
        for each, edges in sums:
            parts = list(map(carried, edges))
            slack = 1e-9 * (1 + sum(map(abs, parts)))
            assert sum(parts) == pytest.approx(each.gradients[0], abs=slack)
    ends = {step.cards[0]: step.gradients for step in walkthrough.backward(diagram)}
    assert ends == {card: card.gradients for card in diagram.cards}
    assert {c for step in walkthrough.forward(diagram) for c in step.cards} == set(diagram.cards)


@given(
    check.strategies.networks(), check.strategies.expressions(), st.sampled_from(LEVELS), st.data()
)
def test_at_every_level_and_inside_every_card_the_arithmetic_adds_up(model, f, level, data):
    x = Value(0.7, "x")
    with ag.group("first"):
        first = model([x, 0.3])
    with ag.group("second"):
        root = f(first, model([-1, 2]))
    root = root + first
    assume(ag.why_nan(root) is None)
    start = data.draw(st.sampled_from([None, x, model.parameters()[0]]))
    assert "digraph" in viz.draw(root, level=level, start=start).source
    for scene in scenes_of(diagram_of(root, level, start, 20)):
        assert_adds_up(scene.diagram)


@pytest.mark.parametrize(
    "make",
    [lambda: attention(4)[0], lambda: recurrence(30, 2), lambda: batch_loss(HandWritten(), 12)],
    ids=["transformer", "recurrence", "hand-written"],
)
def test_every_scene_of_a_structured_program_adds_up(make):
    scenes = scenes_of(diagram_of(make()))
    assert len(scenes) > 1
    for scene in scenes:
        assert_adds_up(scene.diagram)
