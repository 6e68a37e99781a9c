"""Graphs and models that several tests draw."""

import json
import math
import random
import re
from xml.etree import ElementTree

import autograd_mini as ag
from autograd_mini import Value
from autograd_mini.nn import MLP, Layer, Module
from autograd_mini.viz.folding import folded
from autograd_mini.viz.recording import record

XS, TS = [(1, 1), (1, 0), (0, 1), (0, 0)], [0, 1, 1, 0]
PHONE = {"viewport": {"width": 390, "height": 700}}


def diagram_of(root, level="auto", start=None, comfortable=60):
    return folded(record(root, start), level, comfortable)


def shown(picture):
    """The lines of text on each node, and on each edge, as Graphviz rendered them."""
    svg = ElementTree.fromstring(picture._repr_mimebundle_()["image/svg+xml"].encode())
    found = {"node": [], "edge": []}
    for group in svg.iterfind(".//{*}g"):
        texts = [(text.text or "").strip() for text in group.iterfind("{*}text")]
        found.get(group.get("class").split()[0], []).append([text for text in texts if text])
    return found["node"], found["edge"]


def contents(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.html)[1])


def number(text):
    return float(text.replace("−", "-").strip("() "))


def xor_model():
    return MLP(2, [4, 1], "sigmoid", "sigmoid", seed=0)


def points(rows):
    draw = random.Random(0).random
    return [[draw(), draw()] for _ in range(rows)]


def batch_loss(model, rows):
    return sum((model(x) - 1) ** 2 for x in points(rows)) / rows


def recurrence(steps, sequences=1, name="step"):
    cell, ends = Layer(4, 3, activation="tanh", seed=0), []
    for sequence in range(sequences):
        state = [0.0] * 3
        for t in range(steps):
            with ag.group(name):
                state = cell([*state, math.sin(t + sequence)])
        ends.append(ag.sum(state) ** 2)
    return ag.sum(ends)


def attention(positions):
    """A small transformer of plain Values and Python's own sum."""
    draw = random.Random(0).gauss
    table, query, key, out = (
        [[Value(draw(0, 0.5)) for _ in range(4)] for _ in range(height)] for height in (6, 4, 4, 5)
    )

    def linear(matrix, x):
        return [sum(w * v for w, v in zip(line, x, strict=True)) for line in matrix]

    keys, losses = [], []
    for t in range(positions):
        with ag.group("position"):
            with ag.group("embedding"):
                x = [v.tanh() for v in table[t % 6]]
            with ag.group("attention"):
                keys.append(linear(key, x))
                shares = ag.softmax(linear(keys, linear(query, [v + 1 for v in x])))
                x = linear(zip(*keys, strict=True), shares)
            with ag.group("scores"):
                scores = linear(out, x)
                losses.append(ag.logsumexp(scores) - scores[t % 5])
    return sum(losses) / positions, out


class HandWritten(Module):
    """A 2-3-1 network that uses none of the library's neurons."""

    def __init__(self):
        draw = random.Random(1).uniform
        self.hidden = [[Value(draw(-1, 1)) for _ in range(3)] for _ in range(3)]
        self.out = [Value(draw(-1, 1)) for _ in range(4)]

    def __call__(self, x):
        hidden = [(a * x[0] + b * x[1] + c).tanh() for a, b, c in self.hidden]
        return sum(w * h for w, h in zip(self.out, hidden, strict=False)) + self.out[3]
