"""The volatility that an option's price implies, and how it moves with the market."""

import autograd_mini as ag


def normal_cdf(x):
    return ag.erfc(-x / 2**0.5) / 2


def call_price(volatility, spot, strike, rate, years):
    """Black and Scholes's formula."""
    spread = volatility * ag.sqrt(years)
    d = (ag.log(spot / strike) + rate * years) / spread + spread / 2
    return spot * normal_cdf(d) - strike * ag.exp(-rate * years) * normal_cdf(d - spread)


def implied_volatility(price, spot, strike, rate=0.03, years=0.5):
    return ag.root(lambda v: call_price(v, spot, strike, rate, years) - price, 0.001, 5)


SPOT = 100.0
QUOTES = {80: 22.20, 90: 13.55, 100: 6.60, 110: 2.55, 120: 0.90}

print("strike  price  volatility  ∂/∂price  ∂/∂spot  ∂²/∂price²")
for strike, price in QUOTES.items():
    quote = price, SPOT, strike
    volatility, (by_price, by_spot) = ag.value_and_grad(implied_volatility, (0, 1))(*quote)
    curvature = ag.hessian(implied_volatility)(*quote)
    print(
        f"{strike:6} {price:6.2f} {volatility:11.4f} {by_price:9.4f} {by_spot:8.4f}"
        f" {curvature:11.5f}"
    )
