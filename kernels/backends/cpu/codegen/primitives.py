"""The few things that generated kernels need and numba does not have."""

# numba's extension interface is untyped.
# mypy: allow-untyped-decorators, allow-subclassing-any

from __future__ import annotations

import operator
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model

_BYTE_POINTER = ir.IntType(8).as_pointer()


class Pointer(types.CPointer):
    """A pointer into one of several regions that are known not to overlap.

    Telling LLVM so lets it vectorise without testing every pair of arrays at run time. With no
    region, it may point anywhere.
    """

    def __init__(self, dtype: Any, region: str | None) -> None:
        super().__init__(dtype)
        self.region = region
        self.name = f"{dtype}* in {region}"

    @property
    def key(self) -> Any:
        return self.dtype, self.region


register_model(Pointer)(models.PointerModel)


def _mark_region(builder: Any, instruction: Any, region: str | None) -> Any:
    if region is None:
        return instruction
    node = builder.module.add_metadata
    zero = ir.IntType(64)(0)
    kind = node([region, node(["undertow"]), zero])
    instruction.set_metadata("tbaa", node([kind, kind, zero]))
    return instruction


@lower_builtin(operator.getitem, Pointer, types.Integer)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    cell = builder.gep(args[0], [args[1]], inbounds=True)
    return _mark_region(builder, builder.load(cell), signature.args[0].region)


@lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    cell = builder.gep(args[0], [args[1]], inbounds=True)
    _mark_region(builder, builder.store(args[2], cell), signature.args[0].region)


@cache
def pointer_to(dtype: Any, region: str | None) -> Any:
    """A function from an address to a `Pointer`."""
    result = Pointer(getattr(types, dtype), region)

    @intrinsic
    def pointer(typing_context: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(result))

        return result(types.int64), emit

    return pointer


@intrinsic(prefer_literal=True)
def in_part(typing_context: Any, pointer: Any, part: Any) -> Any:
    """The same pointer, promising that up to the next `fence` it touches only that part."""
    if not isinstance(part, types.IntegerLiteral):
        return None
    result = Pointer(pointer.dtype, f"{pointer.region} part {part.literal_value}")
    return result(pointer, part), lambda context, builder, signature, args: args[0]


@intrinsic
def row_or(typing_context: Any, exists: Any, pointer: Any, row: Any, other: Any, by: Any) -> Any:
    """`pointer + row` if that `exists`, or else `other + by`, counting in the first one's cells."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        spare = builder.bitcast(args[3], args[1].type)
        return builder.select(
            args[0], builder.gep(args[1], [args[2]]), builder.gep(spare, [args[4]])
        )

    return pointer(types.boolean, pointer, types.int64, other, types.int64), emit


@intrinsic
def fence(typing_context: Any) -> Any:
    """The compiler moves no access across this. It costs no instruction."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.fence("seq_cst", "singlethread")
        return context.get_dummy_value()

    return types.none(), emit


@cache
def stack_row(dtype: Any, length: int) -> Any:
    """A function that gives `length` uninitialised cells on the stack, anew at each call site."""
    result = Pointer(getattr(types, dtype), "rows")

    @intrinsic
    def row(typing_context: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            cells = cgutils.alloca_once(builder, context.get_data_type(result.dtype), size=length)
            cells.align = 64
            return cells

        return result(), emit

    return row


@intrinsic
def select(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    result = types.unliteral(if_true)
    return result(types.boolean, result, result), lambda c, builder, s, args: builder.select(*args)


def _picker(better: str) -> Any:
    """Python's `min` or `max`: the second operand wins only if it is strictly better."""

    @intrinsic
    def pick(typing_context: Any, first: Any, second: Any) -> Any:
        result = types.unliteral(first)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = (
                builder.fcmp_ordered if isinstance(result, types.Float) else builder.icmp_signed
            )
            return builder.select(compare(better, args[1], args[0]), args[1], args[0])

        return result(result, result), emit

    return pick


pick_min, pick_max = _picker("<"), _picker(">")


@intrinsic
def add_in_any_order(typing_context: Any, total: Any, term: Any) -> Any:
    """A sum that may be split over vector lanes. The split is fixed when it is compiled."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(total, types.Float):
            return builder.fadd(*args, flags=("reassoc",))
        return builder.add(*args)

    return total(total, total), emit


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@intrinsic
def truncate(typing_context: Any, number: Any) -> Any:
    """Float to integer, defined even for NaN, since both sides of a branch are computed."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fptosi.sat.i64.f{number.bitwidth}", ir.IntType(64), *args)

    return types.int64(number), emit


@intrinsic
def from_bits(typing_context: Any, word: Any) -> Any:
    return types.float64(types.int64), lambda c, builder, s, a: builder.bitcast(
        a[0], ir.DoubleType()
    )


@intrinsic
def to_bits(typing_context: Any, number: Any) -> Any:
    return types.int64(types.float64), lambda c, builder, s, a: builder.bitcast(
        a[0], ir.IntType(64)
    )


@intrinsic
def reallocate(typing_context: Any, address: Any, nbytes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        old = builder.inttoptr(args[0], _BYTE_POINTER)
        return builder.ptrtoint(
            _call(builder, "realloc", _BYTE_POINTER, old, args[1]), args[0].type
        )

    return types.int64(types.int64, types.int64), emit


@intrinsic
def release(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _call(builder, "free", ir.VoidType(), builder.inttoptr(args[0], _BYTE_POINTER))
        return context.get_dummy_value()

    return types.none(types.int64), emit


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
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "seq_cst", 8)

    return types.int64(words, types.int64), emit


def _atomic(operation: str) -> Any:
    """Updates a word with a value, and gives what it held."""

    @intrinsic
    def update(typing_context: Any, words: Any, n: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(
                operation, builder.gep(args[0], [args[1]]), args[2], "seq_cst"
            )

        return types.int64(words, types.int64, types.int64), emit

    return update


atomic_swap, atomic_sum, atomic_min = map(_atomic, ("xchg", "add", "min"))


@register_jitable
def collides(marks: Any, cell: int, item: int, use: int) -> bool:
    """Note that `item` loads (1), adds to (2) or stores to (3) a cell; true if that is a race.

    A mark is 0, `4 * (item + 1) + use` for one item, or `-use` for several.
    """
    mark: int = marks[cell]
    if mark == 0 or mark >> 2 == item + 1:
        marks[cell] = 4 * (item + 1) + (use if mark == 0 or mark & 3 == use else 3)
        return False
    earlier = mark & 3 if mark > 0 else -mark
    marks[cell] = -use
    return earlier != use or use == 3
