"""Operations and their derivative rules, written as formulas."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan, log10

from autograd_mini.engine import Value, graph, table
from autograd_mini.engine.op import Op

SUM, NEGATION, PRODUCT, POWER, ATOM = range(5)
_BINDING = {
    table.add: SUM, table.sub: SUM, table.neg: NEGATION, table.mul: PRODUCT, table.div: PRODUCT,
    table.power: POWER,
}  # fmt: skip
DIGITS = 4
_MOST_TERMS = 6


@dataclass(frozen=True)
class Formula:
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        """The text, in brackets if it binds less tightly than this."""
        return self.text if self.binding >= binding else f"({self.text})"


def digits(x: float, count: int = DIGITS) -> str:
    """This many significant digits, or all those of a whole number that is not long."""
    text = f"{x + 0.0:.{max(count, 6) if x.is_integer() and abs(x) < 1e6 else count}g}"
    if "." not in text and "e" not in text and abs(float(text) - x) > 1e-12 * abs(x):
        text = f"{x:#.{count}g}".rstrip(".")  # 1.000, so that it does not pass for exactly 1.
    text = re.sub(r"e\+?(-?)0*", r"e\1", text)
    return text.replace("-", "−").replace("inf", "∞").replace("nan", "NaN")


def digits_needed(parts: float, whole: float) -> int:
    """For arithmetic to add up as printed, where parts of this total size cancel to `whole`."""
    if not 0 < 10 * abs(whole) < parts < inf:
        return DIGITS
    return min(16, DIGITS + int(log10(parts) - log10(abs(whole))))


def summary(numbers: list[float], count: int = DIGITS) -> str:
    """One number, or the range of several, or "…" if they are not known yet."""
    real = [x for x in numbers if not isnan(x)]
    if not real:
        return "NaN" if numbers else "…"
    low, high = digits(min(real), count), digits(max(real), count)
    return (low if low == high else f"{low} to {high}") + ", or NaN" * (len(real) < len(numbers))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(texts: Sequence[str], most: int, between: str = ", ") -> str:
    """All of them, or the first few and the last."""
    return between.join(texts if len(texts) <= most else [*texts[: most - 2], "…", texts[-1]])


def number(x: float, count: int = DIGITS) -> Formula:
    return Formula(digits(x, count), NEGATION if x < 0 else ATOM)


def name(label: str) -> Formula:
    return Formula(label, SUM if re.search(r"[-+−*/·<>=≤≥≠ ]", label) else ATOM)


def written(op: Op, operands: Sequence[Formula]) -> Formula:
    if op is table.total:
        return _series(operands)
    if op is table.dot:
        n = len(operands) // 2
        pairs = zip(operands[:n], operands[n : 2 * n], strict=True)
        return _series([*(written(table.mul, pair) for pair in pairs), *operands[2 * n :]])
    if op is table.power and operands[1].text == "2":
        return Formula(f"{operands[0].within(ATOM)}²", POWER)
    if op is table.where and operands[0].text in ("0", "1"):
        operands = [Formula("false" if operands[0].text == "0" else "true"), *operands[1:]]
    if op is table.identity:
        return operands[0]
    if op not in _BINDING or op.notation is None:
        texts = [x.text for x in operands]
        call = f"{op.name}({', '.join(_shortened(texts))})"
        return Formula(op.notation.format(*texts) if op.notation else call)
    binding = _BINDING[op]
    left = ATOM if op is table.power else min(binding, NEGATION)
    right = max(PRODUCT, binding + 1)
    texts = [*(x.within(left) for x in operands[:-1]), operands[-1].within(right)]
    if op is table.mul and texts[0].endswith(")") and texts[1].startswith("("):
        return Formula("".join(texts), binding)
    return Formula(
        op.notation.format(*texts), NEGATION if binding > SUM and texts[0][:1] == "−" else binding
    )


def worked(op: Op, numbers: Sequence[float], count: int) -> Formula:
    """With numbers. A long sum shows its largest terms, and then what the others add up to."""
    texts, n = [number(x, count) for x in numbers], len(numbers) // 2 * (op is table.dot)
    if op not in (table.dot, table.total) or len(numbers) - n <= _MOST_TERMS:
        return written(op, texts)
    terms = [(numbers[i] * numbers[n + i], written(table.mul, texts[i::n][:2])) for i in range(n)]
    terms += zip(numbers[2 * n :], texts[2 * n :], strict=True)
    terms.sort(key=lambda term: -abs(term[0]) if term[0] == term[0] else -inf)
    rest = f"({len(terms) - 2:,} smaller terms: {digits(sum(x for x, _ in terms[2:]), count)})"
    return _series([terms[0][1], terms[1][1], Formula(rest)])


def slopes(
    op: Op, seen: Sequence[Value | float], operands: Sequence[Formula], result: Formula
) -> list[Formula]:
    """The op's rule, run on new leaves for its named inputs and its result, and read back as
    text."""
    *inputs, out = seen
    known: dict[Value | float, Formula] = {
        x: text for x, text in zip(inputs, operands, strict=True) if isinstance(x, Value)
    }
    known[out] = written(op, operands) if len(operands) <= 2 else result
    try:
        partials = (op.textbook or op.partials)(*inputs, out)
    except TypeError:  # A user's rule that takes only floats has no formula.
        return [Formula(f"∂{result.within(ATOM)}/∂{x.within(ATOM)}") for x in operands]
    for part in graph.topological_order(p for p in partials if isinstance(p, Value)):
        if part in known:
            continue
        texts = [known[x] for x in part.inputs]
        if graph.operation(part) is table.mul and part.inputs[0] is part.inputs[1]:
            known[part] = written(table.power, [texts[0], number(2.0)])
        elif graph.operation(part) is table.power and texts[1].text == "1":
            known[part] = texts[0]
        else:
            known[part] = written(graph.operation(part), texts) if texts else number(part.data)
        if len(known[part].text) > 200:  # Shared parts of a long rule would double and double.
            known[part] = Formula("…")
    return [known[p] if isinstance(p, Value) else number(p) for p in partials]


def _series(terms: Sequence[Formula]) -> Formula:
    if len(terms) == 1:
        return terms[0]
    texts = [terms[0].text, *(term.within(PRODUCT) for term in terms[1:])]
    return Formula(" + ".join(_shortened(texts)), SUM)


def _shortened(texts: list[str]) -> list[str]:
    return texts if len(texts) <= _MOST_TERMS else [*texts[:2], "…", texts[-1]]
