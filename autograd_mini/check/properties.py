"""`assert_grad`: a gradient check as a property, searched by Hypothesis."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autograd_mini.check import strategies
from autograd_mini.check.checker import check_grad

_LEAST_CONCLUSIVE_SHARE = 0.1


def assert_grad(f: Callable[..., Any], *ranges: Any, order: int = 1) -> None:
    """Raise AssertionError if f's derivatives are wrong anywhere, or if too little was checked.

    Give a (low, high) range or a Hypothesis strategy for each of f's arguments, or a list of
    them for an argument that is an array.
    """
    __tracebackhide__ = True
    if not ranges:
        raise TypeError("give a range for each argument, as in assert_grad(f, (-5, 5), (0.1, 10))")
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    allowed = [*settings().suppress_health_check, HealthCheck.too_slow]

    @settings(deadline=None, report_multiple_bugs=False, suppress_health_check=allowed)
    @given(st.tuples(*map(_strategy, ranges)))
    def gradient_is_right(point: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        report = check_grad(f, point, order)
        for row in report.rows:
            verdicts[row.name][row.verdict] += 1
        if report.verdict == "wrong":
            numbers = [np.asarray(argument).tolist() for argument in point]
            name = getattr(f, "__name__", "f").replace("<lambda>", "f")
            raise AssertionError(
                f"the gradient is wrong at {numbers}\n{report}\n"
                f"To reproduce: check.check_grad({name}, {numbers}, order={order})"
            )

    gradient_is_right()
    for name, counts in verdicts.items():
        if counts["ok"] < _LEAST_CONCLUSIVE_SHARE * counts.total():
            found = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
            raise AssertionError(
                f"too few points were conclusive for {name} ({found}); choose ranges where the "
                "function is finite and smooth, and not flat to within rounding"
            )
    if not verdicts:
        raise AssertionError(
            "no point was checked; the Hypothesis profile must allow Phase.generate"
        )


def _strategy(given: Any) -> st.SearchStrategy[Any]:
    if isinstance(given, st.SearchStrategy):
        return given
    if isinstance(given, list) and all(isinstance(x, Sequence | st.SearchStrategy) for x in given):
        return st.tuples(*map(_strategy, given))
    if not isinstance(given, Sequence) or len(given) != 2:
        raise TypeError(f"each range must be (low, high) or a Hypothesis strategy, not {given!r}")
    return strategies.numbers(*given)
