"""Hash a model by its values and by the user's code in it, to make the key of a cached state."""

from __future__ import annotations

import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib
import io
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from undertow.kernels import Architecture, Array
from undertow.kernels.extend import Kernel, Ranks
from undertow.model import Field
from undertow.model.grids import Grid
from undertow.model.models.base import CLOCK, Model

_SCALARS = type(None), bool, int, float, complex, str, bytes, type(...)
# These members of a class describe it, or are caches that Python fills in as it is used.
_INERT_MEMBERS = frozenset(
    "__dict__ __weakref__ __doc__ __module__ __repr__ __annotations__ __annotate_func__ "
    "__annotations_cache__ __firstlineno__ __slotnames__ __dataclass_fields__ "
    "__dataclass_params__ __orig_bases__ __parameters__ _abc_impl".split()
)


def fingerprint(value: object, ranks: Ranks, ignoring: Iterable[object] = ()) -> str | None:
    """Return a hash of all that `value` holds or can call, or None if part of it cannot be read.

    The hash is the same in every process, on every architecture and for any number of ranks. It
    leaves out the clock of a model, and the arrays in `ignoring`. Every rank must call this.
    """
    walk = _Walk(ignoring)
    try:
        structure = walk.digest(value)
    except Exception:  # an object can refuse to give its state with any error
        structure = None
    structures = ranks.allgather(structure)
    if None in structures:
        return None
    if len(set(structures)) > 1:  # something holds a rank's own part, so the tiling matters
        own = [_hash_array(values) for _, values in walk.tiled]
        return _hash(repr(ranks.allgather((structure, own))))
    wholes = (_hash_array(grid.tile.gathered(values)) for grid, values in walk.tiled)
    return _hash(str(structure), *wholes)


