"""Prepare a problem at one size for timing, on each side: Undertow, JAX or Warp."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from math import prod
from types import ModuleType
from typing import Any

import numpy as np

from undertow import ad
from undertow.kernels import CPU, CUDA


@dataclass(frozen=True)
class Runs:
    """Calls that return when their work is done, with inputs in the side's own array type."""

    forward: Callable[[], float]
    gradient: Callable[[], tuple[float, Sequence[Any]]]


@dataclass(frozen=True)
class Case:
    """`problem` names a subpackage, which has `fields(shape)` and one module for each side."""

    problem: str
    shape: tuple[int, ...]
    steps: int

    @property
    def size(self) -> str:
        """The shape as text, for the table."""
        square = len(self.shape) == 2 and self.shape[0] == self.shape[1]
        return f"{self.shape[0]}²" if square else "x".join(map(str, self.shape))

    @property
    def cells(self) -> int:
        """The number of cells."""
        return prod(self.shape)

    def nanoseconds(self, seconds: float) -> float:
        """Convert a run's time to nanoseconds for one cell and one step."""
        return 1e9 * seconds / (self.cells * self.steps)

    def fields(self) -> tuple[np.ndarray, ...]:
        """Return the problem's inputs, which are the same for every side."""
        return import_module(f".{self.problem}", __package__).fields(self.shape)

    def side(self, name: str) -> ModuleType:
        """Import the problem's module for "undertow", "jax" or "warp"."""
        return import_module(f".{self.problem}.with_{name}", __package__)

    def undertow(
        self, arch: CPU | CUDA = CPU(), snapshots: int | None = None, **options: Any
    ) -> Runs:
        """Prepare Undertow's runs. `options` go to the problem's `objective`."""
        fields = [arch.array(field) for field in self.fields()]
        f = partial(self.side("undertow").objective, arch, self.steps, snapshots, **options)
        gradient = ad.value_and_grad(f, argnums=tuple(range(len(fields))))

        def finished_gradient() -> tuple[float, Sequence[Any]]:
            result = gradient(*fields)
            arch.synchronize()
            return result

        return Runs(lambda: float(f(*fields)), finished_gradient)

    def jax(self, formulation: Callable[..., Any], platform: str = "cpu") -> Runs:
        """Prepare the runs of one of JAX's formulations, in float64."""
        import jax

        jax.config.update("jax_enable_x64", True)
        fields = [jax.device_put(field, jax.devices(platform)[0]) for field in self.fields()]
        f = partial(formulation, self.steps)
        forward = jax.jit(f)
        gradient = jax.jit(jax.value_and_grad(f, argnums=tuple(range(len(fields)))))
        return Runs(
            lambda: float(forward(*fields)), lambda: jax.block_until_ready(gradient(*fields))
        )

    def warp(self) -> Runs:
        """Each step's arrays are allocated here, so Warp is not charged for them."""
        import warp as wp

        wp.config.log_level = wp.LOG_WARNING
        wp.set_device("cpu")
        side = self.side("warp")
        fields = [wp.array(a.transpose(side.AXES), requires_grad=True) for a in self.fields()]
        run = side.prepare(self.steps, *fields)
        total = wp.zeros(1, wp.float64, requires_grad=True)

        def forward() -> float:
            total.zero_()
            run(total)
            return float(total.numpy()[0])

        def gradient() -> tuple[float, Sequence[Any]]:
            for field in fields:
                field.grad.zero_()  # the reverse sweep leaves the other shadows zero
            with wp.Tape() as tape:
                value = forward()
            tape.backward(total)
            return value, [a.grad.numpy().transpose(np.argsort(side.AXES)) for a in fields]

        return Runs(forward, gradient)
