"""The layout of the four packages, and installing them."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["kernels", "ad", "model", "experiments"]


def imports_of(package):
    """(other package, imported name) for each import that leaves `package`."""
    for path in (ROOT / package).rglob("*.py"):
        folders = path.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(path.read_text())):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                level = getattr(node, "level", 0)
                base = ["undertow", *folders][: len(folders) + 2 - level] if level else []
                dotted = [*base, *filter(None, [getattr(node, "module", None)]), alias.name]
                parts = ".".join(dotted).split(".")
                if parts[0] == "undertow" and parts[1] != package:
                    yield parts[1], parts[-1]


def test_imports_run_one_way():
    for n, package in enumerate(LAYERS):
        assert {other for other, _ in imports_of(package)} == set(LAYERS[:n])
    from_ad = {name for other, name in imports_of("model") if other == "ad"}
    assert from_ad <= {"steps", "custom_rule", "linear_rule", "stop_gradient"}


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
    assert not {"numba", "xarray", "matplotlib", "scipy", "pooch"} & set(loaded.stdout.split())


@pytest.mark.parametrize("source", ["wheel", "git"])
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

    # Without `site`, the editable install of the checkout cannot stand in for a missing file.
    (tmp_path / "model.py").write_text("raise SystemExit('the wrong model')")
    path = os.pathsep.join(map(str, [tmp_path, target, sysconfig.get_path("purelib")]))
    undertow = sys.executable, "-S", target / "bin" / "undertow"
    small = "double-gyre", "--set", "resolution=2", "--set", "days=1.5"
    verb, file = ("sensitivity", "gradients.nc") if source == "wheel" else ("run", "output.nc")
    result = run(*undertow, verb, *small, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "results" / "double-gyre" / file).exists()
