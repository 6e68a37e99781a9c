"""From LLVM IR to machine code for this CPU."""

import ctypes
import weakref
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from autograd_mini.jit.ir import Module


@dataclass(frozen=True)
class Target:
    cpu: str
    features: str
    lanes: int


@cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    # ARM's registers hold two floats, but it has twice as many of them.
    is_arm = llvm.get_process_triple().startswith(("aarch64", "arm64"))
    lanes = 8 if features.get("avx512f") else 4 if features.get("avx") or is_arm else 2
    return Target(llvm.get_host_cpu_name(), features.flatten(), lanes)


class Code:
    """A module's machine code, which is freed when this object is dropped."""

    def __init__(self, module: Module, target: Target) -> None:
        host()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=target.cpu, features=target.features, opt=2, jit=True
        )
        context = llvm.create_context()  # The global one would keep every constant for ever.
        parsed = llvm.parse_assembly(str(module), context)
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        # The IR is written as it should run; LLVM's full pipeline would only cost time.
        with (
            llvm.create_new_module_pass_manager() as passes,
            llvm.create_pipeline_tuning_options(speed_level=0) as options,
            llvm.create_pass_builder(machine, options) as builder,
        ):
            passes.add_sroa_pass()
            passes.run(parsed, builder)
        self._engine = llvm.create_mcjit_compiler(parsed, machine)
        self._engine.finalize_object()
        # Not at exit, when a daemon thread may still be running the code.
        weakref.finalize(self, _free, self._engine, context).atexit = False

    def function(self, name: str, *argument_types: Any) -> Any:
        """A callable that releases the GIL and keeps this code alive."""
        address = self._engine.get_function_address(name)
        function: Any = ctypes.CFUNCTYPE(None, *argument_types)(address)
        function.code = self
        return function


def _free(engine: Any, context: Any) -> None:
    engine.close()
    context.close()
