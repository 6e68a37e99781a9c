"""A barrier option's price and its sensitivities, from 100,000 simulated paths of 50 steps."""

import numpy as np

import autograd_mini as ag

STRIKE, BARRIER, STEPS = 100, 80, 50
NOISE = np.random.default_rng(0).normal(size=(100_000, STEPS))


def price(market, barrier):
    """Of a call for a year from now, which is void if the share ever falls below the barrier."""
    spot, rate, volatility = market

    def step(state, z):
        share, is_alive = state
        share *= ag.exp((rate - volatility**2 / 2) / STEPS + volatility * z / STEPS**0.5)
        if share < barrier:
            is_alive = False
        return (share, is_alive), None

    def payoff(path):
        (share, is_alive), _ = ag.scan(step, (spot, True), path)
        return share - STRIKE if is_alive and share > STRIKE else 0.0

    return ag.exp(-rate) * ag.mean(ag.map(payoff, NOISE))


with_slopes = ag.compile(ag.value_and_grad(price))
# The slopes follow each path, so they leave out those that a change moves across the barrier.
for barrier in 0.0, BARRIER:
    value, (delta, rho, vega) = with_slopes([100, 0.03, 0.2], barrier)
    slopes = f"delta {delta:.3f}, rho {rho:.1f}, vega {vega:.1f}"
    print(f"barrier {barrier:2.0f}: price {value:.2f}, {slopes}")
