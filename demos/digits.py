"""A network of Values reads handwritten digits, in machine code."""

import time

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import autograd_mini as ag
from autograd_mini.nn import MLP, Adam

images, labels = load_digits(return_X_y=True)
xs, held_xs, ys, held_ys = train_test_split(images / 16, labels, test_size=0.25, random_state=0)

model = MLP(64, [32, 10], init="he", seed=0)
optimizer = Adam(model.parameters(), lr=0.01)
start = time.perf_counter()
ag.fit(model, xs, ys, "cross_entropy", optimizer, epochs=100, batch_size=64, l2=1e-4, seed=0)
seconds = time.perf_counter() - start

accuracy = (ag.predict(model, held_xs).argmax(axis=1) == held_ys).mean()
print(f"{accuracy:.1%} of the held-out digits are right, after {seconds:.1f} s of training")
