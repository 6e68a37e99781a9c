"""Running programs on an engine until one fails."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from hypothesis import Phase, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from autograd_mini.check.engines.programs import Mismatch, Observed, Program, is_close


@dataclass(frozen=True)
class Finding:
    program: Program
    mismatch: Mismatch
    varies: bool = False

    @property
    def is_lost(self) -> bool:
        """Whether no gradient arrived."""
        return self.mismatch.kind == "slope" and not self.mismatch.got


@dataclass(frozen=True)
class Runner:
    engine: Callable[[float], Any]
    announce: Callable[[str], None] = lambda doing: None
    """Told what is about to run, in case it never returns."""

    @property
    def name(self) -> str:
        name = getattr(self.engine, "__name__", "")
        return name if name.isidentifier() else "Value"

    def first(self, programs: Iterable[Program], repeats: int = 1) -> Finding | None:
        for program in programs:
            if program.is_fair:
                kept: list[Any] = []  # So that each run's nodes have new addresses.
                outcomes = [self.run(program, kept) for _ in range(repeats)]
                if mismatch := next(filter(None, outcomes), None):
                    return Finding(program, mismatch, not all(outcomes))
        return None

    def search(self, programs: st.SearchStrategy[Program], examples: int) -> Finding | None:
        """The simplest program that fails. Every examination of an engine draws the same ones."""
        findings: dict[str, Finding | None] = {}  # An engine may not fail the same way twice.

        def finding(program: Program) -> Finding | None:
            if (text := repr(program.lines(""))) not in findings:
                findings[text] = self.first([program])
            return findings[text]

        options = settings(
            max_examples=examples,
            derandomize=True,
            database=None,
            deadline=None,
            phases=(Phase.generate, Phase.shrink),
            verbosity=Verbosity.quiet,
        )
        try:
            return finding(find(programs, lambda p: finding(p) is not None, settings=options))
        except NoSuchExample:
            return None

    def observed(self, finding: Finding) -> list[Observed]:
        """The numbers of a run that goes wrong. If the order comes from a set, some runs do not."""
        program, kept = finding.program, []
        for _ in range(30 if finding.mismatch.leaf and finding.mismatch.kind == "slope" else 1):
            found = dict(zip(program.nodes, program.observed(self.engine), strict=True))
            grads = [(found[leaf].grad, slope) for leaf, slope in program.slopes.items()]
            if not all(is_close(float(grad or 0), slope) for grad, slope in grads):
                break
            kept.append(self.engine(0.0))  # So that the next run's nodes have other addresses.
        return list(found.values())

    def announce_program(self, program: Program) -> None:
        self.announce("\n".join(program.lines(self.name)))

    def run(self, program: Program, kept: list[Any] | None = None) -> Mismatch | None:
        self.announce_program(program)
        return program.run(self.engine, kept)
