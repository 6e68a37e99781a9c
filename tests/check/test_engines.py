import contextlib
import io
import re
from pathlib import Path

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import check

SOURCE = Path(__file__).with_name("student.py").read_text("utf-8")
BACKWARD = SOURCE[SOURCE.index("        order, seen = [], set()") :]
BREADTH_FIRST = """\
        self.grad, queue = 1.0, [self]
        for node in queue:
            node.push()
            queue += [child for child in dict.fromkeys(node.children) if child not in queue]
"""
RECURSIVE = """\
        def visit(node):
            node.push()
            for child in node.children:
                visit(child)
        self.grad = 1.0
        visit(self)
"""
EQUAL_BY_DATA = """\
    def __eq__(self, other): return self.data == other.data
    def __hash__(self): return hash(self.data)
    __radd__"""

# name: (the right text, the mistaken text, the op to blame, words of the diagnosis)
MISTAKES = {
    "= in add": ("self.grad += total", "self.grad = total", "add", "`=` where `+=`"),
    "= in mul": ("factor.grad +=", "factor.grad =", "mul", "`=` where `+=`"),
    "= in tanh": ("self.grad += (1 -", "self.grad = (1 -", "tanh", "`=` where `+=`"),
    "no chain in add": ("term.grad += total.grad", "term.grad += 1", "add", "missing chain"),
    "no chain in mul": ("factor.data * product.grad", "factor.data", "mul", "missing chain"),
    "no chain in exp": ("e.data * e.grad", "e.data", "exp", "missing chain"),
    "chain squared": ("e.data * e.grad", "e.data * e.grad**2", "exp", "misapplied"),
    "rsub": ("return -self + other", "return self - other", "sub", "reflected operator"),
    "rdiv": ("return self**-1 * other", "return self / other", "div", "reflected operator"),
    "own data": ("+= factor.data *", "+= self.data *", "mul", "swapped"),
    "exponent kept": ("** (n - 1)", "** n", "pow", "not lowered"),
    "no factor n": ("+= n * self", "+= self", "pow", "factor n"),
    "tanh of the input": ("1 - t.data**2", "1 - self.data**2", "tanh", "uses the input"),
    "log of the output": ("ln.grad / self.data", "ln.grad / ln.data", "log", "uses the output"),
    "tanh unsquared": ("1 - t.data**2", "1 - t.data", "tanh", "derivative's formula is wrong"),
    "-= in log": ("+= ln.grad", "-= ln.grad", "log", "sign is flipped"),
    "log10": ("math.log(self.data)", "math.log10(self.data)", "log", "constant factor, 0.434"),
    "0.01% off": ("e.data * e.grad", "1.0001 * e.data * e.grad", "exp", "factor, 1.0001"),
    "open relu": ("r.grad if self.data > 0 else 0.0", "r.grad", "relu", "its condition"),
    "data for grad": ("2) * t.grad", "2) * t.data", "tanh", "out.data stands"),
    "never attached": ("        e.push = push\n", "", "exp", "no gradient reaches"),
    "called, not attached": ("e.push = push", "e.push = push()", "exp", "crashes with TypeError"),
    "no return": ("        return t\n", "", "tanh", "`return out`"),
    "a child forgotten": ("(self, factor))", "(self,))", "mul", "children"),
    "no children": ("0.0), (self,))", "0.0))", "relu", "children"),
    "neg in place": ("return self * -1", "self.data *= -1; return self", "neg", "changes its"),
    "sigmoid mirrored": ("(-self).exp()", "self.exp()", "sigmoid", "value's formula"),
    "division by data": (
        "+= self.data * product", "+= product.data / factor.data * product", "mul", "ZeroDivision"),
    "abs in pow": ("n * self.data **", "n * abs(self.data) **", "pow", "negative numbers"),
    "no seed": ("        self.grad = 1.0\n", "", None, "own grad to 1"),
    "grad starts at 1": ("self.grad = 0.0", "self.grad = 1.0", None, "start at 0"),
    "push not called": ("node.push()", "node.push", None, "no gradient arrives"),
    "not reversed": ("reversed(order)", "order", None, "order of the sweep"),
    "order of a set": ("reversed(order)", "seen", None, "order of the sweep"),
    "breadth first": (BACKWARD, BREADTH_FIRST, None, "order of the sweep"),
    "never marked": ("seen.add(node)", "pass", None, "visited twice"),
    "listed again": (
        "                order.append", "            order.append", None, "visited twice"),
    "plain recursion": (BACKWARD, RECURSIVE, None, "visited twice"),
    "equal by data": ("    __radd__", EQUAL_BY_DATA, None, "equal numbers"),
    "a shared list": (
        "(self):\n        order, seen = [], set()", "(self, order=[], seen=set()):", None,
        "remembers"),
}  # fmt: skip


