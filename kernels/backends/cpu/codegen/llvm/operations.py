"""The LLVM instructions for each operation of the IR.

No instruction has a fast-math flag, so LLVM neither reorders arithmetic nor fuses a multiplication
with an addition. A maths primitive calls the C library's function of the same name, lane by lane.
Integers wrap around. No operation can trap, because both sides of a branch are computed.
"""

from __future__ import annotations

import functools

from undertow.kernels.compiler.ir.values import FLOAT_FUNCTIONS, Type, Value, apply, cast, select

from .builder import Builder, Operand, literal

ELEMENTS = {
    Type.BOOL: "i1",
    Type.INT: "i64",
    Type.WEAK: "double",
    Type.FLOAT32: "float",
    Type.FLOAT64: "double",
}
_FLOAT_OPCODES = {
    **{op: f"f{op}" for op in ("add", "sub", "mul", "div")},
    **{"lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq", "ne": "fcmp une", "fmod": "frem"},
}
_INTEGER_OPCODES = {
    **{op: op for op in ("add", "sub", "mul", "and", "or", "xor", "sdiv", "srem")},
    **{"lt": "icmp slt", "le": "icmp sle", "eq": "icmp eq", "ne": "icmp ne"},
}
# The processor has an instruction for these, and each is exact or correctly rounded.
_INTRINSICS = {"abs": "fabs", **{op: op for op in "sqrt copysign floor ceil trunc rint".split()}}
_C_NAMES = {"gamma": "tgamma"}
#: The operations that call the C library.
LIBRARY_CALLS = frozenset({*FLOAT_FUNCTIONS, "pow"} - set(_INTRINSICS))

_INTEGER_POWER = """\
define internal i64 @integer_power(i64 %base, i64 %exponent) {
entry:
  br label %test
test:
  %result = phi i64 [1, %entry], [%kept, %square]
  %factor = phi i64 [%base, %entry], [%squared, %square]
  %bits = phi i64 [%exponent, %entry], [%rest, %square]
  %is_done = icmp sle i64 %bits, 0
  br i1 %is_done, label %done, label %square
square:
  %is_odd = trunc i64 %bits to i1
  %product = mul i64 %result, %factor
  %kept = select i1 %is_odd, i64 %product, i64 %result
  %squared = mul i64 %factor, %factor
  %rest = lshr i64 %bits, 1
  br label %test
done:
  ret i64 %result
}"""


def expansion(value: Value) -> Value | None:
    """Return `//`, `%` or `mul_zero` in terms of simpler operations, or None for another value."""
    if value.op == "mul_zero":
        return select(value.args[0].differs(0), apply("mul", *value.args), 0)
    if value.op not in ("floordiv", "mod"):
        return None
    quotient, remainder = (_float_divmod if value.type.is_float else _integer_divmod)(*value.args)
    return quotient if value.op == "floordiv" else remainder


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    # The processor traps on a division by 0, and on the most negative integer divided by -1.
    divisor = select(b.equals(0) | b.equals(-1), 1, b)
    depth = max(a.depth, b.depth)
    quotient, remainder = (
        Value(op, Type.INT, (a, divisor), depth=depth) for op in ("sdiv", "srem")
    )
    rounded_up = remainder.differs(0) & apply("xor", remainder < 0, b < 0)
    quotient = select(b.equals(-1), -a, select(b.equals(0), 0, quotient - rounded_up))
    return quotient, select(rounded_up, remainder + b, remainder)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    remainder = apply("fmod", a, b)
    rounded_up = remainder.differs(0) & apply("xor", remainder < 0, b < 0)
    # This is a whole number but for rounding, since the remainder is exact.
    whole = select(rounded_up, (a - remainder) / b - 1, (a - remainder) / b)
    floor, zero = apply("floor", whole), cast(0, a.type)
    nearest = select(whole - floor > 0.5, floor + 1, floor)
    quotient = select(whole.differs(0), nearest, apply("copysign", zero, a / b))
    remainder = select(rounded_up, remainder + b, remainder)
    remainder = select(remainder.differs(0), remainder, apply("copysign", zero, b))
    return select(b.equals(0), a / b, quotient), remainder


