"""What the examination of an engine found."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from autograd_mini import files
from autograd_mini.check.engines.programs import Observed
from autograd_mini.text import printable

if TYPE_CHECKING:
    from autograd_mini.viz.page import Page

Verdict = Literal["ok", "wrong", "incomplete", "inconclusive", "crashed", "hung"]


@dataclass(frozen=True)
class Failure:
    op: str | None
    """The operation at fault, by its name in the table; None if the fault is the sweep's."""
    mistake: str
    program: str = ""
    """Lines to paste. The last one prints what is wrong."""
    expected: float | None = None
    got: str | None = None
    nodes: Sequence[Observed] = field(default=(), repr=False)
    """The program's nodes, with the engine's numbers for each."""

    def explain(self, path: files.AnyPath | None = None) -> "Page":
        """The step-through page of its program, with the engine's numbers beside the right ones."""
        return _explained(self.nodes, str(self), path)

    def __str__(self) -> str:
        program = textwrap.indent(self.program, "    ")
        return f"{self.op or 'engine'}: {self.mistake}\n{program}".rstrip()


@dataclass(frozen=True)
class Check:
    """A row of the table: an operation or a kind of graph."""

    name: str
    verdict: Literal["ok", "wrong", "missing", "not checked"]
    detail: str


@dataclass(repr=False)
class EngineReport:
    """What `check_engine` found. Print it to read it; it is true only if the verdict is "ok"."""

    verdict: Verdict = "incomplete"
    """Only the command gives "inconclusive", "crashed" and "hung"."""
    summary: str = ""
    checks: list[Check] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """What is required but absent, or only raises NotImplementedError."""

    @property
    def op(self) -> str | None:
        """The operation at fault in the first failure, if one is."""
        return self.failures[0].op if self.failures else None

    def __bool__(self) -> bool:
        return self.verdict == "ok"

    def explain(self, path: files.AnyPath | None = None) -> "Page":
        """The step-through page of the first failing program, with the engine's numbers beside the
        right ones, and this report. With no such program, the page holds the report alone."""
        nodes = next((failure.nodes for failure in self.failures if failure.nodes), ())
        return _explained(nodes, repr(self), path)

    def to_dict(self) -> dict[str, Any]:
        return {"ok": bool(self), "op": self.op, **asdict(self)}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "EngineReport":
        checks = [Check(**check) for check in fields["checks"]]
        failures = [
            Failure(**each | {"nodes": [Observed(*node) for node in each["nodes"]]})
            for each in fields["failures"]
        ]
        rest = {name: fields[name] for name in ("skipped", "remarks", "missing")}
        return cls(fields["verdict"], fields["summary"], checks, failures, **rest)

    def __repr__(self) -> str:
        width = max((len(check.name) for check in self.checks), default=0)
        table = [f"{c.name:{width}}  {c.verdict:11}  {c.detail}".rstrip() for c in self.checks]
        parts = [
            f"{self.verdict}: {self.summary}",
            *map(str, self.failures),
            "\n".join(table),
            f"Skipped, as the class lacks them: {', '.join(self.skipped)}" * bool(self.skipped),
            "\n".join(f"Remark: {remark}" for remark in self.remarks),
        ]
        return printable("\n\n".join(filter(None, parts)))


def _explained(nodes: Sequence[Observed], report: str, path: files.AnyPath | None) -> "Page":
    from autograd_mini.check.engines.explaining import page_of

    return page_of(nodes, report).saved(path)
