"""From LLVM IR to machine code for this CPU."""

import ctypes
import math
import os
import sys
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from autograd_mini.engine.tracing import TraceError
from autograd_mini.jit.llvm.ir import Module
from autograd_mini.jit.llvm.symbols import LIBM

Entry = Callable[[int], int]
"""Machine code that takes one address, and returns a status."""

# A child that was forked while another thread was inside LLVM could never use it.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


@dataclass(frozen=True)
class Target:
    cpu: str
    features: str
    lanes: int


@cache
def _llvm() -> Any:
    with lock:
        try:
            import llvmlite.binding as llvm

            llvm.check_jit_execution()
        except (ImportError, OSError) as error:
            raise TraceError(f"this system cannot run compiled code ({error})") from error
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # By address: a process can hold several C libraries, and `math` uses this one.
        home = "ucrtbase" if sys.platform == "win32" else getattr(math, "__file__", None)
        library = ctypes.CDLL(home)
        for name in LIBM:
            llvm.add_symbol(f"c_{name}", ctypes.cast(library[name], ctypes.c_void_p).value)
        return llvm


@cache
def host() -> Target:
    with lock:
        llvm = _llvm()
        features = llvm.get_host_cpu_features()
        # ARM's registers hold two floats, but it has twice as many of them.
        is_arm = llvm.get_process_triple().startswith(("aarch64", "arm64"))
        lanes = 8 if features.get("avx512f") else 4 if features.get("avx") or is_arm else 2
        # LLVM aborts the process on some ARM chips' names, such as oryon-1. The features suffice.
        return Target("generic" if is_arm else llvm.get_host_cpu_name(), features.flatten(), lanes)


class Code:
    """A module's machine code, which is freed when this object is dropped."""

    def __init__(self, module: Module | str, target: Target) -> None:
        with lock:
            self._engine, context = _compiled(str(module), target)
        # Not at exit, when a daemon thread may still be running the code.
        weakref.finalize(self, _free, self._engine, context).atexit = False

    def address(self, name: str) -> int:
        with lock:
            return self._engine.get_function_address(name)  # type: ignore[no-any-return]

    def function(self, name: str, kept: object = None) -> Entry:
        """It releases the GIL, and keeps this code alive, with whatever else is to be `kept`."""
        function: Any = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(self.address(name))
        function.kept = self, kept
        return function  # type: ignore[no-any-return]


def _compiled(text: str, target: Target) -> tuple[Any, Any]:
    llvm = _llvm()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, jit=True
    )
    context = llvm.create_context()  # The global one would keep every constant for ever.
    parsed = llvm.parse_assembly(text, context)
    parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
    parsed.verify()
    # The IR is written as it should run; LLVM's full pipeline would only cost time.
    with (
        llvm.create_new_module_pass_manager() as passes,
        llvm.create_pipeline_tuning_options(speed_level=0) as options,
        llvm.create_pass_builder(machine, options) as builder,
    ):
        passes.add_sroa_pass()
        passes.add_aggressive_dce_pass()
        passes.run(parsed, builder)
    engine = llvm.create_mcjit_compiler(parsed, machine)
    engine.finalize_object()
    return engine, context


def _free(engine: Any, context: Any) -> None:
    with lock:
        engine.close()
        context.close()
