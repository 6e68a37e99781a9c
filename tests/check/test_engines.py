import contextlib
import io
import json
import re

import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini import check
from tests.check.student import BLOCKS, ROOT, SOURCE, engine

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
    "no return in pow": ("        return power\n", "", "pow", "`return out`"),
    "no comma": ("**n, (self,))", "**n, (self))", "pow", "(self,), not (self)"),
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
    report = check.check_engine(cls := engine((right, mistaken)))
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
    assert (report.verdict, bool(report)) == ("incomplete", False)
    assert "a + b" in report.skipped
    assert "lacks .data" in str(check.check_engine(float))


def test_a_class_s_right_refusal_is_not_blamed_for_another_mistake():
    asserting = 'raise TypeError("the exponent must be a number")', "assert False"
    for mistake in MISTAKES["no return in pow"], MISTAKES["no comma"]:
        in_a_set = "self.children = children", "self.children = set(children)"
        [failure] = check.check_engine(engine(asserting, in_a_set, mistake[:2])).failures
        assert mistake[3] in failure.mistake


@pytest.mark.parametrize("sweep", ["not reversed", "breadth first", "no seed", "grad starts at 1"])
def test_a_wrong_sweep_hides_no_wrong_value(sweep):
    names = sweep, "rsub", "log10"
    report = check.check_engine(engine(*[MISTAKES[name][:2] for name in names]))
    assert {failure.op for failure in report.failures} == {None, "sub", "log"}
    assert all(MISTAKES[name][3] in str(report) for name in names)


def test_every_independent_mistake_is_reported():
    names = "= in mul", "exponent kept", "no chain in exp", "-= in log", "open relu", "no return"
    report = check.check_engine(engine(*[MISTAKES[name][:2] for name in names]))
    assert {failure.op for failure in report.failures} == {MISTAKES[name][2] for name in names}
    assert all(failure.mistake in str(report) for failure in report.failures)


@pytest.mark.parametrize(
    ("changes", "require", "missing"),
    [
        ([], ["sin", "**", "tanh"], ["sin"]),
        ([("def __mul__", "def times"), ("    __rmul__ = __mul__\n", "")], (), ["mul"]),
        ([("return t\n", "raise NotImplementedError\n")], (), ["tanh"]),
        (
            [("self.grad += e.data * e.grad", "raise NotImplementedError")],
            (),
            ["the gradient of exp"],
        ),
        ([("visit(self)", "raise NotImplementedError")], (), ["backward()"]),
        ([("def backward", "def back")], (), ["backward()"]),
    ],
)
def test_unfinished_work_is_incomplete(changes, require, missing):
    report = check.check_engine(engine(*changes), require=require)
    assert (report.verdict, report.missing) == ("incomplete", missing)


def test_an_unknown_requirement_is_refused():
    with pytest.raises(ValueError, match=r"cannot require 'tahn'.*tanh"):
        check.check_engine(engine(), require="pow, tahn")


def test_each_check_of_the_starter_passes_only_when_its_stage_is_done(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "demos/build_your_own.ipynb").read_text("utf-8"))["cells"]
    imports, *code = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    answers = [block for block in BLOCKS if re.search("^(class|def) ", block, re.MULTILINE)][:8]
    exec(imports, scope := {})
    for blank, verdict, answer in zip(code[::2], code[1::2], answers, strict=True):
        if "Value" in scope and "network" not in verdict and "neuron" not in verdict:
            exec(verdict, scope)
            assert not scope["report"], "the stage before is enough for this check"
        before = dict(scope)
        with contextlib.suppress(NotImplementedError):
            exec(blank, scope)
        exec(verdict, scope)
        assert scope["report"].verdict == "incomplete"
        scope.update(before)
        exec(answer, scope)
        exec(verdict, scope)
        assert scope["report"]


@pytest.mark.parametrize(
    ("require", "words"),
    [
        ({"neuron": lambda ws, xs, b: ws[0] * xs[0] + b}, "not tanh"),
        (
            {"neuron": lambda ws, xs, b: (np.dot([w.data for w in ws], xs).item() + b).tanh()},
            "lost",
        ),
        ({"xor": lambda xs: ag.Value(0.5)}, "from its target"),
    ],
)
def test_a_wrong_neuron_or_network_is_named(require, words):
    assert words in check.check_engine(engine(), require).failures[0].mistake


