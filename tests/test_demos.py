"""The demos' results, against SciPy and closed forms."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

import autograd_mini as ag


def demo(name):
    return runpy.run_path(str(Path(__file__).parent.parent / "demos" / f"{name}.py"))


def test_implied_volatility_matches_brent_and_its_sensitivities_the_greeks():
    names = demo("implied_volatility")
    implied, spot, rate, years = names["implied_volatility"], names["SPOT"], 0.03, 0.5

    def d1_d2(v, strike):
        d1 = (np.log(spot / strike) + (rate + v * v / 2) * years) / (v * years**0.5)
        return d1, d1 - v * years**0.5

    def miss(v, strike, price):
        return norm.cdf(d1_d2(v, strike)) @ [spot, -strike * np.exp(-rate * years)] - price

    for strike, price in names["QUOTES"].items():
        v = brentq(miss, 0.01, 2, (strike, price), xtol=1e-15)
        d1, d2 = d1_d2(v, strike)
        delta, vega = norm.cdf(d1), spot * norm.pdf(d1) * years**0.5
        vomma = vega * d1 * d2 / v
        value, slopes = ag.value_and_grad(implied, (0, 1))(price, spot, strike)
        assert [value, *slopes, ag.hessian(implied)(price, spot, strike)] == pytest.approx(
            [v, 1 / vega, -delta / vega, -vomma / vega**3], rel=1e-11
        )


def test_the_network_that_knows_only_the_equation_learns_the_sine():
    u = demo("differential_equation")["u"]
    times = np.linspace(-3, 3, 50)  # Between those that it was trained on.
    np.testing.assert_allclose([u(t).data for t in times], np.sin(times), atol=0.1)
