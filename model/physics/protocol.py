"""The protocols that closures and other components follow, and the checks that one does.

A component needs no base class. The built-in ones use only what is described here, so a class in a
user's script can do all that they do. The manual's page "Closures and other components" describes
each member.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import difflib
import functools
import inspect
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from undertow.model.core.locations import CENTER, W_FACE, Location

_Method = TypeVar("_Method", bound=Callable[..., Any])

_POINT = "k", "j", "i", "grid", "state"
#: Where each mixing coefficient lies. A closure gives it as a number, a field or a method.
COEFFICIENTS: dict[str, Location] = {
    "vertical_viscosity": W_FACE,
    "vertical_diffusivity": W_FACE,
    "horizontal_viscosity": CENTER,
    "horizontal_diffusivity": CENTER,
    "biharmonic_viscosity": CENTER,
}
FLUXES = "flux_x", "flux_y", "flux_z"
#: The arguments of each method that a closure or a forcing may have.
METHODS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*COEFFICIENTS, *FLUXES, "tendency", "eddy_streamfunction"), _POINT),
    "before_step": ("grid", "state"),
    "after_step": ("grid", "state", "dt"),
    "damping_rate": ("grid",),
}
#: For each role that needs only one method: a built-in example, that method, and its arguments.
SCHEMES = {
    "advection": ("Centered", "flux", ("transport", "c", "is_open")),
    "coriolis": ("FPlane", "at", ("y",)),
    "drag": ("LinearDrag", "speed_scale", ("u", "v")),
    "equation_of_state": (
        "TEOS10",
        "density_anomaly",
        ("T", "S", "z", "pressure", "reference_density"),
    ),
}
_OPTIONS = "applies_to", "explicit_viscosity", "explicit_diffusivity", "at_surface"
# These may take the name of the field that they are asked about, as one more argument.
_MAY_TAKE_A_NAME = {"vertical_viscosity", "vertical_diffusivity", "tendency", *FLUXES}
_DIAGNOSTIC_ARGUMENTS = {
    "point": _POINT,
    "column": ("j", "i", "grid", "state", "out"),
    "host": ("grid", "state"),
}


class Diagnostic(NamedTuple):
    """What `diagnostic` says of a method. It describes the attributes."""

    units: str
    meaning: str
    location: Location
    surface: bool
    scope: str


def diagnostic(
    units: str,
    meaning: str,
    location: Location = CENTER,
    *,
    surface: bool = False,
    scope: str = "point",
) -> Callable[[_Method], _Method]:
    """Declare a method of a closure as a field that is computed at the start of each step.

    Diagnostics are computed in the order in which they are defined, set to 0 on land, and given
    their halos. Every later method reads one as `state.<name of the method>`. It is also among the
    model's outputs, so it can be written to a file or used in an objective.

    Parameters
    ----------
    units : str
        The units, such as "m2 s-1", or "1" if there are none.
    meaning : str
        A short description, for labels and reports.
    location : tuple of str, default CENTER
        Where it lies in each cell.
    surface : bool, default False
        Whether it is a map, with no levels.
    scope : {"point", "column", "host"}, default "point"
        How much of the field one call computes:

        * "point": `method(self, k, j, i, grid, state)` returns the value at one point.
        * "column": `method(self, j, i, grid, state, out)` writes `out[k, j, i]` for every level.
        * "host": `method(self, grid, state)` returns an `Array` for the whole grid. It is ordinary
          Python that may launch kernels and call rules, and `grid` is the grid itself.

        The first two are written in the kernel language, and their `grid` is `grid.metrics`.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from undertow.model import W_FACE, diagnostic
    >>> from undertow.model.operators import shear_squared
    >>> @dataclass
    ... class Richardson:
    ...     @diagnostic("1", "Richardson number", W_FACE)
    ...     def Ri(self, k, j, i, grid, state):
    ...         shear = shear_squared(k, j, i, grid, state.u, state.v)
    ...         return state.stratification[k, j, i] / (shear + 1e-20)
    """
    if not (isinstance(units, str) and isinstance(meaning, str)):
        raise TypeError('a diagnostic is declared as `@diagnostic("m2 s-1", "what it is")`')
    if scope not in _DIAGNOSTIC_ARGUMENTS:
        raise ValueError(f"scope must be 'point', 'column' or 'host', not {scope!r}")

    def declare(method: _Method) -> _Method:
        vars(method)["diagnostic"] = Diagnostic(units, meaning, location, surface, scope)
        return method

    return declare


def diagnostics_of(closure: object) -> Iterator[tuple[str, Diagnostic]]:
    """Yield the name and the declaration of each of a closure's diagnostics, in order."""
    members = {name: m for cls in type(closure).__mro__[::-1] for name, m in vars(cls).items()}
    for name, member in members.items():
        if inspect.isfunction(member) and (declared := vars(member).get("diagnostic")):
            yield name, declared


