"""Print every step of an expression's forward and backward pass."""

import argparse
import re
from pathlib import Path

from autograd_mini.cli import expression


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("expression", help='such as "tanh(w*x + b)"')
    parser.add_argument("values", nargs="*", metavar="NAME=NUMBER", help="such as w=0.5 x=2 b=-1")
    parser.add_argument(
        "--out", type=Path, help="also write .html (the page), .svg, .png, .pdf or .dot"
    )


def protected(words: list[str]) -> list[str]:
    """With a space before an expression such as -x**2, which would be read as an option."""
    return [f" {word}" if re.match(r"-(?!-|h$)", word) else word for word in words]


def run(options: argparse.Namespace) -> int:
    from autograd_mini import viz

    root = expression.evaluate(options.expression, _numbers(options.values))
    out = options.out
    if out:
        (viz.explain if out.suffix.lower() in (".html", ".htm") else viz.draw)(root, out)
    print(viz.steps(root))
    if out and out.expanduser().exists():
        print(f"Wrote {out}")
    return 0


def _numbers(words: list[str]) -> dict[str, float]:
    numbers = {}
    # As people type them: "x = 2", or "w=0.5, x=2".
    text = re.sub(r"\s*=\s*", "=", expression.plain(" ".join(words)))
    for word in filter(None, re.split(r"[,;]?\s+|[,;](?=[^\W\d]|$)", text)):
        name, _, number = word.partition("=")
        if name in numbers:
            raise ValueError(f"{name} is given twice; keep one value")
        try:
            numbers[name] = float(number if name.isidentifier() else "")
        except ValueError:
            raise ValueError(f"cannot read {word:.60}; write a value as in x=1.5") from None
    return numbers
