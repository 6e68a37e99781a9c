import csv
import itertools
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest

from autograd_mini.check.grading import marking
from autograd_mini.cli import main
from tests.check.student import BLOCKS, ROOT, SOURCE

OVERWRITING = SOURCE.replace("factor.grad +=", "factor.grad =")


@pytest.fixture
def grade(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def grade(source, *words):
        Path("engine.py").write_text(source, "utf-8")
        try:
            status = main(["grade", *(words or ["engine.py"])])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capfd.readouterr())

    return grade


def test_a_right_engine_passes_and_leaves_no_file(grade, tmp_path):
    Path("neighbour.py").write_text("")
    extras = "import neighbour\nif __name__ == '__main__':\n    input()\n"
    status, out = grade(f"\ufeff{SOURCE}{extras}", "engine.py", "--timeout", "300")
    assert (status, out[:3]) == (0, "ok:")
    assert "Remark: a chain of 10,000 nodes" in out
    assert {path.name for path in tmp_path.iterdir()} == {"engine.py", "neighbour.py"}


def test_json_is_not_spoilt_by_what_the_file_prints(grade):
    source = f"{OVERWRITING}\nprint('hello')\nclass Mine(Value): pass"
    status, out = grade(source, "engine.py:Mine", "--json")
    report = json.loads(out)
    assert (status, report["ok"], report["verdict"], report["op"]) == (1, False, "wrong", "mul")
    [failure] = report["failures"]
    assert (failure["expected"], failure["got"]) == (4, "2")
    assert failure["program"].startswith("a = Mine(2.0)\ny = a * a\n")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "import sys\nsys.exit(0)",
            "crashed: engine.py does not run: SystemExit: 0 (in <module>, line 2)",
        ),
        (
            SOURCE.replace("visit(self)", "__import__('os')._exit(0)"),
            "crashed: engine.py ended Python",
        ),
        ("def f()\n", "SyntaxError: expected ':' (engine.py, line 1)\n"),
        ("x = 1", "has no class with a backward method"),
        ("class A: backward = 1\nclass B: backward = 1", "choose one, as in engine.py:A"),
    ],
    ids=["exit", "sudden death", "syntax", "no class", "two classes"],
)
def test_a_file_that_cannot_be_examined_fails_and_says_why(grade, source, words):
    status, out = grade(source)
    assert status == 1
    assert words in out


def test_an_engine_that_hangs_is_stopped_and_shown_its_program(grade):
    hanging = SOURCE.replace("visit(self)", "__import__('time').sleep(600)")
    status, out = grade(hanging, "engine.py", "--timeout", "5")
    assert status == 1
    assert out.startswith("hung: engine.py made no progress for 5 s")
    assert "y = a + b\n    y.backward()" in out


def test_the_help_says_that_the_file_runs_and_a_slip_is_explained(grade):
    assert "runs the file" in " ".join(grade("", "--help")[1].split())
    status, out = grade("", "absent.py")
    assert (status, "there is no file absent.py" in out) == (2, True)


@pytest.mark.parametrize(("programs", "delay"), [(8, None), (20, "did not finish within 300 s")])
def test_a_slow_engine_has_not_hung_while_it_gets_on(monkeypatch, tmp_path, programs, delay):
    journal = tmp_path / "journal"
    journal.touch()
    process = SimpleNamespace(
        poll=lambda: 0 if len(journal.read_text()) == programs else None,
        wait=lambda _: journal.write_text(journal.read_text() + "."),
    )
    clock = SimpleNamespace(monotonic=itertools.count(step=20).__next__)
    monkeypatch.setattr(marking, "time", clock)
    assert marking._wait(process, journal, 30) == delay


def notebook(*sources):
    cells = [
        nbformat.v4.new_markdown_cell("class Value:"),
        *map(nbformat.v4.new_code_cell, sources),
    ]
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells))


def with_sibling(line):
    """An engine whose sweep is in another file."""
    head, sweep = SOURCE.split("    def backward(self):\n")
    return f"{line}\n{head}    backward = sweep\n", f"def sweep(self):\n{sweep}"


