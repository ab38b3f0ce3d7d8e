"""Passing arrays and derivatives between Undertow and another library.

Memory is shared only where nobody can then change it unseen: another library's array is borrowed
just to be copied, and an `Array` is lent only if nothing else refers to it.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from undertow.ad.api.functional import vjp
from undertow.ad.rules.definitions import custom_rule
from undertow.ad.runtime.context import Differentiation, GradientError
from undertow.ad.runtime.leaves import as_array, is_array, is_float, private_copy
from undertow.ad.runtime.trees import float_leaves, map_floats, require_differentiable
from undertow.kernels import Array
from undertow.kernels.extend import ArgumentError, ArrayTree, aliasing, structs

_DLPACK_CPU = 1


def optional_library(name: str) -> Any:
    """Import a library of the extra that has the same name, or say how to install it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(f"this needs {name}; install Undertow with its `{name}` extra") from error


class Template:
    """A struct with some of its leaves taken out, so that others can be put in their places."""

    def __init__(self, tree: ArrayTree) -> None:
        self._tree = tree

    @staticmethod
    def split(tree: ArrayTree, is_leaf: Callable[[Any], bool]) -> tuple[list[Any], Template]:
        """Return the leaves that `is_leaf` selects, and the rest of the struct."""
        leaves: list[Any] = []

        def take(_: str, leaf: Any) -> _Hole:
            leaves.append(leaf)
            return _Hole(len(leaves) - 1)

        return leaves, Template(_replaced(take, tree, is_leaf))

    def filled(self, leaves: Sequence[Any]) -> ArrayTree:
        """Return the struct with these leaves."""
        return _replaced(lambda _, hole: leaves[hole.place], self._tree, lambda x: type(x) is _Hole)


class _Hole:
    def __init__(self, place: int) -> None:
        self.place = place


def _replaced(action: Any, tree: ArrayTree, is_leaf: Callable[[Any], bool]) -> ArrayTree:
    """Replace leaves. A struct that has none, such as a model, stays the same object."""
    if is_leaf(tree):
        return action("", tree)
    if isinstance(tree, tuple) and hasattr(tree, "n_fields"):  # as `torch.sort` returns
        tree = tuple(tree)
    if type(tree) in (tuple, list, dict) and (members := structs.parts(tree)):
        return structs.rebuilt(
            tree, members[0], [_replaced(action, x, is_leaf) for x in members[1]]
        )
    has_leaves = float_leaves(tree, "", is_leaf)
    return map_floats(action, tree, path="", is_leaf=is_leaf) if has_leaves else tree


def borrowed(foreign: Any) -> Array:
    """Return an `Array` that views another library's array, through DLPack. Never write to it."""
    if isinstance(foreign, np.ndarray | np.generic | float | int):
        return as_array(np.asarray(foreign, getattr(foreign, "dtype", None)))
    if str(foreign.dtype).endswith("bfloat16"):
        raise ArgumentError("arrays of bfloat16 are not supported; use float32 or float64")
    is_on_host = foreign.__dlpack_device__()[0] == _DLPACK_CPU
    return as_array((np if is_on_host else optional_library("cupy")).from_dlpack(foreign))


def lent(array: Array, *, to_host: bool) -> Any:
    """Return a DLPack producer for the memory of an `Array` that nothing else refers to."""
    if array.buffer.backend.device is None:
        return array.untracked_view()
    return array.to_numpy() if to_host else array


def require_whole(array: Array) -> Array:
    """Return an array, after checking that it is not one rank's tile."""
    if array.is_sharded:
        raise ArgumentError(
            "JAX and PyTorch would take this rank's tile for the whole of a distributed array; "
            "pass its `.local` if each cell is treated alone, or sum it first"
        )
    return array


def require_repeated(name: str, first: Sequence[Any], again: Sequence[Any]) -> None:
    """Raise an error if a function that was called again gave another result, rounding aside."""
    for a, b in zip(map(np.asarray, first), map(np.asarray, again), strict=True):
        tolerance = np.finfo(a.dtype).eps ** 0.5 if a.dtype.kind == "f" else 0
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
        if a.shape != b.shape or not np.allclose(a, b, 0, tolerance * scale, equal_nan=True):
            raise GradientError(
                f"`{name}` gave another result when it was called again for its derivative; pass "
                "its state and random numbers as arguments, and turn off dropout"
            )


