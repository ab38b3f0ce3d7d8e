"""Computing IR values and loading array cells, for a group of consecutive work items."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from undertow.kernels.backends.common.lanes import Lanes
from undertow.kernels.compiler.ir.nodes import Access, ArrayVar
from undertow.kernels.compiler.ir.values import TRUE, Type, Value, as_value, split_offset, walk
from undertow.kernels.compiler.ir.values import Operand as Number

from .llvm.builder import Builder, Operand, literal, load_text, size_of, type_name
from .llvm.operations import ELEMENTS, expansion, operate

_CELL_ELEMENTS = {"float64": "double", "float32": "float"}
# A load whose guard is false reads this instead, which saves a branch.
_ZEROS = "@zeros = private constant [256 x i8] zeroinitializer, align 64"


def cell_element(array: ArrayVar) -> str:
    """Return the LLVM type of an array's cells in memory."""
    return _CELL_ELEMENTS.get(array.dtype.name) or f"i{8 * array.dtype.itemsize}"


def variable() -> Value:
    """Return a new integer leaf, for `Evaluator.bind` to give a value."""
    return Value("variable", Type.INT)


class Evaluator:
    """Call it with a value, to get the operand that holds it for the current group of work items.

    A value that is the same for the whole group is a scalar, and any other is a vector. It is
    computed when it is first needed, in the outermost scope that defines all its leaves.

    Attributes
    ----------
    pointers : dict of ArrayVar to Operand
        The address of index 0 in each array.
    column, width : Operand and int
        The first work item of the group, and the number of items in it.
    buffered : dict of Value to Operand
        The values that the group loads from row buffers, with their addresses.
    interleaved : dict of Access to list of Access
        The accesses that the group makes together, as `Lanes.interleaved` returns them.
    lanes, pure_loads
        Those of the function that is being emitted.
    floors : list of int
        For each depth of the kernel's own loops, the level of the scope. A load stays inside it,
        because its index may be invalid if the loop does not run.
    """

    def __init__(self, builder: Builder, lanes: Lanes) -> None:
        self.builder, self.lanes = builder, lanes
        self.pointers: dict[ArrayVar, Operand] = {}
        self.column, self.width = literal(0), 1
        self.pure_loads: dict[Value, Access] = {}
        self.floors = [0]
        self.definitions: dict[Value, Value] = {}  # values that are computed as other values
        self.buffered: Mapping[Value, Operand] = {}
        self.interleaved: Mapping[Access, list[Access]] = {}

    def bind(self, leaf: Value, operand: Operand) -> None:
        """Give a leaf its value, until the current scope closes."""
        self.builder.remember(leaf, operand._replace(level=self.builder.level))

    def __call__(self, number: Number) -> Operand:
        """Return the operand for a value or a Python number."""
        root, known = as_value(number), self.builder.known
        if root not in known:
            for value in walk([root], None, self._operands):
                if value not in known:
                    # The builder may reuse an instruction of an outer scope, but the value must be
                    # forgotten with its leaves, which can be bound again.
                    levels = [known[used].level for used in self._operands(value)]
                    operand = self._compute(value)
                    level = max([operand.level, *levels])
                    self.builder.remember(value, operand._replace(level=level))
        return known[root]

    @contextmanager
    def loop(self, counter: Value, start: Number, stop: Number, step: Number = 1) -> Iterator[None]:
        """Run a block with `counter` bound to each number of a range."""
        with self.builder.loop(self(start), self(stop), self(step)) as loop:
            self.bind(counter, loop.counter)
            yield

    def _operands(self, value: Value) -> Iterable[Value]:
        if value in self.builder.known or value in self.buffered:
            return ()
        if load := self.pure_loads.get(value):
            return load.guard, *(self.lanes.split(load.index[0]) or load.index)
        if value not in self.definitions and (expanded := expansion(value)):
            self.definitions[value] = expanded
        return (self.definitions[value],) if value in self.definitions else value.args

    def _compute(self, value: Value) -> Operand:
        b = self.builder
        if value in self.buffered:
            return self.load_buffered(self.buffered[value], value.type)
        if value in self.definitions:
            return b.known[self.definitions[value]]
        if value.args:
            return operate(b, value, [b.known[arg] for arg in value.args])
        if value.is_constant:
            return literal(value.data, ELEMENTS[value.type])
        if value is self.lanes.column:
            if self.width == 1:
                return self.column
            lanes = ", ".join(f"i64 {lane}" for lane in range(self.width))
            return b.binary("add", self.column, Operand(f"<{lanes}>", "i64", self.width))
        return self.load(self.pure_loads[value])

    def load_buffered(self, address: Operand, type: Type) -> Operand:
        """Load the group's values from a row buffer or from the stack."""
        element = "i64" if type is Type.BOOL else ELEMENTS[type]
        cells = self.builder.load(address, element, self.width)
        return self.builder.binary("icmp slt", cells, literal(0)) if type is Type.BOOL else cells

    def store_buffered(self, address: Operand, operand: Operand) -> None:
        """Store the group's values in a row buffer or on the stack."""
        if operand.element == "i1":  # as the masks that vector comparisons give
            operand = self.builder.convert("sext", operand, "i64")
        self.builder.store(address, self.builder.broadcast(operand, self.width))

    def row_address(self, array: ArrayVar, row: Value, column: Operand) -> Operand:
        """Return the address of the cell at offset `row + column`."""
        b, element, (base, shift) = self.builder, cell_element(array), split_offset(row)
        start = b.offset(self.pointers[array], element, self(base or 0))
        return b.offset(b.offset(start, element, column), element, literal(shift))

    def addresses(self, access: Access) -> tuple[list[Operand], int]:
        """Return the addresses that an access touches, and how many consecutive cells at each.

        That is one address for the whole group if its cells are consecutive, and else one a lane.
        It is the lowest, even if the lanes run backward.
        """
        b, array = self.builder, access.array
        if (parts := self.lanes.split(access.index[0])) is None:
            offsets, element = self(access.index[0]), cell_element(array)
            lanes = [b.lane(offsets, n) for n in range(self.width)]
            return [b.offset(self.pointers[array], element, lane) for lane in lanes], 1
        row, stride = parts
        if self.width > 1 and self.lanes.is_reversed(access):
            last = b.binary("sub", literal(1 - self.width), self.column)
            return [self.row_address(array, row, last)], self.width
        if stride.is_constant and stride.data in (0, 1):
            if stride.data:
                return [self.row_address(array, row, self.column)], self.width
            return [self.row_address(array, row, literal(0))] * self.width, 1
        first = self.row_address(array, row, b.binary("mul", self.column, self(stride)))
        return [
            b.offset(first, cell_element(array), self(stride * n)) for n in range(self.width)
        ], 1

    def load(self, access: Access) -> Operand:
        """Load an access's cells. The result is zero where its guard is false."""
        b, array, guard = self.builder, access.array, self(access.guard)
        addresses, count = self.addresses(self.interleaved.get(access, [access])[0])
        element = cell_element(array)

        def read(width: int, text: str, *operands: Operand) -> Operand:
            if access.value not in self.pure_loads:
                return b.effect(element, width, text)
            return b.pure(element, width, text, *operands, floor=self.floors[access.value.depth])

        def read_if(condition: Operand, address: Operand) -> Operand:
            if access.guard is not TRUE:
                b.definitions[_ZEROS] = None
                address = b.select(condition, address, Operand("@zeros", "ptr"))
            return read(count, load_text(address, element, count), address)

        if group := self.interleaved.get(access):
            rows = [read(self.width, load_text(a, element, self.width), a) for a in addresses]
            cells = b.transpose(rows)[group.index(access)]
        elif guard.width == 1 and len(set(addresses)) == 1:
            cells = read_if(guard, addresses[0])
            if count > 1 and self.lanes.is_reversed(access):
                cells = b.reverse(cells)
        elif count > 1:
            zeros = Operand("zeroinitializer", element, count)
            args = addresses[0], literal(size_of(element), "i32"), guard, zeros
            function = f"llvm.masked.load.{zeros.suffix}.p0"
            cells = read(count, b.call_text(type_name(element, count), function, *args), *args)
        else:
            lanes = [read_if(b.lane(guard, n), address) for n, address in enumerate(addresses)]
            cells = b.pack(lanes, self.width)
        if array.type is Type.BOOL:
            return b.binary("icmp ne", cells, literal(0, element))
        if array.type is Type.INT:
            return b.convert("zext" if array.dtype.kind == "u" else "sext", cells, "i64")
        return cells