def operate(b: Builder, value: Value, args: list[Operand]) -> Operand:
    """Add the instructions for an operation, given the operands for its arguments."""
    op, first = value.op, args[0]
    if op == "select":
        return b.select(*args)
    if op == "cast":
        return _cast(b, first, ELEMENTS[value.type])
    is_float = value.args[0].type.is_float
    if opcode := (_FLOAT_OPCODES if is_float else _INTEGER_OPCODES).get(op):
        return b.binary(opcode, *args)
    if op in ("min", "max"):
        return functools.reduce(functools.partial(pick, b, op), args)
    return _float_operation(b, op, b.widen(*args)) if is_float else _integer_operation(b, op, args)


def pick(b: Builder, op: str, first: Operand, second: Operand) -> Operand:
    """Add Python's `min` or `max`, in which the second operand wins only if it is better."""
    test = "icmp slt" if first.element == "i64" else "fcmp olt"
    wins = b.binary(test, second, first) if op == "min" else b.binary(test, first, second)
    return b.select(wins, second, first)


def add(b: Builder, first: Operand, second: Operand) -> Operand:
    """Add a sum of two integers or two floats."""
    return b.binary("add" if first.element.startswith("i") else "fadd", first, second)


def is_nonzero(b: Builder, operand: Operand) -> Operand:
    """Add a comparison of an integer or a float with zero, which is true for NaN."""
    test = "icmp ne" if operand.element.startswith("i") else "fcmp une"
    return b.binary(test, operand, literal(0, operand.element))


def _float_operation(b: Builder, op: str, args: list[Operand]) -> Operand:
    first = args[0]
    if op == "neg":
        return b.pure(first.element, first.width, f"fneg {first}", first)
    if op in _INTRINSICS:
        return b.call(first.element, first.width, f"llvm.{_INTRINSICS[op]}.{first.suffix}", *args)
    function = _C_NAMES.get(op, op) + ("f" if first.element == "float" else "")
    lanes = [[b.lane(arg, n) for arg in args] for n in range(first.width)]
    return b.pack([b.call(first.element, 1, function, *lane) for lane in lanes], first.width)


def _integer_operation(b: Builder, op: str, args: list[Operand]) -> Operand:
    first = args[0]
    if op == "neg":
        return b.binary("sub", literal(0), first)
    if op == "abs":
        return pick(b, "max", first, b.binary("sub", literal(0), first))
    if op == "invert":
        return b.binary("xor", first, literal(-1, first.element))
    if op == "pow":
        b.definitions[_INTEGER_POWER] = None
        width = max(arg.width for arg in args)
        lanes = [[b.lane(arg, n) for arg in args] for n in range(width)]
        powers = [b.pure("i64", 1, f"call i64 @integer_power({x}, {y})", x, y) for x, y in lanes]
        return b.pack(powers, width)
    opcode = {"lshift": "shl", "rshift": "ashr"}[op]
    return b.binary(opcode, first, b.binary("and", args[1], literal(63)))


def _cast(b: Builder, operand: Operand, element: str) -> Operand:
    source = operand.element
    if source == "i1":
        if element == "i64":
            return b.convert("zext", operand, element)
        return b.select(operand, literal(1, element), literal(0, element))
    if source == "i64":
        return b.convert("sitofp", operand, element)
    if element == "i64":  # saturating, so that it is defined for NaN
        result = operand._replace(element=element)
        return b.call(
            element, operand.width, f"llvm.fptosi.sat.{result.suffix}.{operand.suffix}", operand
        )
    return b.convert("fpext" if element == "double" else "fptrunc", operand, element)
