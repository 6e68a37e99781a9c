"""The manual's examples, the demos and the notebook all run."""

import os
import re
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import autograd_mini as ag

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
DEMO_OUTPUTS = {
    "xor": r"(t = 0  y = 0\.0[0-2]|t = 1  y = 0\.9[89])\n.*" * 4,
    "curve_fit": r"height = (1\.9[5-9]|2\.0[0-4]).*decay  = 0\.(29|30).*speed  = 1\.(69|70)",
    "custom_op": r"verdict is ok.*'softsign' is at fault.*mended rule passes",
    "digits": r"^(9[5-9]|100)\.\d% of the held-out",
    "student_t": r"intercept += +1\.0\d+ ± 0\.09.*slope += +1\.9\d+ ± 0\.03",
    "gpt": r"step 20000: loss 1\.[45].*199\d\d of 20000 steps ran natively.\n([a-z]+ ){11}",
    "kalman_filter": r"memory = 0\.(89|90).*drift  = 0\.(49|50).*noise  = (0\.99|1\.00)",
    # With no barrier, Black and Scholes give 9.413, 0.5987, 50.46 and 38.67.
    "barrier_option": r"0: price 9\.[34]\d, delta 0\.(59|60)\d, rho 50\.\d, vega 38\.\d",
    "epidemic": r"infection rate = 0\.(5[89]|6[01])\d ± 0\.0[01].*recovery rate  = 0\.(19|20)",
    "descent": r"Wrote descent\.png",
    "generalisation": r"over 10 seeds\n" + r".*\d% ± \d" * 6,
    "implied_volatility": r"^strike.*\n +80 .* 0\.2[0-9]{3} ",
    "differential_equation": r"largest error: 0\.0\d",
    "cross_validation": r"Chosen: MLP of \[Layer\(2, (4|8|32|128),",
}


def run(arguments, folder):
    seeded = os.environ | {"CI": "true"}  # Hypothesis then draws the same examples every time.
    command = [sys.executable, "-X", "utf8", "-W", "error::RuntimeWarning", *arguments]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8", env=seeded)


def examples(page):
    blocks = re.findall(r"```python\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)
    # PyTorch comes only with the bench extra.
    return "\n".join(block for block in blocks if "import torch" not in block or find_spec("torch"))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)))
def test_examples_print_what_their_comments_say(page, tmp_path):
    assert unprinted(examples(page), run(["-c", examples(page)], tmp_path)) is None


def unprinted(source, output):
    """The first comment on a `print` that is no whole line of the output. … stands for any text."""
    lines = iter(output.splitlines())
    for promised in re.findall(r"^(?: *print\(.*|\))  # (.*)", source, re.MULTILINE):
        pattern = ".*".join(map(re.escape, promised.split("…")))
        if not any(re.fullmatch(pattern, line.strip()) for line in lines):
            return promised
    return None


def test_a_comment_must_match_a_whole_line_in_its_turn():
    assert unprinted("print(x)  # 0.5", "10.53") == "0.5"
    assert unprinted("print(x)  # 1\nprint(y)  # 2", "2\n1") == "2"
    assert unprinted("print(x)  # it fails…", "it fails at 3") is None


@pytest.mark.parametrize("demo", sorted(path.stem for path in ROOT.glob("demos/*.py")))
def test_demo(demo, tmp_path):
    assert re.search(DEMO_OUTPUTS[demo], run([ROOT / "demos" / f"{demo}.py"], tmp_path), re.DOTALL)


def test_the_notebook_shows_its_pictures(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    notebook = nbformat.read(ROOT / "demos" / "backprop.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    kinds = [kind for output in outputs for kind in output.get("data", {})]
    assert [kinds.count(kind) for kind in ("image/svg+xml", "text/html", "image/png")] == [3, 3, 4]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target in re.findall(
        r"\]\(([^)#]+)[^)]*\)", PAGES[page].read_text("utf-8").split("| operation |")[0]
    ):
        assert (PAGES[page].parent / target).exists()


def test_the_table_of_operations_is_current():
    table = runpy.run_path(str(ROOT / "docs" / "generate.py"))["operations"]()
    assert PAGES["operations.md"].read_text("utf-8") == table, "run make docs"


def test_the_api_page_has_every_public_name():
    names = {name for module in (ag, ag.nn, ag.check, ag.viz) for name in module.__all__}
    assert names <= set(re.findall(r"`(\w+)", PAGES["api.md"].read_text("utf-8")))


def test_the_engine_and_networks_load_no_third_party_module(tmp_path):
    script = """
import sys
before = set(sys.modules)
import autograd_mini as ag
model = ag.nn.MLP(2, [2, 1])
ag.sum([model([1, 2]), ag.grad(ag.exp)(1)]).backward()
ag.nn.SGD(model.parameters()).step()
print({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert run(["-c", script], tmp_path) == "{'autograd_mini'}\n"
