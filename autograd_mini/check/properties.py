"""`assert_grad`: a gradient check as a property, searched by Hypothesis."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from hypothesis import HealthCheck, currently_in_test_context, given, reject, settings
from hypothesis import strategies as st
from hypothesis.control import current_build_context

from autograd_mini.check import strategies
from autograd_mini.check.checker import check_grad, refuse_another_engine
from autograd_mini.check.report import Row
from autograd_mini.engine import structure

_LEAST_CONCLUSIVE_SHARE = 0.1
_POINTS_PER_EXAMPLE = 4
_SINGLE_PRECISION = 1e-2


def assert_grad(
    f: Callable[..., Any], *ranges: Any, order: int = 1, grad: Callable[..., Any] | None = None
) -> None:
    """Raise AssertionError if f's derivatives are wrong anywhere, or if too little was checked.

    Give a (low, high) range or a Hypothesis strategy for each of f's arguments, or a list of
    them for an argument that is an array. `grad` is as in `check_grad`.
    """
    __tracebackhide__ = True
    refuse_another_engine(f, *ranges)
    if not ranges:
        raise TypeError("give a range for each argument, as in assert_grad(f, (-5, 5), (0.1, 10))")
    points = st.tuples(*map(_strategy, ranges))
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)

    def gradient_is_right(point: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        report = check_grad(f, point, order, grad=grad)
        for row in report.rows:
            verdicts[row.name]["ok" if grad and _roughly_agrees(row) else row.verdict] += 1
        if report.verdict == "wrong":
            numbers = structure.mapped(_as_literal, list(point))
            option = f"grad={_name(grad, 'g')}" if grad else f"order={order}"
            raise AssertionError(
                f"the gradient is wrong at {numbers}\n{report}\n"
                f"To reproduce: check.check_grad({_name(f, 'f')}, {numbers}, {option})"
            )

    def search(**options: Any) -> None:
        __tracebackhide__ = True
        allowed = [*settings().suppress_health_check, HealthCheck.too_slow]
        own = settings(
            deadline=None, report_multiple_bugs=False, suppress_health_check=allowed, **options
        )
        own(given(points)(gradient_is_right))()

    if not currently_in_test_context():
        search()
    elif data := _example_being_drawn():
        # The points join the caller's example, so one search varies and shrinks them all.
        for _ in range(_POINTS_PER_EXAMPLE):
            gradient_is_right(data.draw(points))
        if not any(counts["ok"] for counts in verdicts.values()):
            reject()  # Hypothesis fails a test that rejects too many of its examples.
        return
    else:  # Hypothesis runs one search in each thread.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(search, max_examples=4 * _POINTS_PER_EXAMPLE).result()
    _require_conclusive(verdicts)


def _example_being_drawn() -> Any:
    """None for an @example, from which nothing more can be drawn."""
    data = current_build_context().data
    return None if 0 in (data.max_length, getattr(data, "max_choices", None)) else data


def _roughly_agrees(row: Row) -> bool:
    """Single precision seldom allows more, and it is far from checking nothing."""
    is_near = abs(row.backward - row.reference) + row.error < _SINGLE_PRECISION * abs(row.backward)
    return row.verdict == "inconclusive" and is_near


def _require_conclusive(verdicts: dict[str, Counter[str]]) -> None:
    __tracebackhide__ = True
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


def _name(function: Callable[..., Any], default: str) -> str:
    return str(getattr(function, "__name__", default)).replace("<lambda>", default)


def _as_literal(x: Any) -> Any:
    return np.asarray(x).tolist()


def _strategy(given: Any) -> st.SearchStrategy[Any]:
    if isinstance(given, st.SearchStrategy):
        return given
    if isinstance(given, list) and all(isinstance(x, Sequence | st.SearchStrategy) for x in given):
        return st.tuples(*map(_strategy, given)).map(list)
    if not isinstance(given, Sequence) or len(given) != 2:
        raise TypeError(f"each range must be (low, high) or a Hypothesis strategy, not {given!r}")
    return strategies.numbers(*given)
