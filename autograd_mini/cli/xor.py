"""Train a small network on XOR by gradient descent, and draw what happened."""

import argparse
import contextlib
import copy
import io
import random
import warnings
from collections.abc import Callable
from functools import partial
from math import ceil
from pathlib import Path

import autograd_mini as ag
from autograd_mini import files
from autograd_mini.nn import MLP, SGD
from autograd_mini.nn.activations import NAMED
from autograd_mini.nn.arguments import positive, whole

XS = [(1, 1), (1, 0), (0, 1), (0, 0)]
TARGETS = [0, 1, 1, 0]
MAX_HIDDEN, MAX_ITERATIONS = 1000, 10_000_000
_MIDWAY, _MORE = 3000, 20_000
_FRAMES = 45
_LEARNED_WITHIN = 0.1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--hidden", type=int, default=4, help="neurons in the hidden layer (default: 4)")
    add("--activation", choices=NAMED, default="sigmoid", help="theirs (default: sigmoid)")
    add("--lr", type=float, default=0.5, help="the constant learning rate (default: 0.5)")
    add("--iterations", type=int, default=10_000, help="steps of descent (default: 10000)")
    add("--seed", type=int, help="for the first weights (default: a random one, which is printed)")
    add(
        "--out",
        type=Path,
        default=Path("xor-out"),
        help="the folder for pictures (default: xor-out)",
    )


def run(options: argparse.Namespace) -> int:
    hidden, iterations = (
        whole("--hidden", options.hidden),
        whole("--iterations", options.iterations),
    )
    if hidden > MAX_HIDDEN or iterations > MAX_ITERATIONS:
        raise ValueError(f"the limits are --hidden {MAX_HIDDEN} and --iterations {MAX_ITERATIONS}")
    lr = positive("--lr", options.lr)
    seed = random.randrange(10_000) if options.seed is None else whole("--seed", options.seed, 0)
    out = options.out.expanduser()
    out.mkdir(parents=True, exist_ok=True)

    # A network of hard limits has them all the way through.
    output = "step" if options.activation == "step" else "sigmoid"
    model = MLP(2, [hidden, 1], activation=options.activation, output=output, seed=seed)
    optimizer, history = SGD(model.parameters(), lr), ag.History()
    print(
        f"A 2-{hidden}-1 {options.activation} network learns XOR: "
        f"E = Σ(t − y)², rate {lr:g}, seed {seed}"
    )
    _report(model, 0)
    first_error, film = _first_error(model), ag.viz.Film(model, XS, TARGETS, loss="sse")
    reports = {min(_MIDWAY, iterations), iterations}
    for stop in sorted(reports | _stops_for_film(iterations, hidden)):
        try:
            history.loss += ag.fit(
                model, XS, TARGETS, "sse", optimizer, stop - history.epochs, compile=True
            ).loss
        except ag.DivergenceError as error:
            cause = str(error).partition(": ")[2]
            print(f"\nTraining diverged at iteration {optimizer.steps + 1:,}: {cause}.")
            return 1
        film(history)
        if stop in reports:
            _report(model, stop)
    _write_pictures(model, history, film, first_error, lr, out)
    worst = _worst_miss(model)
    if worst <= _LEARNED_WITHIN and output != "step":
        print(f"\nLearned: every output is within {worst:.3f} of its target.")
        return 0
    print(f"\nNot learned: {_why_not(model, lr, history.loss)}")
    return 1


