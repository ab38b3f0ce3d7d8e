"""The few operations that the compiled runtime needs and numba does not have."""

# numba's extension interface is untyped.
# mypy: allow-untyped-decorators

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORDS = types.CPointer(types.int64)
_BYTE_POINTER = ir.IntType(8).as_pointer()


@intrinsic
def words_at(typing_context: Any, address: Any) -> Any:
    """Return a pointer to the 64-bit words at an address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(_WORDS))

    return _WORDS(types.int64), emit


@intrinsic
def allocate_words(typing_context: Any, count: Any) -> Any:
    """Return the address of some words on the stack, which last until the function returns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(builder.alloca(args[0].type, args[0]), args[0].type)

    return types.int64(types.int64), emit


@intrinsic
def move_bytes(typing_context: Any, target: Any, source: Any, nbytes: Any) -> Any:
    """Copy bytes from one address to another."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [builder.inttoptr(address, _BYTE_POINTER) for address in args[:2]]
        cgutils.raw_memmove(builder, *pointers, args[2], 1)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64), emit


@intrinsic
def zero_bytes(typing_context: Any, target: Any, nbytes: Any) -> Any:
    """Set the bytes at an address to zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cgutils.memset(builder, builder.inttoptr(args[0], _BYTE_POINTER), args[1], 0)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), emit


@intrinsic
def call(typing_context: Any, address: Any, words: Any) -> Any:
    """Call compiled code by its address, with a tuple of integers or addresses."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = args[0].type
        shape = ir.FunctionType(word, [word] * len(words))
        function = builder.inttoptr(args[0], shape.as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, args[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(words))), emit


@intrinsic
def atomic_load(typing_context: Any, words: Any, n: Any) -> Any:
    """Return a word that another thread may be changing."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "seq_cst", 8)

    return types.int64(words, types.int64), emit


def _atomic(operation: str) -> Any:
    """Make a function that updates a word with a value, and returns what it held."""

    @intrinsic
    def update(typing_context: Any, words: Any, n: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            word = builder.gep(args[0], [args[1]])
            return builder.atomic_rmw(operation, word, args[2], "seq_cst")

        return types.int64(words, types.int64, types.int64), emit

    return update


atomic_swap, atomic_add, atomic_min = map(_atomic, ("xchg", "add", "min"))
