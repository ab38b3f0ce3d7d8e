"""Kernels, which g++ builds from the source that NVRTC was given."""

import ctypes
import functools
import os
import random
import re
import subprocess
import uuid
from pathlib import Path

from undertow.kernels.backends import cache

HERE = Path(__file__).parent
SANITIZED = bool(os.environ.get("EMULATE_WITH_ASAN"))
QUICK_CAPABILITY = 86  # for which NVRTC is skipped
_FLAGS = ["-O0", "-ffp-contract=off", "-fwrapv", "-shared", "-fPIC", "-pipe", "-nostdlib"]
_FLAGS += ["-fsanitize=address", "-g"] * SANITIZED
_SEPARATOR = b"\0source for the stand-in\0"
_NEW_FOR = 5  # launches of a kernel

_order = random.Random(int(os.environ.get("EMULATION_SEED", 0)))
shuffle_from = _order.seed


def build(source, path, *options):
    command = ["g++", *_FLAGS, "-x", "c++", "-", "-o", path, *options]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def _library(source, *options, mode=ctypes.DEFAULT_MODE):
    path = cache.directory().with_name("emulation") / f"{cache.digest(source, repr(_FLAGS))}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        build(source, partial := path.with_suffix(f".{uuid.uuid4().hex}"), *options)
        partial.replace(path)
    return ctypes.CDLL(path, mode)


@functools.cache
def _launcher():
    source = (HERE / "launcher.cpp").read_text()
    return _library(source, "-O1", "-lpthread", "-lm", "-lc", mode=ctypes.RTLD_GLOBAL).launch


def keep_sources(nvrtc):
    """Have NVRTC put its target and source after each cubin, where a real driver would not look."""
    real, programs = {**vars(nvrtc)}, {}

    def createProgram(source, *args):
        programs[program := real["createProgram"](source, *args)] = {"source": source}
        return program

    def compileProgram(program, options):
        target = re.search(r"-arch=\w+?_(\d+)", " ".join(options))[1]
        programs[program] |= {"target": target, "is_real": int(target) != QUICK_CAPABILITY}
        if programs[program]["is_real"]:
            real["compileProgram"](program, options)

    def output(name, nothing):
        return lambda program: real[name](program) if programs[program]["is_real"] else nothing

    def getCUBIN(program):
        texts = programs[program]["target"].encode(), programs[program]["source"].encode()
        return _SEPARATOR.join([output("getCUBIN", b"")(program), *texts])

    vars(nvrtc).update(
        createProgram=createProgram,
        compileProgram=compileProgram,
        getCUBIN=getCUBIN,
        getPTX=output("getPTX", b""),
        getProgramLog=output("getProgramLog", ""),
        # The version is part of the disk cache's key, so a real GPU never gets these binaries.
        getVersion=lambda: (*real["getVersion"](), "emulated"),
    )


class Module:
    def __init__(self, image, device):
        self.cubin, target, source = image.rstrip(b"\0").split(_SEPARATOR)
        self.capability, self.source, self.device = int(target), source.decode(), device
        # The launcher passes the words by address. With a second address, it asks for their size.
        header = r"\1& words, long* _size) { if (_size) { *_size = sizeof words; return; }"
        adapted = re.sub(r"(const Words<[^>]+>) words\) \{", header, self.source)
        _launcher()
        self.library = _library((HERE / "cuda.h").read_text() + adapted)


class Kernel:
    def __init__(self, module, name):
        self.device, self._function, self._launches = module.device, module.library[name], 0
        self._function(None, ctypes.byref(nbytes := ctypes.c_long()))
        self.parameter_bytes = nbytes.value
        bounds = re.search(rf"__launch_bounds__\((\d+)[^)]*\) {name}\(", module.source)
        self.max_threads = int(bounds[1]) if bounds else 1024

    def run(self, shape, words):
        self._launches += 1
        seed, is_new = _order.getrandbits(31), self._launches <= _NEW_FOR
        shape = (ctypes.c_uint * 6)(*shape)
        _launcher()(self._function, shape, words, self.device + 1, seed, is_new)
