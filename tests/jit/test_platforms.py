"""What the compiler assumes of the system around it."""

import math
import subprocess
import sys
import sysconfig
from unittest import mock

import pytest

from autograd_mini.jit import pool
from autograd_mini.jit.llvm import machine
from autograd_mini.jit.watch import purity
from tests.jit.calls import run


def test_the_precision_of_decimals_changes_no_machine_code():
    output = run("""
import decimal, numpy as np
decimal.getcontext().prec = 6
print(ag.compile(ag.exp).map(np.full(5000, 700.0))[-1])""")
    assert float(output) == pytest.approx(math.exp(700), rel=1e-15)


def test_the_standard_library_is_known_through_a_link(tmp_path, monkeypatch):
    """As in Homebrew's Python, where the modules keep their real paths."""
    (tmp_path / "python").symlink_to(sysconfig.get_path("stdlib"))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path / "python"))
    assert purity.is_library.__wrapped__("functools")


def test_an_arm_chip_is_not_named_to_llvm():
    arm = {
        "get_process_triple": lambda: "aarch64-pc-windows",
        "get_host_cpu_name": lambda: "oryon-1",
    }
    with mock.patch.multiple(machine._llvm(), **arm):
        assert machine.host.__wrapped__().cpu == "generic"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
def test_a_containers_quota_bounds_the_threads(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    quota = pool._quota(tmp_path)
    monkeypatch.setattr(pool, "_quota", lambda: quota)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert pool.available() == cores


SCRIPT = """
import multiprocessing, pickle
import joblib
import autograd_mini as ag

cube = ag.primitive("cube", lambda x: x**3, lambda x, out: (3 * cube(x) / x,))

@ag.compile
def power(x, n):
    return power(x, n - 1) * cube(x) if n else 1.0

if __name__ == "__main__":
    jobs = [(power, (2.0, 2)), (ag.grad(cube), (2.0,)), (cube, (3.0,))]
    print(joblib.Parallel(2)(joblib.delayed(f)(*args) for f, args in jobs))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print([pool.apply(*job) for job in jobs], pickle.loads(pickle.dumps(power)) is power)
"""


def test_what_a_script_defines_reaches_worker_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    output = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True)
    assert output == "[64.0, 12.0, 27.0]\n[64.0, 12.0, 27.0] True\n"


def test_autoreload_updates_a_function_that_was_imported(tmp_path):
    pytest.importorskip("IPython")
    output = run(f"""
import pathlib, IPython
os.environ["IPYTHONDIR"] = {str(tmp_path)!r}
os.chdir({str(tmp_path)!r})
def write(k):
    source = f"import autograd_mini as ag\\n@ag.compile\\ndef f(x): return {{k}} * x"
    pathlib.Path("lesson.py").write_text(source)
    os.utime("lesson.py", (time.time() + 9 * k,) * 2)
shell, calls = IPython.InteractiveShell.instance(), "print([f(1.0) for _ in range(4)])"
write(2)
for cell in "%load_ext autoreload", "%autoreload 2", "from lesson import f", calls:
    shell.run_cell(cell)
write(3)
shell.run_cell(calls)""")
    assert output == f"{[2.0] * 4}\n{[3.0] * 4}\n"
