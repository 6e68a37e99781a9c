"""`check_engine`: each operation alone, then in a chain, then graphs.

Each stage builds only on what the earlier ones showed to be right, so the stage that fails says
where the mistake is.
"""

import itertools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from hypothesis import strategies as st

from autograd_mini.check import strategies
from autograd_mini.check.engines import graphs, mistakes
from autograd_mini.check.engines.forms import samples, take_inventory
from autograd_mini.check.engines.networks import EXAMINERS
from autograd_mini.check.engines.programs import Form, Mismatch, Node, Program, is_close, number_in
from autograd_mini.check.engines.remarks import remarks
from autograd_mini.check.engines.report import Check, EngineReport, Failure
from autograd_mini.check.engines.requirements import (
    NODE,
    ORDER,
    REUSE,
    STAGES,
    VALUES,
    Require,
    Requirements,
)
from autograd_mini.check.engines.running import Finding, Runner
from autograd_mini.engine import Value

_PLAIN = (2, -2, 0.5, 0, 1, 7, -7)
_NUMBERS = strategies.numbers(-9, 9).map(lambda x: round(x, 3) + 0.0)
_REPEATS = 8  # An order that is taken from a set changes from run to run.


def check_engine(cls: Callable[[float], Any], require: Require = ()) -> EngineReport:
    """Examine a class in micrograd's style: made from a number, with .data, .grad and backward().

    Args:
        require: The operations that it must have besides + and *, such as ["pow", "tanh"]. Or a
            stage of the course at which to stop: "node", "values", "chain rule", "reuse" or
            "order". Or {"neuron": function} or {"xor": function}, to examine that function too.
    """
    if not callable(cls):
        raise TypeError(f"check_engine takes the class itself, not a {type(cls).__name__}")
    return Exam(Runner(cls), Requirements.of(require)).hold()


