"""CUDA C -> functions on a GPU, through the disk cache."""

from __future__ import annotations

import functools
from importlib import resources
from typing import Any

from undertow.kernels.backends import cache as disk_cache

from .driver import Driver


@functools.cache
def included(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def complete(source: str) -> str:
    """What the compiler is given for some kernels."""
    return f"{included('prelude.cuh')}\n{source}"


class Modules:
    """A module stays loaded for good, because a queued launch or a graph may still need it."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._functions: dict[tuple[str, str], Any] = {}
        self._modules: dict[str, Any] = {}

    def function(self, source: str, name: str) -> Any:
        driver = self._driver
        if (function := self._functions.get((source, name))) is None:
            if (module := self._modules.get(source)) is None:
                binary = disk_cache.load_binary(complete(source), driver.toolchain, driver.compile)
                module = self._modules.setdefault(source, driver.load(binary))
            function = self._functions[source, name] = driver.function(module, name)
        return function
