"""The layout of the four packages, and installing them. `make lint` checks their imports."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["kernels", "ad", "model", "experiments"]


def source_files(root):
    """The files of the four packages under `root`, relative to it."""
    files = (path for package in LAYERS for path in (root / package).rglob("*"))
    return {f.relative_to(root) for f in files if f.suffix in (".py", ".cuh", ".typed")}


def test_folders_are_small_packages():
    files = source_files(ROOT)
    counts = Counter(file.parent for file in files if file.name != "__init__.py")
    # The gallery is one flat list of scripts, whose import paths are public.
    assert {folder.name for folder, count in counts.items() if count > 12} <= {"gallery"}
    assert {folder / "__init__.py" for folder in counts} <= files


def test_the_model_takes_no_derivatives():
    """The import contracts in `pyproject.toml` restrict modules, but cannot restrict names."""
    used = set()
    for path in (ROOT / "model").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                used |= {prefix + alias.name for alias in node.names}
    from_ad = {name.split(".")[-1] for name in used if name.startswith("undertow.ad")}
    assert from_ad == {"steps", "stop_gradient"}


def run(*command, cwd=ROOT, **options):
    return subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, **options
    )


@pytest.mark.parametrize("package", LAYERS)
def test_a_bare_import_names_the_right_one(package):
    assert f"`undertow.{package}`" in run(sys.executable, "-c", f"import {package}").stderr


def test_heavy_libraries_are_imported_lazily():
    loaded = run(sys.executable, "-c", "import sys, undertow.experiments.cli; print(*sys.modules)")
    assert "undertow.model" in loaded.stdout.split()
    heavy = {"numba", "xarray", "matplotlib", "scipy", "pooch", "jax", "torch"}
    assert not heavy & set(loaded.stdout.split())


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.validation)])
def test_installed_outside_the_checkout(source, tmp_path):
    if source == "git" and not shutil.which("git"):
        pytest.skip("git is not installed")
    copy, target = tmp_path / "source", tmp_path / "installed"
    for name in LAYERS:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    pip, offline = (
        [sys.executable, "-m", "pip"],
        ["--no-deps", "--no-build-isolation", "--no-index"],
    )
    if source == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, copy, check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = [
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            "-c",
            "commit.gpgsign=false",
        ]
        for command in (["init"], ["add", "."], ["commit", "-m", "Source"]):
            run(*git, *command, cwd=copy, check=True)
        package = f"git+{copy.as_uri()}"
    run(*pip, "install", *offline, "--target", target, package, check=True)
    assert source_files(target / "undertow") == source_files(ROOT)

    # Without `site`, the editable install of the checkout cannot stand in for a missing file.
    (tmp_path / "model.py").write_text("raise SystemExit('the wrong model')")
    path = os.pathsep.join(map(str, [tmp_path, target, sysconfig.get_path("purelib")]))
    undertow = sys.executable, "-S", target / "bin" / "undertow"
    small = "double-gyre", "--set", "resolution=2", "--set", "days=1.5"
    verb, file = ("sensitivity", "gradients.nc") if source == "wheel" else ("run", "output.nc")
    result = run(*undertow, verb, *small, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "results" / "double-gyre" / file).exists()
