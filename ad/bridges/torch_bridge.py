"""`to_torch` and `from_torch`, which join Undertow's derivatives to PyTorch's."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from undertow.ad.runtime.context import GradientError
from undertow.kernels import Array
from undertow.kernels.extend import ArgumentError

from .exchange import Call, ForeignFunction, Template, lent, optional_library

_keys = itertools.count()
# Each call is held by a tensor that PyTorch saves for `backward`, and so is freed with the graph.
_calls: weakref.WeakValueDictionary[int, Call] = weakref.WeakValueDictionary()


class _Token(np.ndarray[Any, Any]):
    """The memory of that tensor. It holds the call's key."""

    call: Call


def _tensor(array: Array, device: Any) -> Any:
    return (
        optional_library("torch").from_dlpack(lent(array, to_host=device.type != "cuda")).to(device)
    )


@functools.cache
def _autograd_function() -> Any:
    torch = optional_library("torch")

    class Undertow(torch.autograd.Function):  # type: ignore[name-defined,misc]
        @staticmethod
        def forward(ctx: Any, call: Call, device: Any, *inputs: Any) -> tuple[Any, ...]:
            token = np.array([key := next(_keys)]).view(_Token)
            token.call = _calls[key] = call
            ctx.save_for_backward(torch.from_numpy(token))
            ctx.set_materialize_grads(False)
            ctx.devices = [getattr(x, "device", None) for x in inputs]
            return tuple(_tensor(array, device) for array in call.outputs)

        @staticmethod
        def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
            if torch.is_grad_enabled():
                raise GradientError(
                    "PyTorch cannot differentiate the gradient of a function from `ad.to_torch`; "
                    "leave out `create_graph=True`"
                )
            (token,) = ctx.saved_tensors
            if (call := _calls.get(int(token))) is None:
                raise GradientError("a hook on saved tensors has dropped the tape of `ad.to_torch`")
            gradients = zip(call.pull_back([*map(_detached, cotangents)]), ctx.devices, strict=True)
            return None, None, *(None if g is None else _tensor(g, d) for g, d in gradients)

    return Undertow


