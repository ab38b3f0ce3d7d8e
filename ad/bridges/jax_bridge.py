"""`to_jax` and `from_jax`, which join Undertow's derivatives to JAX's."""

from __future__ import annotations

import functools
import hashlib
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from undertow.kernels import Array
from undertow.kernels.extend import ArgumentError, ArrayTree

from .exchange import Call, ForeignFunction, Template, lent, optional_library, require_repeated

# Compiled code never says that it will skip a reverse sweep, so only this many tapes may wait.
_MOST_WAITING = 8
# The values with which `f` is tried, to learn the shape of its result. A small one is a stable
# coefficient and a valid depth.
_TRIAL_VALUES = 1e-6, 1.0


class _Tapes:
    """The calls of one function that wait for their reverse sweep.

    A call that is missing is made again, so losing one costs only time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Any, Call] = {}

    def keep(self, key: Any, call: Call) -> None:
        """Keep a call, in place of any with the same key, as `jax.checkpoint` makes."""
        with self._lock:
            self._waiting[key] = call
            if len(self._waiting) > _MOST_WAITING:
                del self._waiting[next(iter(self._waiting))]

    def take(self, key: Any) -> Call | None:
        """Remove and return the call that has this key, if it is still here."""
        with self._lock:
            return self._waiting.pop(key, None)


class _Invocation:
    """One call of a bridged function as JAX sees it, on a flat list of its arrays."""

    def __init__(
        self, f: Callable[..., Any], arguments: Template, tapes: _Tapes, like: Any
    ) -> None:
        self._jax, self._f, self._arguments, self._tapes = (
            optional_library("jax"),
            f,
            arguments,
            tapes,
        )
        self._name = getattr(f, "__name__", "f")
        self._eager: Call | None = None
        self._shapes: list[Any] | None = None
        self.template = Template(None)
        if like is not None:
            leaves, self.template = Template.split(like, lambda x: hasattr(x, "dtype"))
            self._shapes = [*map(self._shape_of, leaves)]

    def _shape_of(self, array: Any) -> Any:
        return self._jax.ShapeDtypeStruct(
            np.shape(array), self._jax.dtypes.canonicalize_dtype(array.dtype)
        )

    def _is_traced(self, values: Any) -> bool:
        return any(isinstance(x, self._jax.core.Tracer) for x in self._jax.tree.leaves(values))

    def _run(self, inputs: Sequence[Any], wanted: Sequence[bool] = ()) -> tuple[Call, list[Any]]:
        with self._jax.core.eval_context():  # `f` may call JAX, whose work must not be traced
            call = Call(self._f, self._arguments, inputs, wanted or [False] * len(inputs))
        shapes = [*map(self._shape_of, call.outputs)]
        if self._shapes is None:
            self._shapes, self.template = shapes, call.template
        elif [s.shape for s in shapes] != [s.shape for s in self._shapes]:
            raise ArgumentError(
                f"`{self._name}` returned arrays of shapes {[s.shape for s in shapes]}, but JAX "
                f"was told {[s.shape for s in self._shapes]}"
            )
        return call, self._on_host(call.outputs, self._shapes)

    def _key(self, inputs: Sequence[Any], wanted: Sequence[bool]) -> Any:
        return self, *wanted, *(hashlib.sha256(np.asarray(x).tobytes()).digest() for x in inputs)

    def _on_host(self, arrays: Sequence[Any], shapes: Sequence[Any]) -> list[Any]:
        pairs = zip(arrays, shapes, strict=True)
        return [np.asarray(lent(array, to_host=True), shape.dtype) for array, shape in pairs]

    def _result_shapes(self, inputs: Sequence[Any]) -> list[Any]:
        """Return the shapes of the result. JAX needs them before the inputs have values."""
        failure = None
        for value in _TRIAL_VALUES:
            if self._shapes is None:
                trial = [
                    np.full(x.shape, value, x.dtype) if self._is_traced(x) else x for x in inputs
                ]
                try:
                    self._run(trial)
                except Exception as error:
                    failure = error
        if self._shapes is None:
            raise ArgumentError(
                f"`{self._name}` failed on the trial values that would show the shape of its "
                "result; if they are the cause, give `ad.to_jax` a `result_like`. It raised "
                f"{failure!r}"
            ) from failure
        return self._shapes

    def _callback(self, function: Any, shapes: Any, *args: Any) -> Any:
        return self._jax.pure_callback(function, shapes, *args, vmap_method="sequential")

    def primal(self, *inputs: Any) -> Any:
        """Run the function with no tape."""
        if self._is_traced(inputs):
            return self._callback(lambda *x: self._run(x)[1], self._result_shapes(inputs), *inputs)
        return self._jax.device_put(self._run(inputs)[1])

    def forward(self, *primals: Any) -> Any:
        """Run the function with a tape, and return its results and what `backward` needs."""
        inputs = [primal.value for primal in primals]
        wanted = tuple(primal.perturbed and primal.value.dtype.kind == "f" for primal in primals)

        def compiled(*inputs: Any) -> Any:
            call, outputs = self._run(inputs, wanted)
            self._tapes.keep(self._key(inputs, wanted), call)
            return outputs

        token = None
        if self._is_traced(inputs):
            outputs = self._callback(compiled, self._result_shapes(inputs), *inputs)
        else:
            # This tape lasts for as long as JAX holds the token, so a pullback can be used again.
            self._eager, outputs = self._run(inputs, wanted)
            outputs, token = self._jax.device_put((outputs, np.int32(0)))
            weakref.finalize(token, setattr, self, "_eager", None)
        # JAX keeps the structure of residuals as it is, so that can say which inputs are wanted.
        return outputs, (token, inputs, outputs, [() if w else None for w in wanted])

    def backward(self, residuals: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        """Return the cotangent of each input, or None."""
        _, inputs, outputs, marks = residuals
        wanted = [mark is not None for mark in marks]
        shapes = [self._shape_of(x) for x in itertools.compress(inputs, wanted)]
        zero = self._jax.custom_derivatives.SymbolicZero
        pairs = zip(cotangents, outputs, strict=True)
        seeds = [None if isinstance(c, zero) or y.dtype.kind != "f" else c for c, y in pairs]

        def sweep(inputs: Any, outputs: Any, seeds: Any) -> list[Any]:
            call = self._eager or self._tapes.take(self._key(inputs, wanted))
            call = call or self._run(inputs, wanted)[0]
            require_repeated(self._name, outputs, call.outputs)
            with self._jax.core.eval_context():
                return self._on_host([*itertools.compress(call.pull_back(seeds), wanted)], shapes)

        args = inputs, outputs, seeds
        if self._is_traced(args):
            gradients = iter(self._callback(sweep, shapes, *args))
        else:
            gradients = iter(self._jax.device_put(sweep(*args)))
        return tuple(next(gradients) if is_wanted else None for is_wanted in wanted)


def to_jax(f: Callable[..., Any], result_like: ArrayTree = None) -> Callable[..., Any]:
    """Return a function of JAX arrays that runs `f`, and works under `jax.grad` and `jax.jit`.

    It also works under `jax.vjp`, `jax.vmap` and `jax.lax.scan`, but not in JAX's forward mode.
    Each call has its own tape, which is freed after its reverse sweep. For float64, turn on JAX's
    `jax_enable_x64`.

    Parameters
    ----------
    f : callable
        A function of `Array` objects, alone or in dataclasses, tuples, lists and dicts, that
        returns the same. It may run a whole checkpointed simulation. As JAX requires, it must give
        the same result whenever it has the same arguments.
    result_like : array, jax.ShapeDtypeStruct, or a struct of them, optional
        The structure, shapes and dtypes of the result. `jax.jit` needs them before the arguments
        have values. By default, each tracing finds them by running `f` once on trial values.

    Returns
    -------
    callable
        It takes the arguments of `f`, with a JAX array in place of each array, and gives `f` copies
        of them. It returns the result with a JAX array in place of each array and float.

    Raises
    ------
    ImportError
        If JAX is not installed.

    See Also
    --------
    from_jax : Calls JAX from inside `f`.
    """
    jax, tapes = optional_library("jax"), _Tapes()

    @functools.wraps(f)
    def bridged(*args: Any, **keywords: Any) -> Any:
        is_input = lambda leaf: isinstance(leaf, jax.Array | np.ndarray)  # noqa: E731
        inputs, arguments = Template.split((args, keywords), is_input)
        invocation = _Invocation(f, arguments, tapes, result_like)
        function = jax.custom_vjp(invocation.primal)
        function.defvjp(invocation.forward, invocation.backward, symbolic_zeros=True)
        outputs = function(*inputs)
        return invocation.template.filled(outputs)

    return bridged


class _JaxFunction(ForeignFunction):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._jax = optional_library("jax")

    def is_foreign(self, leaf: Any) -> bool:
        return isinstance(leaf, self._jax.Array)

    def _precision_for(self, inputs: list[Array]) -> Any:
        """Return a context in which JAX does not round these inputs to 32 bits."""
        is_wide = any(x.dtype == np.float64 and not x.layout.kind.weak for x in inputs)
        return self._jax.enable_x64(is_wide or self._jax.config.jax_enable_x64)

    def _converted(self, arrays: list[Any]) -> list[Any]:
        return [None if x is None else self._jax.device_put(x.to_numpy()) for x in arrays]

    def _of_floats(self, function: Any, inputs: list[Array]) -> tuple[Any, list[Any]]:
        """Return the function of its float inputs to its float results and the rest, and those."""
        arrays = self._converted(inputs)

        def of_floats(floats: list[Any]) -> Any:
            outputs = function(
                *(a if x is None else x for a, x in zip(arrays, floats, strict=True))
            )
            return _floats_of(outputs), outputs

        return of_floats, _floats_of(arrays)

    def evaluate(self, function: Any, inputs: list[Array]) -> list[Any]:
        with self._precision_for(inputs):
            return [*function(*self._converted(inputs))]

    def pull_back(self, function: Any, inputs: list[Array], cotangents: list[Any]) -> Any:
        with self._precision_for(inputs):
            _, pullback, outputs = self._jax.vjp(*self._of_floats(function, inputs), has_aux=True)
            return outputs, pullback(self._converted(cotangents))[0]

    def push_forward(self, function: Any, inputs: list[Array], tangents: list[Any]) -> Any:
        with self._precision_for(inputs):
            of_floats, floats = self._of_floats(function, inputs)
            directions = self._converted(tangents)
            _, results, outputs = self._jax.jvp(of_floats, [floats], [directions], has_aux=True)
            return outputs, results


def _floats_of(arrays: Sequence[Any]) -> list[Any]:
    return [x if x.dtype.kind == "f" else None for x in arrays]


def from_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a rule that calls a JAX function on `Array` objects.

    It can be called inside a time step or a `program`, and is differentiated in both modes by JAX.
    It is called again for each derivative, so it must give the same result each time.

    Parameters
    ----------
    function : callable
        A function of JAX arrays, alone or in structs, that returns the same. Wrap it in `jax.jit`
        for speed. Weights get gradients if they are arguments, and are otherwise constants.

    Returns
    -------
    callable
        The same function of `Array` objects. It runs with 64 bits if any argument is float64.

    Raises
    ------
    ImportError
        If JAX is not installed.

    See Also
    --------
    to_jax : Hands the gradients of the weights to a JAX optimiser.
    """
    return _JaxFunction(function).as_rule()
