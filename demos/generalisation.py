"""Underfitting and overfitting on the same noisy data, and five remedies for the second."""

import numpy as np
from matplotlib import pyplot

import autograd_mini as ag
from autograd_mini import viz
from autograd_mini.nn import MLP, Adam, Dropout, Sequential

ROWS, EPOCHS, LARGE, SMALL = 100, 3000, [32, 32], [3]


def moons(rows, seed):
    """Two interlocking half circles, blurred until they overlap."""
    random = np.random.default_rng(seed)
    labels, angles = np.arange(rows) % 2, random.uniform(0, np.pi, rows)
    arcs = np.c_[np.cos(angles) - 0.5, np.sin(angles) - 0.25] * (1 - 2 * labels)[:, None]
    return arcs + random.normal(0, 0.3, (rows, 2)), labels


def train(hidden, xs, ys, seed, dropout=0, **options):
    model = MLP(2, [*hidden, 1], activation="tanh", init="glorot", seed=seed)
    if dropout:
        first, second, last = model.layers
        model = Sequential(first, Dropout(dropout, seed), second, Dropout(dropout, seed + 10), last)
    history = ag.fit(model, xs, ys, "bce", Adam(model.parameters(), lr=0.01), EPOCHS, **options)
    return model, history


def stop_early(xs, ys, seed):
    """The validation rows come out of the same training rows, so this gets no extra data."""
    return train(LARGE, xs[:70], ys[:70], seed, validation=(xs[70:], ys[70:]), patience=200)


def error(model, xs, ys):
    return np.mean((ag.predict(model, xs) > 0) != ys)


data, held_out = moons(ROWS, seed=0), moons(5000, seed=1000)
figure, axes = pyplot.subplots(2, 2, figsize=(10, 7.5), layout="constrained")
networks = {
    "Underfitted: no hidden layer": [],
    "About right: 3 neurons": SMALL,
    "Overfitted: 32 + 32 neurons": LARGE,
}
for ax, (name, hidden) in zip(axes.flat, networks.items(), strict=False):
    model, _ = train(hidden, *data, seed=0)
    scores = f"training {1 - error(model, *data):.0%}, held out {1 - error(model, *held_out):.0%}"
    viz.plot_boundary(model, *data, ax=ax).set_title(f"{name}\naccuracy: {scores}")
viz.plot_loss(stop_early(*data, seed=0)[1], ax=axes[1, 1]).set_title(
    "The large network, stopped early"
)
figure.savefig("generalisation.png")
print("Wrote generalisation.png\n\nHeld-out error, mean ± standard error over 10 seeds")

remedies = {
    "none (overfitted)": lambda seed: train(LARGE, *moons(ROWS, seed), seed),
    "fewer neurons": lambda seed: train(SMALL, *moons(ROWS, seed), seed),
    "early stopping": lambda seed: stop_early(*moons(ROWS, seed), seed),
    "l2 = 0.003": lambda seed: train(LARGE, *moons(ROWS, seed), seed, l2=0.003),
    "dropout of 0.5": lambda seed: train(LARGE, *moons(ROWS, seed), seed, dropout=0.5),
    "ten times the data": lambda seed: train(LARGE, *moons(10 * ROWS, seed), seed),
}
for name, remedy in remedies.items():
    errors = [error(remedy(seed)[0], *held_out) for seed in range(10)]
    print(f"  {name:20}{np.mean(errors):6.1%} ± {np.std(errors, ddof=1) / np.sqrt(10):.1%}")
