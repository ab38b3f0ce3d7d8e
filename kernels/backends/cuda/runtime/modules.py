"""Compiling CUDA C, through the disk cache, and loading it onto a GPU."""

from __future__ import annotations

import functools
from importlib import resources

from undertow.kernels.backends import cache as disk_cache

from .driver import Driver, KernelFunction, Module


@functools.cache
def read_header(name: str) -> str:
    """Return the text of one of the `.cuh` files in this folder."""
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def with_prelude(source: str) -> str:
    """Return the source of some kernels with `prelude.cuh` in front, ready to compile."""
    return f"{read_header('prelude.cuh')}\n{source}"


class ModuleCache:
    """The CUDA modules that are loaded on one GPU, by source.

    A module is never unloaded, because a queued launch or a graph may still need it.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._functions: dict[tuple[str, str], KernelFunction] = {}
        self._modules: dict[str, Module] = {}

    def function(self, source: str, name: str) -> KernelFunction:
        """Return the kernel `name` in `source`, which is compiled and loaded on first use."""
        driver = self._driver
        if (function := self._functions.get((source, name))) is None:
            if (module := self._modules.get(source)) is None:
                binary = disk_cache.load_binary(
                    with_prelude(source), driver.toolchain, driver.compile
                )
                module = self._modules.setdefault(source, driver.load(binary))
            function = self._functions[source, name] = driver.function(module, name)
        return function
