"""What the examination of an engine found."""

import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from autograd_mini.text import printable

_MOST_FAILURES = 3


@dataclass(frozen=True)
class Failure:
    op: str | None
    """The operation at fault, by its name in the table; None if the fault is the sweep's."""
    mistake: str
    program: str = ""
    """Lines to paste. The last one prints what is wrong."""
    expected: float | None = None
    got: str | None = None

    def __str__(self) -> str:
        program = textwrap.indent(self.program, "    ")
        return f"{self.op or 'engine'}: {self.mistake}\n{program}".rstrip()


@dataclass(frozen=True)
class Check:
    """A row of the table: an operation or a kind of graph."""

    name: str
    verdict: Literal["ok", "wrong", "not checked"]
    detail: str


@dataclass(repr=False)
class EngineReport:
    verdict: Literal["ok", "wrong", "inconclusive", "crashed", "hung"] = "inconclusive"
    """Only the command gives the last two, since it watches from another process."""
    summary: str = ""
    checks: list[Check] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def op(self) -> str | None:
        """The operation at fault in the first failure, if one is."""
        return self.failures[0].op if self.failures else None

    def __bool__(self) -> bool:
        return self.verdict == "ok"

    def to_dict(self) -> dict[str, Any]:
        return {"ok": bool(self), "op": self.op, **asdict(self)}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "EngineReport":
        checks = [Check(**check) for check in fields["checks"]]
        failures = [Failure(**failure) for failure in fields["failures"]]
        return cls(
            fields["verdict"],
            fields["summary"],
            checks,
            failures,
            fields["skipped"],
            fields["remarks"],
        )

    def __repr__(self) -> str:
        width = max((len(check.name) for check in self.checks), default=0)
        table = [f"{c.name:{width}}  {c.verdict:11}  {c.detail}".rstrip() for c in self.checks]
        hidden = [failure.op or "engine" for failure in self.failures[_MOST_FAILURES:]]
        parts = [
            "\n".join([f"{self.verdict}: {self.summary}", *table]),
            f"Skipped, as the class lacks them: {', '.join(self.skipped)}" * bool(self.skipped),
            *map(str, self.failures[:_MOST_FAILURES]),
            f"Mend these first; more failures follow in {', '.join(hidden)}." * bool(hidden),
            "\n".join(f"Remark: {remark}" for remark in self.remarks),
        ]
        return printable("\n\n".join(filter(None, parts)))
