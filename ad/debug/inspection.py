"""Showing the code that a kernel and its derivatives compile to."""

from __future__ import annotations

from typing import Any

from undertow.ad.api.inplace import Forward, Mode
from undertow.ad.transforms.derivative import Derivative
from undertow.kernels.extend import ArgumentError, ConfiguredKernel


def generated_source(loop: Any, *args: Any, mode: Mode | None = None, ndrange: Any = None) -> str:
    """The source that the configured kernel `loop` would run for these arguments.

    With `mode=Reverse` or `Forward`, that of its derivative with every float array active.
    """
    if not isinstance(loop, ConfiguredKernel):
        raise ArgumentError("give one configured kernel, such as `k(arch)`, and then its arguments")
    if (launch := loop.prepare(*args, ndrange=ndrange)) is None:
        return ""
    if mode is None:
        return launch.plan.executable.source
    if (derivative := Derivative.of(launch.plan, (True,) * len(launch.buffers))) is None:
        return ""
    return (derivative.tangent if mode is Forward else derivative.adjoint).executable.source
