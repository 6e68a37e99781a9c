"""Train a small network on XOR by gradient descent, and draw what happened."""

import argparse
import io
import random
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import autograd_mini as ag
from autograd_mini import files
from autograd_mini.nn import MLP, SGD
from autograd_mini.nn.activations import NAMED
from autograd_mini.nn.arguments import positive, whole

XS = [(1, 1), (1, 0), (0, 1), (0, 0)]
TARGETS = [0, 1, 1, 0]
MAX_HIDDEN, MAX_ITERATIONS = 1000, 10_000_000
_MIDWAY = 3000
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
    outputs = _report(model, 0)
    for stop in sorted({min(_MIDWAY, iterations), iterations}):
        try:
            history.loss += ag.fit(
                model, XS, TARGETS, "sse", optimizer, stop - history.epochs, compile=True
            ).loss
        except ag.DivergenceError as error:
            cause = str(error).partition(": ")[2]
            print(f"\nTraining diverged at iteration {optimizer.steps + 1:,}: {cause}.")
            return 1
        outputs = _report(model, stop)
    _write_pictures(model, history, out)
    worst = max(abs(t - y) for t, y in zip(TARGETS, outputs, strict=True))
    if worst <= _LEARNED_WITHIN and output != "step":
        print(f"\nLearned: every output is within {worst:.3f} of its target.")
        return 0
    print(f"\nNot learned: {_why_not(options.activation, hidden, history.loss)}")
    return 1


def _report(model: MLP, iteration: int) -> list[float]:
    outputs = [model(x).data for x in XS]
    error = sum((t - y) ** 2 for t, y in zip(TARGETS, outputs, strict=True))
    print(f"\nIteration {iteration:,}: E = {error:.4f}\n  x1  x2   t      y")
    for (x1, x2), t, y in zip(XS, TARGETS, outputs, strict=True):
        print(f"{x1:4}{x2:4}{t:4}{y:7.3f}", flush=True)
    return outputs


def _why_not(activation: str, hidden: int, losses: list[float]) -> str:
    if activation == "step":
        return (
            "no gradient flows through a step, whose slope is 0 everywhere, so no weight moved. "
            "Use a smooth activation, such as --activation sigmoid."
        )
    if activation == "linear" or hidden == 1:
        return "this network can only draw one straight line, and XOR needs two. Use the defaults."
    recent = losses[len(losses) * 3 // 4 :]
    if max(recent) > 1.01 * recent[0]:
        return "the error jumps up and down, because the steps are too long. Lower --lr."
    if recent[-1] > 0.9 * recent[0] and 0.2 < recent[-1] < 0.95 * min(1, losses[0]):
        return (
            f"descent is stuck in a local minimum, at E = {recent[-1]:.3f}. "
            "Try another --seed, or more --hidden neurons."
        )
    if recent[-1] > 0.9 * recent[0] and len(losses) >= _MIDWAY:
        return (
            f"descent is stuck on a plateau or in a local minimum, at E = {recent[-1]:.3f}. "
            "Try another --lr or --seed."
        )
    return "descent has not finished. Allow more --iterations."


def _write_pictures(model: MLP, history: ag.History, out: Path) -> None:
    from matplotlib.figure import Figure

    from autograd_mini import viz
    from autograd_mini.viz.rendering import NoGraphvizError, NoGraphvizWarning

    y = model(XS[1])
    error = (TARGETS[1] - y) ** 2
    y.label, error.label = "y", "E"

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
        "loss.png": ("the loss curve", lambda path: plot(path, is_loss=True)),
        "boundary.png": ("the decision boundary", lambda path: plot(path, is_loss=False)),
        "network.svg": ("the weights", partial(viz.network, model)),
        "backward.svg": (f"the backward pass for the row {XS[1]}", partial(viz.draw, error)),
        "backward.html": ("the same, step by step", partial(viz.explain, error)),
    }
    print()
    for name, (what, write) in pictures.items():
        try:
            with warnings.catch_warnings(action="error", category=NoGraphvizWarning):
                write(out / name)
            print(f"Wrote {out / name}: {what}")
        except (NoGraphvizError, NoGraphvizWarning) as missing:
            print(f"No {name}: {missing}")