def _hash(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _hash_array(values: Any) -> str:
    return _hash(str(values.dtype), str(values.shape), hashlib.sha256(values.tobytes()).hexdigest())


@functools.cache
def _library_version(name: str) -> str | None:
    """Return what identifies the code of an installed module, or None if it is the user's own."""
    package = name.partition(".")[0]
    if package == "undertow":
        return None if name.startswith("undertow.experiments.gallery") else name
    if (file := getattr(sys.modules.get(name), "__file__", None)) is None:
        return name if package in sys.stdlib_module_names else None
    folders = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    if not any(map(Path(file).is_relative_to, folders)):
        return None
    version = getattr(sys.modules.get(package), "__version__", "")
    return f"{name} {version} {Path(file).stat().st_mtime}"


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of a function, and of those that are defined inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


class _Walk:
    """One traversal of an object graph. Arrays that span the ranks are set aside in `tiled`."""

    def __init__(self, ignoring: Iterable[object]) -> None:
        self.tiled: list[tuple[Grid, Any]] = []
        # Each object is kept beside its digest, so that no other can take its id.
        self._seen = {id(part): (part, "ignored") for part in ignoring if isinstance(part, Array)}

    def digest(self, value: Any) -> str:
        """Return the hash of one object."""
        if type(value) in _SCALARS:
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            is_array = type(value) is np.ndarray and not value.dtype.hasobject
            found = _hash_array(value) if is_array else _hash(*map(self.digest, self._parts(value)))
            self._seen[id(value)] = value, found
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Iterable[object]:
        """Return the objects that together decide how `value` behaves."""
        kind = type(value)
        if kind in (tuple, list):
            return kind.__name__, *value
        if kind in (set, frozenset):
            return "set", *sorted(map(self.digest, value))
        if kind is dict:
            return "dict", *value.items()
        if isinstance(value, Architecture) or (isinstance(value, io.IOBase) and value.writable()):
            return ()
        if isinstance(value, Field):
            self.tiled.append((value.grid, value.to_numpy()))
            return "field", value.grid, value.location, len(self.tiled)
        if isinstance(value, Array):
            return "array", value.to_numpy(halo=True)
        if isinstance(value, Grid):
            return self._grid_parts(value)
        if isinstance(value, type | ModuleType | CodeType | FunctionType):
            return self._code_parts(value)
        return self._instance_parts(value)

    def _grid_parts(self, grid: Grid) -> Iterable[object]:
        if grid.z_faces:
            self.tiled.append((grid, grid.thicknesses()))
        numbers = {name: n for name, n in vars(grid).items() if isinstance(n, int | float)}
        return type(grid), repr(grid), str(grid.dtype), grid.z_faces, grid.whole.metrics, numbers

    def _instance_parts(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if isinstance(value, Kernel):
            return kind, value.py_func
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return kind, value.func
        if isinstance(value, MemberDescriptorType):
            return kind, value.__name__
        if hasattr(value, "__wrapped__"):  # a static method or a cached function, for example
            return kind, value.__wrapped__
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            if not _library_version(kind.__module__):
                names = sorted({*names, *getattr(value, "__dict__", ())})
            clock = CLOCK if isinstance(value, Model) else ()
            return kind, {name: getattr(value, name, None) for name in names if name not in clock}
        if kind.__module__.startswith("xarray.") and hasattr(value, "to_dict"):
            return kind, value.to_dict(data="array")  # its pickle may hold only a file's name
        if isinstance(value, Mapping) and _library_version(kind.__module__):
            return kind, dict(value), getattr(value, "default_factory", None)
        if isinstance(value, np.ufunc):
            return "ufunc", value.__name__
        if isinstance(state := value.__reduce_ex__(4), str):
            return kind, getattr(value, "__module__", None), state, getattr(value, "py_func", None)
        return kind, *(list(part) if isinstance(part, Iterator) else part for part in state)

    def _code_parts(self, value: type | ModuleType | CodeType | FunctionType) -> Iterable[object]:
        if isinstance(value, CodeType):  # without its file and line numbers, which change nothing
            arguments = value.co_varnames, value.co_argcount, value.co_kwonlyargcount
            return value.co_code, value.co_consts, value.co_names, value.co_freevars, arguments
        if isinstance(value, ModuleType):
            return self._module_parts(value, [n for n in vars(value) if not n.startswith("__")])
        if isinstance(value, type):
            if library := _library_version(value.__module__):
                return library, value.__qualname__
            members = {n: m for n, m in vars(value).items() if n not in _INERT_MEMBERS}
            return value.__name__, value.__bases__, members
        captured = []
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # the variable has no value yet
                captured.append(cell.cell_contents)
        own = value.__code__, value.__defaults__, value.__kwdefaults__, captured, vars(value)
        library = _library_version(value.__globals__.get("__name__", ""))
        return *own, library or self._globals_read_by(value)

    def _module_parts(self, module: ModuleType, names: Iterable[str]) -> Iterable[object]:
        if library := _library_version(module.__name__):
            return (library,)
        return [(name, vars(module)[name]) for name in names if name in vars(module)]

    def _globals_read_by(self, function: FunctionType) -> dict[str, object]:
        """Return the globals and imports of a function, with only the used members of a module."""
        instructions, found = [*_instructions(function.__code__)], dict[str, object]()
        names = sorted({each.argval for each in instructions if each.opcode in dis.hasname})
        for n, each in enumerate(instructions):
            if each.opname in ("LOAD_GLOBAL", "LOAD_NAME") and each.argval in function.__globals__:
                found[each.argval] = function.__globals__[each.argval]
            elif each.opname == "IMPORT_NAME":
                dots = "." * instructions[n - 2].argval
                with contextlib.suppress(ImportError):
                    found[f"import {each.argval}"] = importlib.import_module(
                        dots + each.argval, function.__globals__.get("__package__")
                    )
        return {
            name: self._module_parts(value, names) if isinstance(value, ModuleType) else value
            for name, value in found.items()
        }
