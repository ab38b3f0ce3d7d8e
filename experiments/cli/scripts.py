"""These functions load an experiment's script, and parse `key=value` settings for it."""

from __future__ import annotations

import importlib
import inspect
import math
import pkgutil
import runpy
import sys
import typing
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from undertow.experiments import gallery
from undertow.experiments.core.checks import did_you_mean

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a finite number"}


def gallery_names() -> list[str]:
    """Return the names of the gallery's experiments, with hyphens, in alphabetical order."""
    return sorted(
        module.name.replace("_", "-") for module in pkgutil.iter_modules(gallery.__path__)
    )


def results_name(experiment: str) -> str:
    """Return the name of the results folder for a gallery name or a script's path."""
    return Path(experiment).stem if experiment.endswith(".py") else experiment.replace("_", "-")


def _unknown_name_error(what: str, name: str, known: Sequence[str], more: str = "") -> ValueError:
    hint = did_you_mean(name, known)
    return ValueError(f"unknown {what} `{name}`; {hint}the choices are {', '.join(known)}{more}")


def load(name: str) -> Callable[..., Any]:
    """Return the `experiment` function of a gallery name, or of the path of a Python script."""
    if not name.endswith(".py"):
        if (name := name.replace("_", "-")) not in gallery_names():
            raise _unknown_name_error(
                "experiment", name, gallery_names(), ", or your own script.py"
            )
        namespace = vars(importlib.import_module(f"{gallery.__name__}.{name.replace('-', '_')}"))
    elif not Path(name).is_file():
        raise ValueError(f"cannot read {name}: there is no such script")
    else:
        sys.path.insert(0, str(Path(name).resolve().parent))  # as `python script.py` does
        namespace = runpy.run_path(name)
    function = namespace.get("experiment")
    if not callable(function):
        raise ValueError(
            f"{name} must define a function `experiment(...)` that returns an Experiment"
        )
    return typing.cast(Callable[..., Any], function)


def parse_settings(
    function: Callable[..., Any], assignments: Iterable[str], arch: Any = None
) -> dict[str, Any]:
    """Return a value for each of the function's parameters: its default, unless assigned.

    `assignments` are the `key=value` texts of `--set`. If `arch` is given, it goes to the parameter
    of that name, if there is one.
    """
    declared = inspect.signature(function, eval_str=True).parameters.values()
    parameters = {p.name: p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    settings = {name: parameter.default for name, parameter in parameters.items()}
    if arch and "arch" in settings:
        settings["arch"] = arch
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not text:
            raise ValueError(f"--set needs key=value, not `{assignment}`")
        if key == "arch":
            raise ValueError("choose the architecture with --arch, not with --set")
        if key not in parameters:
            raise _unknown_name_error("--set key", key, list(parameters))
        settings[key] = _parse_value(parameters[key], text)
    if missing := [key for key, value in settings.items() if value is inspect.Parameter.empty]:
        raise ValueError(f"`{missing[0]}` has no default; give it with --set {missing[0]}=...")
    return settings


def _parse_value(parameter: inspect.Parameter, text: str) -> Any:
    """Convert text to the type of the parameter's annotation, or else of its default.

    Without an annotation, a float may replace a default that is an integer.
    """
    kinds = typing.get_args(parameter.annotation) or (parameter.annotation,)
    if parameter.annotation is parameter.empty:
        types_by_default = {bool: (bool,), int: (int, float), float: (float,), str: (str,)}
        kinds = types_by_default.get(type(parameter.default), (int, float, str))
    if type(None) in kinds and text.lower() == "none":
        return None
    for kind in kinds:
        try:
            if kind is bool:
                return _BOOLEANS[text.lower()]
            if kind in (str, Path) or (kind in (int, float) and math.isfinite(kind(text))):
                return kind(text)
        except (KeyError, ValueError):
            continue
    wanted = (
        " or ".join(_TYPE_DESCRIPTIONS[kind] for kind in kinds if kind in _TYPE_DESCRIPTIONS)
        or "set in the script"
    )
    raise ValueError(f"--set {parameter.name} must be {wanted}, not `{text}`")
