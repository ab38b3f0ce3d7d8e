"""Turning LLVM IR into object code, through llvmlite."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

_CODE_GENERATOR_LEVEL = 2


class Target(NamedTuple):
    """A kind of machine: its LLVM triple, processor and instruction-set features."""

    triple: str
    cpu: str = ""
    features: str = ""

    @property
    def register_bytes(self) -> int:
        """The size of its vector registers, or 32 if they are no wider than that."""
        return 64 if "+avx512f" in self.features.split(",") else 32


@cache
def host() -> Target:
    """Return the machine that this process runs on."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def toolchain() -> str:
    """Return what, besides the IR, decides the object code for this machine."""
    return repr((llvmlite.__version__, host()))


def new_target_machine(target: Target) -> Any:
    """Return an LLVM target machine whose code can be loaded anywhere in memory."""
    relocation = "static" if target.triple.startswith("x86") else "default"
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, _CODE_GENERATOR_LEVEL, relocation, "jitdefault", jit=True
    )


_target_machine = cache(new_target_machine)


def _parse(text: str, target: Target) -> Any:
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(_target_machine(target).target_data)
    module.verify()
    return module


def compile_kernel(text: str, symbol: str, target: Target | None = None) -> bytes:
    """Return the object code of a kernel, with its function `run` renamed to `symbol`.

    The emitter has vectorised the code and hoisted its invariants, so the only pass that it needs
    is the one that moves variables into registers.
    """
    module = _parse(text, target := target or host())
    module.get_function("run").name = symbol
    passes, machine = llvm.create_new_module_pass_manager(), _target_machine(target)
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))


def compile_runtime(prefix: str, target: Target | None = None) -> bytes:
    """Return the object code of `cpu.native`, with `prefix` before each entry point's name."""
    from undertow.kernels.backends.cpu.native.build import runtime_module

    module = _parse(runtime_module(), target := target or host())
    for function in module.functions:
        if not function.is_declaration and function.linkage == llvm.Linkage.external:
            function.name = prefix + function.name
    # This also removes numba's handling of Python exceptions, which none of the code can raise.
    machine = _target_machine(target)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))
