"""The eager engine beside micrograd: a training step of a 2-16-16-1 ReLU network on 100 rows."""

import gc
import math
import random
import statistics
import tracemalloc

import micrograd.engine
import micrograd.nn

import autograd_mini as ag
from benchmarks.measure import duration, print_table, seconds

random.seed(0)
XS = [[random.uniform(-1, 1), random.uniform(-1, 1)] for _ in range(100)]
YS = [a * b for a, b in XS]


def by_operators(model, x):
    """The network as micrograd computes it, a node for every + and *."""
    for layer in model.layers:
        x = [sum([w * v for w, v in zip(n.w, x, strict=False)], n.b) for n in layer.neurons]
        if layer is not model.layers[-1]:
            x = [v.relu() for v in x]
    return x[0]


def trainer(kind, forward):
    random.seed(1)
    model = kind(2, [16, 16, 1])

    def step():
        loss = sum((forward(model, x) - y) ** 2 for x, y in zip(XS, YS, strict=True)) / len(XS)
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= 0.01 * p.grad
        return loss.data

    return step


def bytes_per_node(kind, nodes=500):
    """After a backward pass, on a chain as long as micrograd's recursion allows."""
    gc.collect()
    tracemalloc.start()
    x = y = kind(1.0001)
    for _ in range(nodes // 2):
        y = y * x + x
    y.backward()
    gc.collect()
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return size / nodes


def main():
    steps = {
        "micrograd": trainer(micrograd.nn.MLP, lambda model, x: model(x)),
        "MLP": trainer(ag.nn.MLP, lambda model, x: model(x)),
        "+ and * only": trainer(ag.nn.MLP, by_operators),
    }
    losses = [[step() for _ in range(3)][-1] for step in steps.values()]
    assert all(math.isclose(loss, losses[0], rel_tol=1e-12) for loss in losses), losses
    times = {name: [] for name in steps}
    for _ in range(5):
        for name, step in steps.items():
            # Each pays for collecting its own garbage, and for nobody else's.
            times[name].append(
                seconds(lambda step=step: ([step() for _ in range(5)], gc.collect())) / 5
            )
    peer, *ours = (statistics.median(each) for each in times.values())
    rows = [
        [f"a step, {name}", duration(time), duration(peer), f"{peer / time:.1f}× faster"]
        for name, time in zip(list(steps)[1:], ours, strict=True)
    ]
    own, theirs = bytes_per_node(ag.Value), bytes_per_node(micrograd.engine.Value)
    rows.append(
        ["memory for a node", f"{own:.0f} B", f"{theirs:.0f} B", f"{own / theirs:.2f} of it"]
    )
    print_table(["work", "autograd-mini", "micrograd", "ratio"], rows)


if __name__ == "__main__":
    main()
