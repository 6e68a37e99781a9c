import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from autograd_mini.cli import grade as command
from autograd_mini.cli import main

SOURCE = (Path(__file__).parents[1] / "check" / "student.py").read_text("utf-8")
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
    monkeypatch.setattr(command, "time", clock)
    assert command._wait(process, journal, 30) == delay
