"""The methods of `Array` that, as in NumPy, are another spelling of a NumPy function."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from undertow.kernels.core.errors import KernelError
from undertow.kernels.core.types import Axes


def clip(array: Any, *args: Any, **options: Any) -> Any:
    """Call our own `np.clip` directly, because NumPy 2.0 would insist on both limits."""
    return array.__array_function__(np.clip, (type(array),), (array, *args), options)


def _method(function: Callable[..., Any], summary: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    method.__name__ = method.__qualname__ = name = function.__name__
    method.__doc__ = f"Return {summary}. It takes the arguments of `numpy.{name}`."
    return method


class NumPyMethods:
    """The methods of `Array` that go through NumPy's protocols, and so launch kernels."""

    argmax = _method(np.argmax, "the position of the first maximum")
    argmin = _method(np.argmin, "the position of the first minimum")
    clip = _method(clip, "the values limited to an interval")
    cumprod = _method(np.cumprod, "the running products")
    cumsum = _method(np.cumsum, "the running sums")
    diagonal = _method(np.diagonal, "a view of a diagonal")
    dot = _method(np.dot, "the product with another array")
    prod = _method(np.prod, "the product of the values")
    ravel = _method(np.ravel, "the interior with one axis, as a view if it is contiguous")
    repeat = _method(np.repeat, "a copy with each value repeated")
    round = _method(np.round, "the rounded values")
    squeeze = _method(np.squeeze, "a view without the axes of size 1")
    std = _method(np.std, "the standard deviation")
    swapaxes = _method(np.swapaxes, "a view with two axes exchanged")
    take = _method(np.take, "the values at some indices")
    trace = _method(np.trace, "the sum along a diagonal")
    var = _method(np.var, "the variance")

    def sum(self: Any, axis: Axes = None, keepdims: bool = False, **options: Any) -> Any:
        """Return the differentiable sum of the interior.

        The terms are added in float64, and in the same order in every run.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to sum over, by default all. A distributed array is summed over both of its
            last two axes or over neither.
        keepdims : bool, default False
            Keep each summed axis with a size of 1.
        **options
            The other keywords of `numpy.sum`.

        Returns
        -------
        Array
            The sum. Use `float` to get a Python number from a 0-d result.
        """
        if not options:
            return self._operations.sum(self, axis, keepdims)
        return np.sum(self, axis, keepdims=keepdims, **options)

    def mean(self: Any, axis: Axes = None, keepdims: bool = False, **options: Any) -> Any:
        """Return the differentiable, unweighted mean of the interior.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to average over, by default all.
        keepdims : bool, default False
            Keep each averaged axis with a size of 1.
        **options
            The other keywords of `numpy.mean`.

        Returns
        -------
        Array
            The mean.
        """
        return np.mean(self, axis, keepdims=keepdims, **options)

    def max(self: Any, axis: Axes = None, **options: Any) -> Any:
        """Return the differentiable maximum of the interior.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce, by default all.
        **options
            The other keywords of `numpy.max`.

        Returns
        -------
        number or Array
            With no arguments it is a NumPy number, unless the array is active or in a program. For
            a distributed array it is that of this rank's tile, from NumPy and with no derivative.
            `numpy.max` always gives an `Array`, for all the ranks.
        """
        return self._extreme(np.max, axis, options)

    def min(self: Any, axis: Axes = None, **options: Any) -> Any:
        """Return the differentiable minimum of the interior.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce, by default all.
        **options
            The other keywords of `numpy.min`.

        Returns
        -------
        number or Array
            With no arguments it is a NumPy number, unless the array is active or in a program. For
            a distributed array it is that of this rank's tile, from NumPy and with no derivative.
            `numpy.min` always gives an `Array`, for all the ranks.
        """
        return self._extreme(np.min, axis, options)

    def _extreme(self: Any, function: Any, axis: Axes, options: dict[str, Any]) -> Any:
        if self.is_sharded:
            how = f"the `{function.__name__}` of one tile (`np.{function.__name__}` takes all)"
            return function(self._export(how), axis, **options)
        if axis is None and not options:
            with contextlib.suppress(KernelError):
                return function(self._export("this"))
        return function(self, axis, **options)

    def any(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
        """Return whether any cell of the interior is nonzero.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce, by default all.
        keepdims : bool, default False
            Keep each reduced axis with a size of 1.

        Returns
        -------
        bool or Array
            With no arguments, a `bool` for this rank's cells, which may be asked for under a
            gradient. Otherwise the `Array` that `numpy.any` gives.
        """
        if axis is None and not keepdims:
            return bool(self.control_flow_view().any())
        return np.any(self, axis, keepdims=keepdims)

    def all(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
        """Return whether every cell of the interior is nonzero.

        Parameters
        ----------
        axis : int or tuple of int, optional
            The axes to reduce, by default all.
        keepdims : bool, default False
            Keep each reduced axis with a size of 1.

        Returns
        -------
        bool or Array
            With no arguments, a `bool` for this rank's cells, which may be asked for under a
            gradient. Otherwise the `Array` that `numpy.all` gives.
        """
        if axis is None and not keepdims:
            return bool(self.control_flow_view().all())
        return np.all(self, axis, keepdims=keepdims)

    def flatten(self: Any, order: str = "C") -> Any:
        """Return a copy of the interior with one axis, in the order "C" or "F"."""
        return self.reshape(-1, order=order).copy()

    def fill(self: Any, value: Any) -> None:
        """Set every cell of the interior to one value."""
        self[...] = value

    @property
    def mT(self: Any) -> Any:
        """A view with the last two axes exchanged."""
        return np.matrix_transpose(self)

    @property
    def real(self: Any) -> Any:
        """A view of the interior, whose values are all real."""
        return np.real(self)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
