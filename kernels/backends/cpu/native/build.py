"""Compiling the runtime with numba, into LLVM IR that no longer needs numba."""

from __future__ import annotations

import llvmlite.binding as llvm
import numba

from .replay import copy_or_zero, copy_or_zero_rows, run_band, run_commands
from .threads import help_with_tiles


def runtime_module() -> str:
    """Return a module in which each entry point is `i64 name(i64, i64)`, under its Python name."""
    whole = None
    for function in (run_commands, run_band, copy_or_zero, copy_or_zero_rows, help_with_tiles):
        compiled = numba.cfunc("int64(int64, int64)", error_model="numpy")(function)
        module = llvm.parse_assembly(compiled.inspect_llvm())
        for symbol in (*module.functions, *module.global_variables):
            if symbol.name == compiled.native_name:
                symbol.name = function.__name__
            elif not symbol.is_declaration:
                symbol.linkage = "internal"
        if whole is None:
            whole = module
        else:
            whole.link_in(module)
    return str(whole)
