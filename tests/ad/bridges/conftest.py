import gc
import importlib
import weakref

import pytest

from undertow.ad.runtime.tape import Tape


@pytest.fixture(scope="session")
def torch():
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def jax():
    module = importlib.import_module("jax")
    module.config.update("jax_enable_x64", True)
    return module


@pytest.fixture
def tapes(monkeypatch):
    """The tapes that are alive. The garbage collector is off, so a cycle would keep one."""
    alive, original = weakref.WeakSet(), Tape.__init__

    def tracked(self, *args, **options):
        original(self, *args, **options)
        alive.add(self)

    monkeypatch.setattr(Tape, "__init__", tracked)
    gc.disable()
    yield alive
    gc.enable()
