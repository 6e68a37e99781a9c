"""A network of Values learns XOR, with the training loop written by hand."""

from autograd_mini.nn import MLP, SGD

rows = [((1, 1), 0), ((1, 0), 1), ((0, 1), 1), ((0, 0), 0)]
model = MLP(2, [4, 1], activation="sigmoid", output="sigmoid", seed=0)
optimizer = SGD(model.parameters(), lr=0.5)

for _ in range(10_000):
    error = sum((t - model(x)) ** 2 for x, t in rows)  # E = Σ(t − y)²
    optimizer.zero_grad()
    error.backward()  # ∂E/∂w for every weight
    optimizer.step()  # w ← w − η ∂E/∂w

for x, t in rows:
    print(f"x = {x}  t = {t}  y = {model(x):.2f}")
