"""What a check found."""

from dataclasses import dataclass
from typing import Literal

from autograd_mini.text import printable

Verdict = Literal["wrong", "undefined", "kink", "inconclusive", "ok"]

_MEANINGS: dict[Verdict, str] = {  # The most serious first.
    "wrong": "{} and the reference differ by more than the reference's error",
    "undefined": "the function or its derivative is not finite here",
    "kink": "the slopes on the two sides differ",
    "inconclusive": "rounding or noise hides the answer",
    "ok": "{} agrees with the reference",
}
_MOST_ROWS = 12


@dataclass(frozen=True, slots=True)
class Row:
    """One derivative."""

    name: str
    backward: float
    """What backward gives, or `grad`."""
    reference: float
    error: float
    verdict: Verdict


@dataclass(frozen=True, repr=False)
class Report:
    """What `check_grad` found. Print it to read it; it is true only if the verdict is "ok"."""

    rows: tuple[Row, ...]
    op: str | None = None
    """For "wrong", the name of the operation at fault, if one is."""
    explanation: str = ""
    source: Literal["backward", "grad"] = "backward"

    @property
    def verdict(self) -> Verdict:
        """The most serious of the rows' verdicts."""
        return min(self.rows, key=_seriousness).verdict

    def __bool__(self) -> bool:
        """So that `assert check_grad(...)` can fail."""
        return self.verdict == "ok"

    def __repr__(self) -> str:
        hidden = len(self.rows) - _MOST_ROWS
        rows = sorted(self.rows, key=_seriousness)[:_MOST_ROWS] if hidden > 0 else self.rows
        cells: list[tuple[str, ...]] = [("", self.source, "reference", "its error", "verdict")] + [
            (r.name, f"{r.backward:.12g}", f"{r.reference:.12g}", f"±{r.error:.0e}", r.verdict)
            for r in rows
        ]
        cells = [tuple(map(printable, line)) for line in cells]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]
        lines += [f"… and {hidden:,} more"] * (hidden > 0)
        heading = f"{self.verdict}: {_MEANINGS[self.verdict].format(self.source)}"
        return printable("\n".join([heading, *lines, self.explanation]).rstrip())


def _seriousness(row: Row) -> int:
    return list(_MEANINGS).index(row.verdict)