def _detached(tensor: Any) -> Any:
    return tensor.detach().resolve_neg() if hasattr(tensor, "detach") else tensor


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function of PyTorch tensors that runs `f`, and works with `backward()`.

    Each call has its own tape, which PyTorch frees with the rest of its graph. A call for which no
    tensor requires a gradient, or one under `torch.no_grad()`, makes no tape.

    Parameters
    ----------
    f : callable
        A function of `Array` objects, alone or in dataclasses, tuples, lists and dicts, that
        returns the same. It may run a whole checkpointed simulation.

    Returns
    -------
    callable
        It takes the arguments of `f`, with a tensor in place of each array, and gives `f` copies of
        them. It returns the result with a tensor in place of each array and float, on the device of
        the first tensor among its arguments.

    Raises
    ------
    ImportError
        If PyTorch is not installed.

    See Also
    --------
    from_torch : Calls PyTorch from inside `f`.
    """
    torch = optional_library("torch")

    @functools.wraps(f)
    def bridged(*args: Any, **keywords: Any) -> Any:
        is_input = lambda leaf: isinstance(leaf, torch.Tensor | np.ndarray)  # noqa: E731
        inputs, arguments = Template.split((args, keywords), is_input)
        wanted = [torch.is_grad_enabled() and getattr(x, "requires_grad", False) for x in inputs]
        call = Call(f, arguments, [*map(_detached, inputs)], wanted)
        device = next((x.device for x in inputs if torch.is_tensor(x)), torch.device("cpu"))
        return call.template.filled(_autograd_function().apply(call, device, *inputs))

    return bridged


class _TorchFunction(ForeignFunction):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._torch = optional_library("torch")
        self._is_module = isinstance(function, self._torch.nn.Module)

    def is_foreign(self, leaf: Any) -> bool:
        return bool(self._torch.is_tensor(leaf))

    def call(self, *args: Any) -> Any:
        if not self._is_module:
            return self.function(*args)
        module: Any = self.function
        if not (args and isinstance(args[0], dict)):
            raise ArgumentError(
                f"the first argument of `{self.name}` must be a dict of its weights, with the keys "
                "of `named_parameters()`"
            )
        own, buffers = dict(module.named_parameters()), dict(module.named_buffers())
        if unknown := args[0].keys() - own.keys() - buffers.keys():
            raise ArgumentError(f"`{self.name}` has no weight {min(unknown)!r}, only {[*own]}")
        # Buffers are copied, so that running statistics do not move at each recomputation.
        state = {name: tensor.detach().clone() for name, tensor in buffers.items()}
        state |= {name: x.to((own | buffers)[name]) for name, x in args[0].items()}
        inputs, template = Template.split(args[1:], self.is_foreign)
        if (first := next(iter(own.values()), None)) is not None:
            inputs = [x.to(first) if x.is_floating_point() else x.to(first.device) for x in inputs]
        return self._torch.func.functional_call(module, state, template.filled(inputs))

    def _flattened(self, args: tuple[Any, ...]) -> Any:
        if any(tensor.requires_grad for tensor in Template.split(args, self.is_foreign)[0]):
            raise GradientError(
                f"`{self.name}` was given a tensor that requires a gradient, which would be lost; "
                "pass it through the arguments of the function that `ad.to_torch` wraps"
            )
        return super()._flattened(args)

    def _tensors(self, arrays: list[Any]) -> list[Any]:
        """Return copies of arrays as tensors, on a GPU if they are and PyTorch can use one."""
        torch = self._torch

        def tensor(array: Array) -> Any:
            if array.buffer.backend.device is not None and torch.cuda.is_available():
                return torch.from_dlpack(array._arch.array(array))
            return torch.from_numpy(array.to_numpy())

        return [None if array is None else tensor(array) for array in arrays]

    def evaluate(self, function: Any, inputs: list[Array]) -> list[Any]:
        with self._torch.no_grad():
            return [*map(_detached, function(*self._tensors(inputs)))]

    def pull_back(self, function: Any, inputs: list[Array], cotangents: list[Any]) -> Any:
        torch = self._torch
        with torch.inference_mode(False), torch.enable_grad():
            tensors = [x.requires_grad_(x.is_floating_point()) for x in self._tensors(inputs)]
            outputs = function(*(x.clone() for x in tensors))  # which it may change in place
            seeds = zip(outputs, self._tensors(cotangents), strict=True)
            pairs = [(out, seed.to(out)) for out, seed in seeds if out.requires_grad]
            floats = [x for x in tensors if x.requires_grad]
            if pairs and floats:
                torch.autograd.backward(*zip(*pairs, strict=True), inputs=floats)
        return [*map(_detached, outputs)], [x.grad for x in tensors]

    def push_forward(self, function: Any, inputs: list[Array], tangents: list[Any]) -> Any:
        forward_ad = self._torch.autograd.forward_ad
        with forward_ad.dual_level():
            pairs = zip(self._tensors(inputs), self._tensors(tangents), strict=True)
            duals = [x if dx is None else forward_ad.make_dual(x, dx) for x, dx in pairs]
            outputs = [*map(forward_ad.unpack_dual, function(*duals))]
        return [_detached(x.primal) for x in outputs], [_detached(x.tangent) for x in outputs]


def from_torch(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a rule that calls a PyTorch module or function on `Array` objects.

    It can be called inside a time step or a `program`, and is differentiated in both modes by
    PyTorch. It is called again for each derivative, so it must give the same result each time.

    Parameters
    ----------
    function : torch.nn.Module or callable
        A module, or a function of tensors. Any tensor that it holds itself is a constant.

    Returns
    -------
    callable
        For a function, `rule(*args)`. For a module, `rule(weights, *inputs)`, where `weights` is a
        dict of arrays with some or all of the keys of `named_parameters()`. They take the place of
        the module's own, and get gradients. The inputs are converted to the module's precision and
        device, and its buffers are never updated.

    Raises
    ------
    ImportError
        If PyTorch is not installed.

    See Also
    --------
    to_torch : Hands the gradients of the weights to a PyTorch optimiser.
    """
    return _TorchFunction(function).as_rule()