@pytest.mark.parametrize(
    ("mistake", "card", "texts"),
    [
        ("= in mul", "a", ["your first wrong gradient", "2 ✗"]),
        ("no chain in exp", "a", ["your first wrong gradient"]),
        ("no seed", "y", ["your first wrong gradient", "0 ✗"]),
        ("rsub", "y", ["your first wrong value", "1 ✗"]),
        ("order of a set", None, ["your first wrong gradient"]),
        ("a shared list", None, ["your first wrong gradient"]),
    ],
)
def test_explain_marks_the_first_wrong_number(tmp_path, mistake, card, texts):
    report = check.check_engine(engine(MISTAKES[mistake][:2]))
    report = check.EngineReport.from_dict(json.loads(json.dumps(report.to_dict(), allow_nan=False)))
    page = report.explain(tmp_path / "mistake.html")
    assert (tmp_path / "mistake.html").read_text("utf-8") == page.html
    assert "<iframe" in page._repr_html_()
    drawn = re.findall(r'(?s)<g id="card.*?</g>', page.html)
    [marked] = [re.findall(r">([^<>\n]+)</text>", x) for x in drawn if "first wrong" in x]
    assert set(texts) <= set(marked)
    assert card is None or marked[0].split()[0] == card


@pytest.mark.parametrize("mistake", [None, "no return", "called, not attached", "grad starts at 1"])
def test_every_report_has_a_page(passed, mistake):
    report = check.check_engine(engine(MISTAKES[mistake][:2])) if mistake else passed
    assert report.summary in report.explain().html


def test_assert_grad_points_a_student_to_check_engine():
    theirs = engine()
    for arguments in (
        (lambda x: theirs(x).tanh(), (-1, 1)),
        (lambda x: theirs(x) * 2, (-1, 1)),
        (theirs,),
        (lambda x: x, theirs(2.0)),
    ):
        with pytest.raises(TypeError, match=r"check_engine\(Value\)"):
            check.assert_grad(*arguments)


@pytest.mark.parametrize(
    ("right", "mistaken", "words"),
    [
        ("product.push = push", "self.push = push", "in mul, the push"),
        ("self.grad = factor.data", "self.grad = self.data", "mul: "),
        ("factor.data * product.grad", "factor.data", "mul: a missing chain factor"),
        ("                visit(child)", "                pass", "go on to each node's children"),
    ],
)
def test_a_slip_in_the_chain_rule_stage_is_not_laid_on_a_right_add(right, mistaken, words):
    source = "\n".join(BLOCKS[:3]).replace(right, mistaken)
    with contextlib.redirect_stdout(io.StringIO()):
        exec(source, scope := {})
    (failure,) = check.check_engine(scope["Value"], require="chain rule").failures
    assert words in str(failure)


def test_an_engines_own_plus_equals_is_examined():
    class Accumulating(engine()):
        def __iadd__(self, term):
            self.data += term.data
            return self

    (failure,) = check.check_engine(Accumulating).failures
    assert (failure.op, failure.expected) == ("__iadd__", 6)


def test_a_set_of_visited_numbers_is_one_mistake_of_the_sweep():
    changes = ("node not in seen", "node.data not in seen"), ("add(node)", "add(node.data)")
    [failure] = check.check_engine(engine(*changes)).failures
    assert failure.op is None
    assert "holds their .data" in failure.mistake


@pytest.mark.parametrize(
    ("right", "mistaken", "op"),
    [
        ("+= factor.data *", "+= factor *", "mul"),
        ("1 - t.data**2", "1 - t**2", "tanh"),
        ("max(self.data, 0.0), (", "self * (self.data > 0), (", "relu"),
    ],
)
def test_a_forgotten_data_is_named_though_the_number_is_right(right, mistaken, op):
    [failure] = check.check_engine(engine((right, mistaken))).failures
    assert (failure.op, failure.got) == (op, "a node")
    assert "write x.data" in failure.mistake


def test_a_method_that_fails_on_two_nodes_is_wrong_and_not_missing():
    report = check.check_engine(engine(("self.data * factor.data, (", "self.data * factor, (")))
    assert (report.verdict, report.op) == ("wrong", "mul")