def engine(right="", mistaken=""):
    assert not right or SOURCE.count(right) == 1
    scope = {"__name__": "student"}
    exec(SOURCE.replace(right, mistaken), scope)
    return scope["Value"]


@pytest.fixture(scope="module")
def passed():
    return check.check_engine(engine())


def test_a_right_engine_passes_and_what_it_lacks_is_skipped(passed):
    assert (passed.verdict, passed.op, bool(passed)) == ("ok", None, True)
    assert {row.verdict for row in passed.checks} == {"ok"}
    assert {"add", "div", "sigmoid", "diamonds", "random expressions"} <= {
        row.name for row in passed.checks
    }
    assert passed.skipped == [
        "a ** b",
        "2 ** a",
        "0.5 ** a",
        "abs(a)",
        "a.sqrt()",
        "a.sin()",
        "a.cos()",
    ]


def test_what_simple_engines_lack_is_a_remark(passed):
    remarks = "\n".join(passed.remarks)
    assert re.search(r"second backward\(\).* 3 times", remarks)
    assert re.search("10,000 nodes .*recursion", remarks)
    assert re.search(r"tanh\(\) far from 0 raises OverflowError", remarks)


def test_our_own_engine_passes_with_no_remark():
    report = check.check_engine(ag.Value)
    assert (report.verdict, report.skipped, report.remarks) == ("ok", [], [])


@pytest.mark.parametrize(("right", "mistaken", "op", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_planted_mistake_is_named_and_shown_by_lines_to_paste(right, mistaken, op, words):
    report = check.check_engine(cls := engine(right, mistaken))
    assert (report.verdict, report.op, bool(report)) == ("wrong", op, False)
    [failure] = report.failures
    assert words in failure.mistake
    assert len(failure.program.splitlines()) <= 3
    assert all(line in str(report) for line in failure.program.splitlines())
    if failure.expected is None:
        with pytest.raises((TypeError, ZeroDivisionError)):
            exec(failure.program, {"Value": cls})
    elif mistaken != "seen":  # The order of a set may differ the next time.
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(failure.program, {"Value": cls})
        assert eval(printed.getvalue()) == pytest.approx(eval(failure.got))
        assert eval(failure.got) != pytest.approx(failure.expected)


def test_a_fault_that_only_a_deep_expression_reaches_is_traced_to_its_op():
    # Only the result of another operation has more than three decimals.
    source = SOURCE
    for node in "t", "r", "ln":
        slip = f"{node}.push = push if self.data == round(self.data, 3) else {node}.push"
        source = source.replace(f" {node}.push = push", f" {slip}")
    exec(source, scope := {})
    report = check.check_engine(scope["Value"])
    assert (report.checks[-1].name, report.checks[-1].verdict) == ("random expressions", "wrong")
    assert report.op in ("tanh", "relu", "log")
    assert report.failures[0].program.splitlines()[1] == f"y = a.{report.op}()"


def test_an_engine_in_single_precision_passes():
    scope = {"np": np}
    exec(SOURCE.replace("self.data = data", "self.data = np.float32(data)"), scope)
    assert check.check_engine(scope["Value"])


def test_an_engine_cannot_pass_by_having_nothing_to_check():
    class Empty:
        def __init__(self, data):
            self.data, self.grad = data, 0

        def backward(self):
            self.grad = 1

        def __add__(self, other):
            raise NotImplementedError

    report = check.check_engine(Empty)
    assert (report.verdict, bool(report)) == ("inconclusive", False)
    assert "a + b" in report.skipped
    assert "has no .data" in str(check.check_engine(float))
