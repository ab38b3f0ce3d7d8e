"""Showing the code that a kernel and its derivatives compile to."""

from __future__ import annotations

from typing import Any

from undertow.ad.api.inplace import Forward, Mode
from undertow.ad.transforms.derivative import Derivative
from undertow.kernels.extend import ArgumentError, ConfiguredKernel


def generated_source(loop: Any, *args: Any, mode: Mode | None = None, ndrange: Any = None) -> str:
    """Return the source code that is generated for a kernel, or for its derivative.

    Parameters
    ----------
    loop : configured kernel
        A kernel with its architecture chosen, such as `k(arch)`.
    *args
        The arguments that it would be launched with. The kernel is not run.
    mode : {None, Reverse, Forward}, default None
        None for the kernel itself, `Reverse` for its adjoint, or `Forward` for its tangent kernel.
        Every float array is taken to be active.
    ndrange : int, tuple of int or KernelParameters, optional
        The range of the launch, if the kernel was configured without one.

    Returns
    -------
    str
        The back end's source code. It is empty if the range is empty or there is no derivative.

    Raises
    ------
    KernelError
        If `loop` is not a configured kernel, or cannot be launched with these arguments.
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
