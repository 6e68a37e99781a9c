"""A network learns the solution of u′ = cos t, u(0) = 0, from the equation alone."""

import numpy as np

import autograd_mini as ag

network = ag.nn.MLP(1, [10, 1], "tanh", seed=0)
times = np.linspace(-3, 3, 19)


def u(t):
    return network([t])


def loss():
    # ag.grad(u) closes over the weights, so it gives a Value, and backward() reaches them.
    misses = [ag.grad(u)(t) - np.cos(t) for t in times]
    return ag.mean([miss**2 for miss in misses]) + u(0) ** 2


optimizer = ag.nn.Adam(network.parameters(), lr=0.03)
for step in range(601):
    optimizer.zero_grad()
    error = loss()
    error.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step:3}  loss {error.data:.6f}")

worst = max(abs(u(t).data - np.sin(t)) for t in np.linspace(-3, 3, 101))
print(f"Against sin t, the largest error: {worst:.4f}")