class Call:
    """One call of a function of `Array` objects for another library, with a tape of its own.

    `outputs` are new arrays, which fit `template`. The tape is freed with this object.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        arguments: Template,
        inputs: Sequence[Any],
        wanted: Sequence[bool],
    ) -> None:
        arrays = [*map(borrowed, inputs)]
        # `vjp` copies what it differentiates, but refuses arguments that share memory.
        shares = aliasing(arrays) is not None
        arrays = [
            a if w and not shares else private_copy(a) for a, w in zip(arrays, wanted, strict=True)
        ]
        self._places = [n for n, is_wanted in enumerate(wanted) if is_wanted]
        self._count, self._pullback = len(arrays), None
        templates = []

        def run(*active: Array) -> list[Array]:
            given = dict(enumerate(arrays)) | dict(zip(self._places, active, strict=True))
            args, keywords = arguments.filled([*given.values()])
            require_differentiable(result := f(*args, **keywords), "the result")
            leaves, template = Template.split(result, lambda x: is_array(x) or is_float(x))
            templates.append(template)
            return [a._arch.array(a) for a in map(require_whole, map(as_array, leaves))]

        if self._places:
            self.outputs, self._pullback = vjp(run, *(arrays[n] for n in self._places))
        else:
            self.outputs = run()
        (self.template,) = templates

    def pull_back(self, cotangents: Sequence[Any]) -> list[Array | None]:
        """Return a new gradient for each input that was wanted. None stands for zero."""
        assert self._pullback is not None
        gradients = self._pullback([None if c is None else borrowed(c) for c in cotangents])
        by_place = dict(zip(self._places, gradients, strict=True))
        return [by_place.get(n) for n in range(self._count)]


class ForeignFunction:
    """A function in another library, to be wrapped as a rule. A subclass speaks that library."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise ArgumentError(f"a function is needed here, not {function!r}")
        self.function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)

    def is_foreign(self, leaf: Any) -> bool:
        """Return whether a leaf is one of the library's arrays."""
        raise NotImplementedError

    def evaluate(self, function: Any, inputs: list[Array]) -> list[Any]:
        """Return the library's arrays that `function` gives for the inputs."""
        raise NotImplementedError

    def pull_back(self, function: Any, inputs: list[Array], cotangents: list[Any]) -> Any:
        """Return the results, and each input's cotangent. What is not a float has None."""
        raise NotImplementedError

    def push_forward(self, function: Any, inputs: list[Array], tangents: list[Any]) -> Any:
        """Return the results, and the tangent of each. What is not a float has None."""
        raise NotImplementedError

    def call(self, *args: Any) -> Any:
        """Call the function on the library's arrays."""
        return self.function(*args)

    def _flattened(
        self, args: tuple[Any, ...]
    ) -> tuple[Any, list[Array], Template, list[Template]]:
        """Return the function of a flat list, its inputs, and the templates of both its ends."""
        leaves, arguments = Template.split(args, is_array)
        results: list[Template] = []

        def flat(*inputs: Any) -> list[Any]:
            outputs, template = Template.split(
                self.call(*arguments.filled(inputs)), self.is_foreign
            )
            results.append(template)
            return outputs

        return flat, [require_whole(as_array(leaf)) for leaf in leaves], arguments, results

    def as_rule(self) -> Callable[..., Any]:
        """Return the function of `Array` objects, with the library's derivatives."""

        def arrays(foreign: Sequence[Any], inputs: list[Array]) -> list[Any]:
            if not inputs:
                raise ArgumentError(f"`{self.name}` needs an array among its arguments")
            arch = max((a._arch for a in inputs), key=lambda a: a.backend.device is not None)
            return [None if x is None else arch.array(borrowed(x)) for x in foreign]

        def floats(tree: ArrayTree) -> list[Any]:
            return [as_array(x) if is_float(x) else None for x in Template.split(tree, is_array)[0]]

        def check(out: ArrayTree, again: list[Any]) -> None:
            require_repeated(self.name, Template.split(out, is_array)[0], [*map(borrowed, again)])

        def forward(*args: Any) -> ArrayTree:
            flat, inputs, _, results = self._flattened(args)
            outputs = arrays(self.evaluate(flat, inputs), inputs)
            return results[0].filled(outputs)

        def reverse(args: tuple[Any, ...], out: ArrayTree, dout: ArrayTree) -> ArrayTree:
            flat, inputs, arguments, _ = self._flattened(args)
            again, cotangents = self.pull_back(flat, inputs, floats(dout))
            check(out, again)
            return arguments.filled(arrays(cotangents, inputs))

        def tangent(args: tuple[Any, ...], out: ArrayTree, dargs: ArrayTree) -> ArrayTree:
            if Differentiation.current():
                raise GradientError("it runs in another library")
            flat, inputs, _, results = self._flattened(args)
            again, tangents = self.push_forward(flat, inputs, floats(dargs))
            check(out, again)
            return results[0].filled(arrays(tangents, inputs))

        forward.__name__ = forward.__qualname__ = self.name
        return custom_rule(forward, reverse, tangent)