@dataclass
class Exam:
    runner: Runner
    required: Requirements
    report: EngineReport = field(default_factory=EngineReport)
    _calls: dict[Form, set[str]] = field(default_factory=dict)
    _sound: list[Form] = field(default_factory=list)
    _faulty: list[Form] = field(default_factory=list)
    _miscounting: set[str] = field(default_factory=set)
    """The methods that give no value, or a wrong one."""
    _can_sweep: bool = True

    def hold(self) -> EngineReport:
        report, runner, stage = self.report, self.runner, self.required.stage
        if self._makes_nodes() and stage > NODE:
            self._take_inventory()
            self._check_values()
            if stage > VALUES and self._can_sweep:
                self._check_forms()
            report.checks[:0] = map(self._row, dict.fromkeys(form.op for form in self._calls))
        if not (report.failures or report.missing):
            self._check_networks()
        report.verdict = "incomplete" if report.missing else "wrong" if report.failures else "ok"
        report.summary = self._summary()
        if report and stage == ORDER and self._joins and not self.required.networks:
            for remark in remarks(runner.engine, self._joins[-1], self._sound, runner.announce):
                report.remarks.append(remark)  # One by one, as the next may never come.
        return report

    def _summary(self) -> str:
        report, name = self.report, self.runner.name
        faults = dict.fromkeys(failure.op or "the engine itself" for failure in report.failures)
        parts = [f"lacks {', '.join(report.missing)}"] * bool(report.missing)
        parts += [f"has a fault in {', '.join(faults)}"] * bool(faults)
        if parts:
            return f"{name} {', and '.join(parts)}"
        if self.required.stage < ORDER or self.required.networks:
            return (
                f"the stage {[STAGES[self.required.stage], *self.required.networks][-1]!r} is done"
            )
        return f"{name} gives the right values and gradients"

    def _lacks(self, name: str) -> None:
        self.report.missing += [name] * (name not in self.report.missing)

    def _take_inventory(self) -> None:
        inventory = take_inventory(self.runner.engine, self.runner.announce_program)
        is_whole, ops = self.required.stage == ORDER, self.required.ops
        self._calls = {f: x for f, x in inventory.present.items() if is_whole or f.op in ops}
        self.report.skipped = list(map(str, inventory.missing)) if is_whole else []
        for op in dict.fromkeys([*ops, *inventory.unfinished * is_whole]):
            # + and * must take two nodes, or there is no graph to examine.
            kinds = [form.kinds for form in self._calls if form.op == op]
            is_there = (Value, Value) in kinds if op in ("add", "mul") else bool(kinds)
            if op in inventory.unfinished or not is_there:
                self._lacks(op)

    def _check_values(self) -> None:
        """They need no sweep, so a wrong sweep cannot hide a wrong value."""
        for form in sorted(self._calls, key=lambda form: len(self._calls[form])):
            if self._calls[form] & self._miscounting:
                self._miscounting.add(form.method)
            elif found := self._alone(form, is_forward=True):
                self._miscounting.add(form.method)
                self._blame(form, *found)
            elif self.required.stage == VALUES:
                self._sound.append(form)

    def _check_networks(self) -> None:
        for name, function in self.required.networks.items():
            try:
                failure = EXAMINERS[name](self.runner.engine, function)
            except NotImplementedError:
                self._lacks(name)
                continue
            except Exception as error:
                failure = Failure(name, mistakes.of_crash(Mismatch("crash", got=error)))
            self.report.checks.append(Check(name, "wrong" if failure else "ok", ""))
            self.report.failures += [failure] if failure else []

    @property
    def _joins(self) -> list[Form]:
        """The sound operations on two nodes; mul first, as its slopes tell most, and add last."""
        joins = [form for form in self._sound if form.kinds == (Value, Value)]
        return sorted(joins, key=lambda form: {"mul": 0, "add": 2}.get(form.op, 1))

    def _makes_nodes(self) -> bool:
        """Whether values can be examined. It also notes whether gradients can."""
        line = f"a = {self.runner.name}(2.0)"
        self.runner.announce(line)
        try:
            a = self.runner.engine(2.0)
            if lacking := [f".{name}" for name in ("data", "grad") if not hasattr(a, name)]:
                self.report.missing += lacking
                return False
            if not is_close(a.data, 2):
                mistake, mismatch = mistakes.NO_NUMBER, Mismatch("value", "a.data", 2, a.data)
                self.report.failures.append(_failure(None, mistake, [line, ""], mismatch))
                return False
            if not is_close(a.grad or 0, 0):
                mismatch, self._can_sweep = Mismatch("slope", "a.grad", 0, a.grad), False
                self.report.failures.append(_failure(None, mistakes.NO_START, [line, ""], mismatch))
        except NotImplementedError:
            self._lacks("__init__")
            return False
        except (Exception, SystemExit) as error:
            crash = mistakes.of_crash(Mismatch("crash", got=error))
            self.report.failures.append(Failure(None, crash, line))
            return False
        if self.required.stage > VALUES and not hasattr(a, "backward"):
            self._can_sweep = False
            self._lacks("backward()")
        return True

    def _check_forms(self) -> None:
        """First those that stand alone, then the sweep, then those that are built on others."""
        is_whole = self.required.stage == ORDER
        for depth in sorted({len(called) for called in self._calls.values()}):
            had_joins = bool(self._joins)
            if not self._check_operations(depth):
                return
            if is_whole and self._joins and not had_joins and not self._check_shapes():
                return
        if is_whole and self._joins:
            self._stage(self._sound, self._at_drawn_numbers)
        if is_whole and self._joins and not self.report.failures:
            self._check_expressions()
            self._check_assignments()

    def _row(self, op: str) -> Check:
        forms = [form for form in self._calls if form.op == op]
        if op in self.report.missing:
            return Check(op, "missing", "")
        if faulty := [form for form in forms if form in self._faulty]:
            return Check(op, "wrong", ", ".join(map(str, faulty)))
        if set(forms) <= set(self._sound):
            return Check(op, "ok", ", ".join(map(str, forms)))
        return Check(op, "not checked", "it relies on something that is wrong or missing")

    def _check_operations(self, depth: int) -> bool:
        """The forms that call this many methods. False if a fault is the sweep's."""
        broken = {form.method for form in self._faulty} | self._miscounting
        forms = [
            form
            for form, called in self._calls.items()
            if len(called) == depth and broken.isdisjoint([form.method, *called])
        ]
        is_first = not self._sound and self._miscounting.issuperset(f.method for f in self._faulty)
        self._sound += forms
        stops_short = mistakes.ORDER if self.required.stage == ORDER else mistakes.NO_DESCENT
        return (
            self._stage(forms, self._alone, self._sweep_mistake if is_first else None)
            and self._stage(
                forms, self._above_others, (lambda _: stops_short) if is_first else None
            )
            and self._stage(forms, self._below_another)
            and (self.required.stage < REUSE or self._stage(forms, self._used_twice))
        )

    def _stage(
        self,
        forms: list[Form],
        test: Callable[[Form], tuple[Finding, str] | None],
        shared_mistake: Callable[[Finding], str] | None = None,
    ) -> bool:
        """Test each form that is still sound. False if they fail for a reason that they share."""
        forms = [form for form in forms if form in self._sound]
        found = {form: result for form in forms if (result := test(form))}
        findings = [finding for finding, _ in found.values()]
        is_shared = (
            len(found) == len(forms)
            and len({form.op for form in found}) > 1
            and all(finding.mismatch.kind in ("slope", "crash") for finding in findings)
        )
        if shared_mistake and (is_shared or any(finding.varies for finding in findings)):
            finding = max(findings, key=lambda finding: finding.varies)
            self._fail(None, finding, shared_mistake(finding))
            self.report.checks.append(Check("backward()", "wrong", ""))
            self._sound = []
            return False
        for form, (finding, mistake) in found.items():
            self._blame(form, finding, mistake)
            self._sound.remove(form)
        return True

    def _blame(self, form: Form, finding: Finding, mistake: str) -> None:
        """Each method is named once, even if it has a second name, as in `__radd__ = __add__`."""
        kind = type(self.runner.engine(1.0))
        if getattr(kind, form.method) not in [getattr(kind, x.method) for x in self._faulty]:
            self._fail(form.op, finding, mistake)
        self._faulty.append(form)

    def _alone(self, form: Form, *, is_forward: bool = False) -> tuple[Finding, str] | None:
        """Its value and slopes, at plain numbers."""
        plain = (form.of(*xs) for xs in itertools.product(_PLAIN, repeat=len(form.kinds)))
        programs = (Program(step, is_forward=is_forward) for step in (*samples(form), *plain))
        return self._explained(self.runner.first(programs))

    def _at_drawn_numbers(self, form: Form) -> tuple[Finding, str] | None:
        drawn = st.tuples(*[_NUMBERS] * len(form.kinds)).map(lambda xs: Program(form.of(*xs)))
        return self._explained(self.runner.search(drawn, 20))

    def _explained(self, finding: Finding | None) -> tuple[Finding, str] | None:
        if finding is None:
            return None
        return finding, mistakes.of_operation(
            finding.program.root, finding.mismatch, self.runner.run
        )

    def _above_others(self, form: Form) -> tuple[Finding, str] | None:
        """Whether the sweep goes on through its operands."""
        for inner in self._joins[:1]:
            finding = self.runner.first(graphs.above(form, inner), _REPEATS)
            if finding and finding.is_lost:
                return finding, mistakes.UNLINKED
        return None

    def _below_another(self, form: Form) -> tuple[Finding, str] | None:
        """Whether it passes on a gradient other than 1."""
        leaf = Node(number=2.0)
        # Below an add, the step is used twice. An add that cannot do that shows nothing about it.
        outers = [x for x in self._joins[:1] if not self.runner.first([graphs.below(leaf, x)])]
        finding = self.runner.first(
            graphs.below(step, outer) for outer in outers for step in samples(form)
        )
        if finding is None:
            return None
        step, mismatch = finding.program.root.children[0], finding.mismatch
        local = Program(step).slopes.get(mismatch.leaf, 0.0) if mismatch.leaf else 0.0
        return finding, mistakes.NO_CHAIN if is_close(mismatch.got, local) else mistakes.BAD_CHAIN

    def _used_twice(self, form: Form) -> tuple[Finding, str] | None:
        """Whether it adds to its operands' gradients."""
        steps = samples(form)
        apart = self.runner.first(
            graphs.twice(step, join) for join in self._joins[-1:] for step in steps
        )
        same = self.runner.first(
            Program(form.of(*step.children[:1] * 2)) for step in steps if len(step.children) == 2
        )
        if apart:
            return same or apart, mistakes.OVERWRITE
        return (same, mistakes.MERGED) if same else None

    def _sweep_mistake(self, finding: Finding) -> str:
        """Why no operation's slope is right."""
        if finding.varies:
            return mistakes.ORDER
        scope: dict[str, Any] = {"Value": self.runner.engine}
        if finding.mismatch.kind == "crash":
            return mistakes.of_crash(finding.mismatch)
        exec("\n".join(finding.program.lines("Value")), scope)
        if not is_close(scope["y"].grad, 1):
            return mistakes.NO_SEED
        if finding.is_lost:
            return mistakes.NO_FLOW
        is_double = is_close(finding.mismatch.got, 2 * finding.mismatch.expected)
        return mistakes.REVISIT if is_double else mistakes.ORDER

    def _check_shapes(self) -> bool:
        for name, programs in graphs.shapes(self._joins[-1], self._joins[0]).items():
            finding = self.runner.first(programs, _REPEATS)
            self.report.checks.append(Check(name, "wrong" if finding else "ok", ""))
            if finding:
                is_more = abs(number_in(finding.mismatch.got)) > abs(finding.mismatch.expected)
                mistake = mistakes.REVISIT if is_more else mistakes.ORDER
                self._fail(None, finding, mistakes.STALE if finding.program.rehearsed else mistake)
                return False
        return True

    def _check_expressions(self) -> None:
        finding = self.runner.search(graphs.expressions(self._sound, _NUMBERS), 150)
        self.report.checks.append(Check("random expressions", "wrong" if finding else "ok", ""))
        if finding is None:
            return
        alone = self._explained(self.runner.first(graphs.steps_alone(finding.program)))
        if alone and (form := alone[0].program.root.form):
            self._fail(form.op, *alone)
            self._faulty.append(form)
        else:
            self._fail(None, finding, mistakes.UNKNOWN)

    def _check_assignments(self) -> None:
        """`+=` and its like make a new node, unless the engine has methods of its own for them."""
        for method, sign, slope in (
            ("__iadd__", "+", 6),
            ("__isub__", "-", -6),
            ("__imul__", "*", 12),
        ):
            if not hasattr(self.runner.engine(1.0), method):
                continue
            lines = ["a, y = Value(3.0), Value(2.0)", f"y {sign}= a * a", "y.backward()"]
            self.runner.announce("\n".join(lines))
            scope: dict[str, Any] = {"Value": self.runner.engine}
            try:
                exec("\n".join(lines), scope)
            except Exception:  # It may take only numbers, to update a weight.
                continue
            if not is_close(got := scope["a"].grad, slope):
                mismatch = Mismatch("slope", "a.grad", slope, got)
                self.report.failures.append(_failure(method, mistakes.IN_PLACE, lines, mismatch))

    def _fail(self, op: str | None, finding: Finding, mistake: str) -> None:
        mismatch = finding.mismatch
        if isinstance(mismatch.got, NotImplementedError):
            self._lacks(f"the gradient of {op}" if op else "backward()")
            return
        if mismatch.kind == "crash":
            mistake = mistakes.of_crash(mismatch)
        if (
            mistake in (mistakes.OVERWRITE, mistakes.ORDER, mistakes.UNLINKED)
            and self._confuses_equals()
        ):
            op, mistake = None, mistakes.EQUALITY
        if mismatch.kind == "slope" and (ops := self._rewiring_operands()):
            op, mistake = None, mistakes.ON_OPERAND.format(", ".join(ops))
        if finding.varies:
            mistake += " (the result changes from run to run, as the order of a set does)"
        if op or all(failure.mistake != mistake for failure in self.report.failures):
            lines = finding.program.lines(self.runner.name)
            lines[-1] *= not finding.program.is_forward
            failure = _failure(op, mistake, lines, mismatch)
            self.report.failures.append(replace(failure, nodes=self.runner.observed(finding)))

    def _rewiring_operands(self) -> list[str]:
        """The operations that replace a function which their first operand holds."""
        found = []
        for form in self._calls:
            if (
                form.kinds[0] is Value
                and not self._calls[form]
                and form.method not in self._miscounting
            ):
                a, *others = (
                    self.runner.engine(x.number) if isinstance(x, Node) else x
                    for x in samples(form)[0].operands
                )
                before = {key: x for key, x in getattr(a, "__dict__", {}).items() if callable(x)}
                getattr(a, form.method)(*others)
                found += [form.op for key, x in before.items() if vars(a).get(key) is not x]
        return list(dict.fromkeys(found))

    def _confuses_equals(self) -> bool:
        a, b = self.runner.engine(1.0), self.runner.engine(1.0)
        if isinstance(a, Hashable) and len({a, b}) == 1:
            return True
        adds = [form for form in self._calls if form.op == "add" and form.kinds == (Value, Value)]
        return any(
            self.runner.run(Program(add.of(add.of(2, 3), add.of(1, 4))))
            and not self.runner.first([Program(add.of(add.of(2, 3), add.of(1, 7)))], 5 * _REPEATS)
            for add in adds
        )


def _failure(op: str | None, mistake: str, lines: list[str], mismatch: Mismatch) -> Failure:
    *forward, backward = lines
    if mismatch.kind == "crash":
        return Failure(op, mistake, "\n".join(lines).rstrip(), None, type(mismatch.got).__name__)
    number = number_in(mismatch.got)
    got = f"{number:.8g}" if not math.isnan(number) else f"{mismatch.got!s:.60}"
    got = (
        "a node"
        if hasattr(mismatch.got, "backward") and is_close(number, mismatch.expected)
        else got
    )
    last = f"print({mismatch.quantity})  # expected {mismatch.expected:.8g}, got {got}"
    if mismatch.kind in ("slope", "node") and backward:
        last = f"{backward}; {last}"
    return Failure(op, mistake, "\n".join([*forward, last]), mismatch.expected, got)
