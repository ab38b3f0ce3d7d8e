"""The few things that generated kernels need and numba does not have."""

# numba's extension interface is untyped.
# mypy: allow-untyped-defs, allow-untyped-decorators, allow-subclassing-any

from __future__ import annotations

import operator
from functools import cache

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model

_BYTE_POINTER = ir.IntType(8).as_pointer()


class Pointer(types.CPointer):
    """A pointer into one of several regions that are known not to overlap.

    Telling LLVM so lets it vectorise without testing every pair of arrays at run time.
    """

    def __init__(self, dtype, region):
        super().__init__(dtype)
        self.region = region
        self.name = f"{dtype}* in {region}"

    @property
    def key(self):
        return self.dtype, self.region


register_model(Pointer)(models.PointerModel)


def _mark_region(builder, instruction, region):
    node = builder.module.add_metadata
    zero = ir.IntType(64)(0)
    kind = node([region, node(["undertow"]), zero])
    instruction.set_metadata("tbaa", node([kind, kind, zero]))
    return instruction


@lower_builtin(operator.getitem, Pointer, types.Integer)
def _load(context, builder, signature, args):
    cell = builder.gep(args[0], [args[1]], inbounds=True)
    return _mark_region(builder, builder.load(cell), signature.args[0].region)


@lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _store(context, builder, signature, args):
    cell = builder.gep(args[0], [args[1]], inbounds=True)
    _mark_region(builder, builder.store(args[2], cell), signature.args[0].region)


@cache
def pointer_to(dtype, region):
    """A function from an address to a `Pointer`."""
    result = Pointer(getattr(types, dtype), region)

    @intrinsic
    def pointer(typing_context, address):
        def emit(context, builder, signature, args):
            return builder.inttoptr(args[0], context.get_value_type(result))

        return result(types.int64), emit

    return pointer


@cache
def stack_row(dtype, length):
    """A function that gives `length` uninitialised cells on the stack, anew at each call site."""
    result = Pointer(getattr(types, dtype), "rows")

    @intrinsic
    def row(typing_context):
        def emit(context, builder, signature, args):
            cells = cgutils.alloca_once(builder, context.get_data_type(result.dtype), size=length)
            cells.align = 64
            return cells

        return result(), emit

    return row


@intrinsic
def select(typing_context, condition, if_true, if_false):
    result = types.unliteral(if_true)
    return result(types.boolean, result, result), lambda c, builder, s, args: builder.select(*args)


def _picker(better):
    """Python's `min` or `max`: the second operand wins only if it is strictly better."""

    @intrinsic
    def pick(typing_context, first, second):
        result = types.unliteral(first)

        def emit(context, builder, signature, args):
            compare = (
                builder.fcmp_ordered if isinstance(result, types.Float) else builder.icmp_signed
            )
            return builder.select(compare(better, args[1], args[0]), args[1], args[0])

        return result(result, result), emit

    return pick


pick_min, pick_max = _picker("<"), _picker(">")


@intrinsic
def add_in_any_order(typing_context, total, term):
    """A sum that may be split over vector lanes. The split is fixed when it is compiled."""

    def emit(context, builder, signature, args):
        if isinstance(total, types.Float):
            return builder.fadd(*args, flags=("reassoc",))
        return builder.add(*args)

    return total(total, total), emit


def _call(builder, name, result, *args):
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@intrinsic
def truncate(typing_context, number):
    """Float to integer, defined even for NaN, since both sides of a branch are computed."""

    def emit(context, builder, signature, args):
        return _call(builder, f"llvm.fptosi.sat.i64.f{number.bitwidth}", ir.IntType(64), *args)

    return types.int64(number), emit


@intrinsic
def from_bits(typing_context, word):
    return types.float64(types.int64), lambda c, builder, s, a: builder.bitcast(
        a[0], ir.DoubleType()
    )


@intrinsic
def to_bits(typing_context, number):
    return types.int64(types.float64), lambda c, builder, s, a: builder.bitcast(
        a[0], ir.IntType(64)
    )


@intrinsic
def reallocate(typing_context, address, nbytes):
    def emit(context, builder, signature, args):
        old = builder.inttoptr(args[0], _BYTE_POINTER)
        return builder.ptrtoint(
            _call(builder, "realloc", _BYTE_POINTER, old, args[1]), args[0].type
        )

    return types.int64(types.int64, types.int64), emit


@intrinsic
def release(typing_context, address):
    def emit(context, builder, signature, args):
        _call(builder, "free", ir.VoidType(), builder.inttoptr(args[0], _BYTE_POINTER))
        return context.get_dummy_value()

    return types.none(types.int64), emit


@intrinsic
def call_tile(typing_context, kernel, words, tile):
    """Call a compiled kernel by its address."""

    def emit(context, builder, signature, args):
        shape = ir.FunctionType(args[2].type, [args[1].type, args[2].type])
        return builder.call(builder.inttoptr(args[0], shape.as_pointer()), args[1:])

    return types.int64(types.int64, words, types.int64), emit


@register_jitable
def collides(marks, cell, item, use):
    """Note that `item` loads (1), adds to (2) or stores to (3) a cell; true if that is a race.

    A mark is 0, `4 * (item + 1) + use` for one item, or `-use` for several.
    """
    mark = marks[cell]
    if mark == 0 or mark >> 2 == item + 1:
        marks[cell] = 4 * (item + 1) + (use if mark == 0 or mark & 3 == use else 3)
        return False
    earlier = mark & 3 if mark > 0 else -mark
    marks[cell] = -use
    return earlier != use or use == 3
