"""Edits take effect, and nothing else causes a compilation."""

import errno
import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from undertow.kernels import KernelError, index, kernel
from undertow.kernels.backends import cache

USER = """
import numpy as np
import edited_helper
from undertow import ad
from undertow.kernels import CPU, index, kernel
from undertow.kernels.backends import cache

@kernel
def k(out, x):
    out[()] = edited_helper.f(x[index()])

def value_and_gradient():
    def f(x):
        k(CPU())(out := CPU().zeros(()), x, ndrange=1)
        return out
    value, gradient = ad.value_and_grad(f)(np.array([3.0]))
    return value, float(gradient[0])

if __name__ == "__main__":
    print(*value_and_gradient(), cache.statistics["compiled"])
"""
EDITS = [("GAIN * x", 2, (6, 2)), ("GAIN * x * x", 2, (18, 12)), ("GAIN * x * x", 10, (90, 60))]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "edited_user.py").write_text(USER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    for name in ("edited_helper", "edited_user"):
        sys.modules.pop(name, None)


def edit(project, body, gain):
    (project / "edited_helper.py").write_text(f"GAIN = {gain}\ndef f(x):\n    return {body}\n")


def python(*args, **environment):
    result = subprocess.run(
        [sys.executable, "-B", *map(str, args)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_edits_in_the_same_process(project):
    for body, gain, expected in EDITS:
        edit(project, body, gain)
        helper = importlib.reload(importlib.import_module("edited_helper"))
        assert importlib.import_module("edited_user").value_and_gradient() == expected
    for helper.GAIN in (0.5, 4):
        assert sys.modules["edited_user"].value_and_gradient() == (9 * helper.GAIN, 6 * helper.GAIN)


def test_an_edit_that_was_not_reloaded_is_not_compiled(project):
    edit(project, "GAIN * x", 2)
    user = importlib.import_module("edited_user")
    edit(project, "GAIN + x", 2)
    with pytest.raises(KernelError, match="not the code that was imported"):
        user.value_and_gradient()


def test_edits_and_damage_with_a_warm_cache(project):
    def run():
        printed = python(project / "edited_user.py", UNDERTOW_CACHE=str(project / "cache"))
        return tuple(map(float, printed.split()))

    for body, gain, expected in EDITS:
        edit(project, body, gain)
        assert run() == (*expected, 2)
    assert run() == (90, 60, 0)
    for file in (project / "cache").rglob("*.bin"):
        entry = bytearray(file.read_bytes())
        entry[len(entry) // 2] ^= 1
        file.write_bytes(entry)
    assert run() == (90, 60, 2)


def load(source="source"):
    return cache.load_binary(source, "toolchain", str.encode)


def test_a_hit_needs_no_lock_and_no_room(tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERTOW_CACHE", str(tmp_path))
    load()
    monkeypatch.setitem(sys.modules, "filelock", None)
    monkeypatch.setattr(Path, "write_bytes", None)
    assert load() == b"source"


def test_one_kernels_entry_cannot_pass_for_anothers(tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERTOW_CACHE", str(tmp_path))
    load("a"), load("b")
    first, second = (tmp_path / "kernels").glob("*.bin")
    first.write_bytes(second.read_bytes())
    assert [load("a"), load("b")] == [b"a", b"b"]


@pytest.mark.parametrize("trouble", ["full", "no folder"])
def test_a_cache_that_cannot_be_written_warns_once(tmp_path, monkeypatch, trouble):
    def fill_the_disk(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setenv("UNDERTOW_CACHE", str(tmp_path if trouble == "full" else __file__))
    if trouble == "full":
        monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.warns(UserWarning, match="cannot write the kernel cache") as caught:
        assert [load("a"), load("b")] == [b"a", b"b"]
    assert len(caught) == 1 and not [*tmp_path.rglob("*.partial")]


def test_a_kernel_redefined_in_a_notebook(tmp_path):
    script = """
    from IPython.core.interactiveshell import InteractiveShell
    shell = InteractiveShell.instance()
    shell.run_cell("import numpy as np\\nfrom undertow.kernels import *\\nout = np.zeros(1)")
    for n in (4, 9):
        shell.run_cell(f"import math\\n@kernel\\ndef k(out):\\n    out[index()] = math.sqrt({n})")
        shell.run_cell("k(CPU())(out, ndrange=1); print(out[0])")
    """
    assert python("-c", textwrap.dedent(script), IPYTHONDIR=str(tmp_path)).split() == ["2.0", "3.0"]


def test_a_kernel_in_a_timed_cell(tmp_path):
    script = """
    from IPython.core.interactiveshell import InteractiveShell
    shell = InteractiveShell.instance()
    shell.run_cell("import numpy as np\\nfrom undertow.kernels import *\\nout = np.zeros(1)")
    cell = "%%time\\n\\n@kernel\\ndef k(out):\\n    assert out[0] >= 0\\n    out[index()] = f({})"
    shell.run_cell("%%capture\\n%%time\\nf = lambda x: 2 * x")
    shell.run_cell(cell.format(4) + "\\nfirst = k")
    shell.run_cell(cell.format(9))
    shell.run_cell("%%time\\nfor g in first, k:\\n    g(CPU())(out, ndrange=1); print('>', *out)")
    """
    lines = python("-c", textwrap.dedent(script), IPYTHONDIR=str(tmp_path)).splitlines()
    assert [line for line in lines if line.startswith(">")] == ["> 8.0", "> 18.0"]


@pytest.mark.skipif(sys.version_info < (3, 13), reason="an older Python keeps no source there")
def test_a_kernel_at_the_prompt():
    typed = "from undertow.kernels import *\n@kernel\ndef k(out):\n    out[index()] = 7\n\n"
    typed += "k(CPU())(out := CPU().zeros(()).reshape(1), ndrange=1)\nprint(out.item())\n"
    result = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True)
    assert result.stdout.split() == ["7.0"], result.stderr


def test_a_kernel_without_source(arch):
    names = {"kernel": kernel, "index": index}
    exec("@kernel\ndef k(out):\n    out[index()] = 1", names)
    with pytest.raises(KernelError, match="keeps no source"):
        names["k"](arch)(np.zeros(1), ndrange=1)


def test_threads_then_a_fork_then_python_threads(tmp_path):
    script = """
    import multiprocessing, numpy as np
    from concurrent.futures import ThreadPoolExecutor
    from undertow.kernels import CPU
    def total(n):
        return float((CPU(2).array(np.ones(2_000_000)) * n).sum())
    total(1)
    with multiprocessing.get_context("fork").Pool(2) as processes, ThreadPoolExecutor(3) as threads:
        print(sum(processes.map_async(total, range(4)).get(100)), sum(threads.map(total, range(4))))
    """
    assert python("-c", textwrap.dedent(script)).split() == ["12000000.0"] * 2
