import re
import shlex
import subprocess
import sys

import pytest

from autograd_mini.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_xor_prints_the_textbook_tables_and_writes_its_pictures(tmp_path):
    command = [sys.executable, "-m", "autograd_mini", "xor", "--seed", "0"]
    out = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")
    assert re.findall(r"Iteration ([\d,]+)", out) == ["0", "3,000", "10,000"]
    rows = re.findall(r"^ +(\d) +(\d) +(\d) +([\d.]+)$", out, re.MULTILINE)
    assert ["".join(row[:3]) for row in rows[-4:]] == ["110", "101", "011", "000"]
    assert [float(row[3]) for row in rows[-4:]] == pytest.approx([0, 1, 1, 0], abs=0.025)
    written = {path.name for path in (tmp_path / "xor-out").iterdir()}
    stills = {"loss.png", "boundary.png", "network.svg", "backward.svg"}
    assert written == {*stills, "backward.html", "learning.html"}
    page, film = (
        (tmp_path / "xor-out" / f"{n}.html").read_text("utf-8") for n in ("backward", "learning")
    )
    assert all("x = (1, 1), t = 0 at iteration 0" in text for text in (out, page))
    error = float(re.search(r'"E = v1[^"]* = ([\d.]+)"', page)[1])
    assert error == pytest.approx(float(rows[0][3]) ** 2, abs=1e-3)
    assert '"phase":"Update"' in page
    steps = list(map(int, re.findall(r'"step":(\d+)', film)))
    assert (steps[0], steps[-1], len(steps) > 50) == (0, 10_000, True)
    assert all(name in out for name in written)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--activation step", "no gradient flows"),
        ("--iterations 10", "--iterations \\d{3,4}\\."),
        ("--activation linear", "one straight line"),
        ("--hidden 1", "no seed can help"),
        ("--lr 1000", "Lower --lr"),
        ("--lr 0.0001", "Raise --lr"),
        ("--activation linear --lr 1e308", "Not learned|diverged"),
    ],
)
def test_xor_says_plainly_when_it_fails(run, monkeypatch, options, words):
    monkeypatch.setattr("autograd_mini.cli.xor._FRAMES", 5)
    status, out, _ = run(f"xor --seed 0 {options}")
    assert status == 1
    assert re.search(words, out)


def test_a_saturated_output_is_not_called_a_local_minimum(run, monkeypatch):
    monkeypatch.setattr("autograd_mini.cli.xor._write_pictures", lambda *_: None)
    status, out, _ = run("xor --hidden 1000 --seed 1 --iterations 2")
    assert (status, "the output neuron is saturated" in out) == (1, True)


def test_with_two_hidden_neurons_some_seeds_end_in_a_local_minimum(run, monkeypatch):
    monkeypatch.setattr("autograd_mini.cli.xor._write_pictures", lambda *_: None)
    monkeypatch.setattr("autograd_mini.cli.xor._stops_for_film", lambda *_: set())
    results = [run(f"xor --hidden 2 --seed {seed}") for seed in range(60)]
    failures = [out for status, out, _ in results if status]
    assert 3 <= len(failures) <= 20
    assert all("local minimum" in out for out in failures)


@pytest.mark.parametrize(
    ("line", "last"),
    [
        ('"tanh(w*x + b)" w=0.5 x=2 b=-1', "∂out/∂b = 1"),
        ('"x % 2 + x // 2" x=5', "∂out/∂x = 1"),
        ('"-x**2" x=3', "∂out/∂x = −6"),
        ('"E = 2·x² − x" x = 3', "∂E/∂x = 11"),
        ('"where(x > 0, log(x), x*y)" x=-1, y=2', "∂out/∂y = −1"),
        ('"sum([x, x]) * pi" --out a.svg x=1', "Wrote a.svg"),
        ("x x=1 --out a.html", "Wrote a.html"),
        ('"9**9**9**9"', "∂out/∂out = 1|is inf"),
    ],
)
def test_explain_prints_the_steps(run, line, last):
    status, out, _ = run(f"explain {line}")
    assert status == 0
    assert re.search(last, out.splitlines()[-1])


def test_explain_shows_a_condition_as_it_was_typed(run):
    _, out, _ = run('explain "where(x > 0, 2*x, x) + (x <= 1) + 4*(x >= 2)" x=1')
    assert "where(x > 0, v1, x) = where(true, 2, 1) = 2" in out
    assert {"  x ≤ 1: 1 ≤ 1 is true", "  x ≥ 2: 1 ≥ 2 is false"} <= set(out.splitlines())
    assert "= 3 + 0 = 3" in out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("xor --hidden 0", "--hidden"),
        ("xor --lr nan", "--lr"),
        ("xor --lr fast", "--lr"),
        ("xor --seed -1", "--seed"),
        ("xor --activation x", "--activation"),
        ("xor --iterations 99999999999", "limits"),
        ("xor --bogus", "--bogus"),
        ("explain x^2 x=1", "**"),
        ("explain x*y x=1", "y has no value"),
        ("explain x x=1 z=2", "z is given"),
        ("explain 'foo(x)' x=1", "unknown function foo"),
        ("explain 'sin(x, x)' x=1", "2 argument"),
        ("explain 2x x=1", "cannot read"),
        ("explain x x=1,5", "cannot read x=1,5"),
        ("explain x x=1 x=2", "twice"),
        ("explain x.real x=1", "not allowed"),
        ("explain '[x][0]' x=1", "not allowed"),
        ("explain 'import x'", "one expression"),
        ("""explain 'open("made", "w")'""", "unknown function open"),
        (f"explain {'x+' * 2000}x x=1", "longer than"),
        (f"explain {'x+' * 500}x x=1", "deeper than"),
        (f"explain '{'(' * 900}x' x=1", "cannot read"),
        ("explain x x=1 --out a.txt", ".svg"),
        ("explain x x=1 --out no/a.svg", "make the folder"),
    ],
    ids=lambda each: each[:30],
)
def test_bad_input_gets_one_line(run, tmp_path, line, words):
    status, out, error = run(line)
    assert (status, out, error.count("\n"), list(tmp_path.iterdir())) == (2, "", 1, [])
    assert words in error
