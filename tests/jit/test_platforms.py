"""What the compiler assumes of the system around it."""

import math
import sys
import sysconfig
from unittest import mock

import pytest

from autograd_mini.jit.llvm import machine
from autograd_mini.jit.run import threads
from autograd_mini.jit.watch import libraries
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
    assert libraries.is_trusted.__wrapped__("functools")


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
    quota = threads._quota(tmp_path)
    monkeypatch.setattr(threads, "_quota", lambda: quota)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.available() == cores