TRAINING = "out = Value(1.0)\nwhile True:\n    total = node = out * 2\n"
NO_TANH = SOURCE.replace("def tanh", "def squash")
# path: (its text, the verdict of the submission that it belongs to)
CLASS = {
    "Zoë van Dijk.ipynb": (
        notebook(
            "%matplotlib inline\n!pip install absent\nimport absent", OVERWRITING, "1 / 0",
            TRAINING, "this is not Python", OVERWRITING, f"%%time\n{SOURCE}", TRAINING,
            "open('left', 'w')",
        ),
        "ok",
    ),
    "=x.py": (OVERWRITING, "wrong"),
    "random.py": (f"import statistics\n{SOURCE}{TRAINING}", "ok"),
    "last is wrong.ipynb": (notebook(SOURCE, OVERWRITING), "wrong"),
    "last is broken.ipynb": (notebook(SOURCE, SOURCE.replace("def exp", "df exp")), "crashed"),
    "stages.ipynb": (notebook(*BLOCKS[:-2]), "ok"),
    "starter.ipynb": ((ROOT / "demos/build_your_own.ipynb").read_text("utf-8"), "incomplete"),
    "patched.ipynb": (
        notebook(NO_TANH, "def add(to):\n    to.tanh = to.squash", TRAINING, "add(Value)"), "ok"),
    "exported.py": (f"get_ipython().system('ls')\n1 / 0\n{TRAINING}{SOURCE}", "ok"),
    "cut short.ipynb": (notebook(SOURCE)[:200], "crashed"),
    "dies.py": (SOURCE.replace("visit(self)", "__import__('os').abort()"), "crashed"),
    "no tanh.py": (NO_TANH, "incomplete"),
    "imports ours.py": ("from autograd_mini import Value", "incomplete"),
    "extends ours.py": ("import autograd_mini as ag\nclass Value(ag.Value): pass", "incomplete"),
    "imports a neighbour.py": ("from good import Value", "incomplete"),
    "good.py": (f"\ufeff{SOURCE}".replace("\n", "\r\n"), "ok"),
    "a/hw/engine.py": (with_sibling("from hw.order import sweep")[0], "ok"),
    "a/hw/order.py": (with_sibling("")[1], "ok"),
    "a/train.py": (f"from hw.engine import Value\n{TRAINING}", "ok"),
    "a/.ipynb_checkpoints/engine.py": (OVERWRITING, "ok"),
    "b c/engine.py": (with_sibling("from .order import sweep")[0], "ok"),
    "b c/order.py": (with_sibling("")[1], "ok"),
    "decorated.ipynb": (
        notebook(NO_TANH, "def method(f):\n    setattr(Value, f.__name__, f)",
                 "@method\ndef tanh(x):\n    return x.squash()"), "ok"),
    "compares.ipynb": (
        notebook(SOURCE, "from autograd_mini import Value", "from autograd_mini import *"), "ok"),
    "split/engine.py": (NO_TANH, "ok"),
    "split/ops.py": ("from engine import Value\nValue.tanh = Value.squash", "ok"),
    "package/hw/engine.py": (NO_TANH, "ok"),
    "package/hw/__init__.py": ("from .engine import Value\nValue.tanh = Value.squash", "ok"),
    "two/new.py": (SOURCE, "inconclusive"),
    "two/old.py": (OVERWRITING, "inconclusive"),
    "nothing/essay.txt": ("", "incomplete"),
}  # fmt: skip


def test_a_class_is_marked_as_it_was_handed_in(grade):
    strays = dict.fromkeys(["notes.txt", ".DS_Store", "__MACOSX/._good.py"], ("", None))
    for name, (text, _) in (CLASS | strays).items():
        (path := Path("class", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    before = set(Path("class").rglob("*"))
    status, out = grade(
        "", "class", "--require", "pow,tanh", "--csv", "marks.csv", "--pages", "pages"
    )
    with open("marks.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    expected = {
        name.split("/")[0].replace("=", "'="): verdict for name, (_, verdict) in CLASS.items()
    }
    assert {name: verdict for name, verdict, *_ in rows} == expected
    assert header[:2] == out.split()[:2] == ["submission", "verdict"]
    assert status == 1
    assert "no code: notes.txt\n" in out
    assert len(list(Path("pages").iterdir())) == len(rows)
    assert "your first wrong gradient" in Path("pages/=x.html").read_text("utf-8")
    assert set(Path("class").rglob("*")) == before


def test_several_paths_pass_only_together_and_a_hang_costs_one_row(grade):
    Path("hangs.py").write_text(SOURCE.replace("visit(self)", "while True: pass"))
    status, out = grade(SOURCE, "hangs.py", "--timeout", "8", "engine.py", "--json")
    verdicts = [(row["submission"], row["verdict"]) for row in json.loads(out)]
    assert (status, verdicts) == (1, [("hangs.py", "hung"), ("engine.py", "ok")])
    assert grade(SOURCE, "engine.py", "engine.py:Value")[0] == 0


@pytest.mark.parametrize("words", [["--require", "tahn"], ["--csv", "absent/marks.csv"]])
def test_a_slip_in_the_options_is_found_before_any_grading(grade, words):
    assert grade("open('ran', 'w')", "engine.py", *words)[0] == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize(("stage", "status"), [("values", 0), ("chain rule", 0), ("reuse", 1)])
def test_a_stage_is_marked_while_the_later_ones_are_blank(grade, stage, status):
    starter = nbformat.read(ROOT / "demos/build_your_own.ipynb", 4)
    blanks = [x.source for x in starter.cells if x.source.startswith("class Value")]
    Path("work.ipynb").write_text(notebook(*BLOCKS[:3], *blanks[3:]), "utf-8")
    assert grade("", "work.ipynb", "--require", stage)[0] == status


def test_the_table_never_replaces_a_submission(grade):
    Path("other.py").write_text(SOURCE, "utf-8")
    status, out = grade(SOURCE, "--csv", "engine.py", "other.py")
    assert (status, Path("engine.py").read_text("utf-8")) == (2, SOURCE)
    assert "would overwrite" in out


def test_each_require_counts(grade):
    assert "lacks sin" in grade(SOURCE, "engine.py", "--require", "sin", "--require", "pow")[1]


def test_no_student_is_marked_for_a_package_that_the_teacher_lacks(grade, monkeypatch):
    Path("ana.ipynb").write_text("{}")
    monkeypatch.setitem(sys.modules, "nbformat", None)
    status, out = grade(SOURCE, ".", "--csv", "marks.csv")
    assert (status, Path("marks.csv").exists()) == (2, False)
    assert ".[notebooks]" in out