def _stops_for_film(iterations: int, hidden: int) -> set[int]:
    """A callback after every iteration would take far longer than the iteration."""
    count = max(5, min(_FRAMES, 2000 // hidden))  # A stop costs more in a wide network.
    shares = [i / count for i in range(1, count)]
    return {ceil(iterations**share) for share in shares} | {ceil(iterations * s**2) for s in shares}


def _first_error(model: MLP) -> ag.Value:
    """Of the row with no zero input, before training: every weight then has a gradient to show."""
    y = model(XS[0])
    error: ag.Value = (TARGETS[0] - y) ** 2
    y.label, error.label = "y", "E"
    return error


def _report(model: MLP, iteration: int) -> None:
    outputs = [model(x).data for x in XS]
    error = sum((t - y) ** 2 for t, y in zip(TARGETS, outputs, strict=True))
    print(f"\nIteration {iteration:,}: E = {error:.4f}\n  x1  x2   t      y")
    for (x1, x2), t, y in zip(XS, TARGETS, outputs, strict=True):
        print(f"{x1:4}{x2:4}{t:4}{y:7.3f}", flush=True)


def _worst_miss(model: MLP) -> float:
    return max(abs(t - float(model(x).data)) for x, t in zip(XS, TARGETS, strict=True))


def _why_not(model: MLP, lr: float, losses: list[float]) -> str:
    """Training is cheap, so this goes on with a copy to see what more of it would do."""
    activation = model.layers[0].neurons[0].activation
    if activation == "step":
        return (
            "no gradient flows through a step, whose slope is 0 everywhere, so no weight moved. "
            "Use a smooth activation, such as --activation sigmoid."
        )
    if activation == "linear":
        return "linear neurons draw one straight line, and XOR needs two. Use another --activation."
    if len(model.layers[0].neurons) == 1 and activation != "gelu":  # Which falls, then rises.
        return (
            "one hidden neuron draws one straight line, and XOR needs two, so no seed can help. "
            "Use --hidden 2 or more."
        )
    twin = copy.deepcopy(model)
    with contextlib.suppress(ag.DivergenceError):
        descent, enough = SGD(twin.parameters(), lr), _LEARNED_WITHIN**2
        losses = losses + ag.fit(twin, XS, TARGETS, "sse", descent, _MORE, tol=enough).loss
        if _worst_miss(twin) <= _LEARNED_WITHIN:
            return f"descent has not finished. It gets there with --iterations {len(losses)}."
    recent = losses[-100:]
    is_saturated = _worst_miss(twin) > 0.99
    if lr > 1 and (is_saturated or max(recent) > 1.001 * recent[0] or recent[-1] > losses[0]):
        return "the steps are too long, and overshoot. Lower --lr."
    if is_saturated:
        return (
            "the output neuron is saturated at a wrong answer, where its slope is almost 0. "
            "Try a lower --lr, fewer --hidden neurons or another --seed."
        )
    if lr < 0.1:
        return "the steps are too short to get anywhere. Raise --lr."
    return (
        f"descent is stuck in a local minimum, at E = {recent[-1]:.3f}. "
        "Try another --seed, or more --hidden neurons."
    )


def _write_pictures(
    model: MLP, history: ag.History, film: "ag.viz.Film", error: ag.Value, lr: float, out: Path
) -> None:
    from matplotlib.figure import Figure

    from autograd_mini import viz
    from autograd_mini.viz.rendering import NoGraphvizError, NoGraphvizWarning

    row = f"the row x = {XS[0]}, t = {TARGETS[0]} at iteration 0"
    note = f"This is {row}."

    def plot(path: Path, is_loss: bool) -> None:
        figure, image = Figure(figsize=(6, 4), layout="constrained"), io.BytesIO()
        ax = figure.subplots()
        if is_loss:
            viz.plot_loss(history, ax=ax).set(xlabel="iteration", ylabel="E")
        else:
            viz.plot_boundary(model, XS, TARGETS, threshold=0.5, ax=ax).set(aspect="equal")
        figure.savefig(image, format="png", dpi=130)
        files.replace(path, image.getvalue())

    pictures: dict[str, tuple[str, Callable[[Path], object]]] = {
        "learning.html": ("the film of the whole run", film.save),
        "loss.png": ("the loss curve", lambda path: plot(path, is_loss=True)),
        "boundary.png": ("the decision boundary", lambda path: plot(path, is_loss=False)),
        "network.svg": ("the weights", partial(viz.network, model)),
        "backward.svg": (f"the backward pass for {row}", partial(viz.draw, error, note=note)),
        "backward.html": ("the same, step by step", partial(viz.explain, error, lr=lr, note=note)),
    }
    print()
    for name, (what, write) in pictures.items():
        try:
            with warnings.catch_warnings(action="error", category=NoGraphvizWarning):
                write(out / name)
            print(f"Wrote {out / name}: {what}")
        except (NoGraphvizError, NoGraphvizWarning) as missing:
            print(f"No {name}: {missing}")