def member(component: object, name: str) -> Any:
    """Return a component's part in the protocol, or None. A diagnostic of that name is not one."""
    found = getattr(component, name, None)
    return None if hasattr(found, "diagnostic") else found


def _accepts(method: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(method).bind(*range(count))
    except TypeError:
        return False
    return True


def takes_name(method: object) -> bool:
    """Return whether a point's method takes the name of a field after the usual arguments."""
    return callable(method) and _accepts(method, len(_POINT) + 1)


def _require_arguments(component: object, name: str, arguments: tuple[str, ...]) -> None:
    method, may_take_name = getattr(component, name), name in _MAY_TAKE_A_NAME
    if not (
        callable(method)
        and (_accepts(method, len(arguments)) or (may_take_name and takes_name(method)))
    ):
        raise TypeError(
            f"`{type(component).__name__}.{name}` must be a method that takes "
            f"(self, {', '.join(arguments)}){', and perhaps `name`' * may_take_name}"
        )


def _require_instance(component: object, role: str) -> None:
    if isinstance(component, type):
        raise TypeError(f"{role} must be an instance, as in `{component.__name__}()`, not a class")
    if any(isinstance(value, dataclasses.Field) for value in vars(type(component)).values()):
        raise TypeError(
            f"{type(component).__name__} declares fields, so put `@dataclass` above the class"
        )


@functools.lru_cache(maxsize=256)
def _method_bodies(cls: type) -> dict[str, list[ast.AST]]:
    """Return the syntax of each of a class's methods, as far as Python has kept their source."""
    bodies = {}
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        with contextlib.suppress(OSError, SyntaxError):
            lines = f"if True:\n{textwrap.indent(inspect.getsource(method), ' ')}"
            bodies[name] = [*ast.walk(ast.parse(lines))]
    return bodies


def _refuse_ignored_members(closure: object) -> None:
    """Raise `TypeError` for a slip that would leave a term out of the equations without a word."""
    cls: type = type(closure)
    kind, bodies = cls.__name__, _method_bodies(cls)
    used = {n.attr for body in bodies.values() for n in body if isinstance(n, ast.Attribute)}
    diagnostics, known = dict(diagnostics_of(closure)), (*METHODS, *_OPTIONS)
    for name in dir(closure):
        if name.startswith("_") or name in (*known, *diagnostics, *used):
            continue
        method = inspect.getattr_static(closure, name)
        is_at_a_point = inspect.isfunction(method) and (
            tuple(inspect.signature(method).parameters)[1:6] == _POINT
        )
        if close := difflib.get_close_matches(name, known, 1, 0 if is_at_a_point else 0.9):
            raise TypeError(
                f"the model would ignore `{kind}.{name}`; did you mean `{close[0]}`? If it is only "
                "a helper, start its name with an underscore"
            )
    valued = [name for name, arguments in METHODS.items() if arguments == _POINT]
    for name in (*valued, *(n for n, d in diagnostics.items() if d.scope != "column")):
        if name in bodies and not any(
            isinstance(node, ast.Lambda) or (isinstance(node, ast.Return) and node.value)
            for node in bodies[name]
        ):
            raise TypeError(f"`{kind}.{name}` must return its value, but it has no `return`")


def check_closure(closure: object, role: str = "a closure") -> None:
    """Raise `TypeError` unless an object follows the protocol of closures and forcings."""
    _require_instance(closure, role)
    kind, diagnostics = type(closure).__name__, dict(diagnostics_of(closure))
    for name, declared in diagnostics.items():
        if name in METHODS:
            raise TypeError(
                f"`{kind}.{name}` cannot be a diagnostic, because the model calls a method of that "
                "name itself. Give the diagnostic another name, and return it from that method"
            )
        _require_arguments(closure, name, _DIAGNOSTIC_ARGUMENTS[declared.scope])
    present = [name for name in METHODS if member(closure, name) is not None]
    for name in present:
        if name not in COEFFICIENTS or callable(getattr(closure, name)):
            _require_arguments(closure, name, METHODS[name])
    _refuse_ignored_members(closure)
    if not (present or diagnostics):
        raise TypeError(
            f"{role} must have a diagnostic or one of {', '.join(METHODS)}, but {closure!r} has "
            "none"
        )


def check_scheme(component: object, role: str) -> None:
    """Raise `TypeError` unless an object has the one method that its role in a model needs."""
    example, method, arguments = SCHEMES[role]
    _require_instance(component, role)
    if not callable(getattr(component, method, None)):
        raise TypeError(
            f"{role} must be {example}(...) or another object with a method "
            f"`{method}({', '.join(arguments)})`, not {component!r}"
        )
    _require_arguments(component, method, arguments)
