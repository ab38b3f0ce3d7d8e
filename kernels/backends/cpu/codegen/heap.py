"""The memory that a kernel allocates: scratch arrays, and a stack for adjoints of loops."""

from __future__ import annotations

from .faults import OUT_OF_MEMORY
from .llvm.builder import Builder, Operand, literal

_NULL = Operand("null", "ptr")
_CACHE_LINE = 64


class Heap:
    """The blocks that one call of a kernel allocates, which are freed however it returns."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._blocks: list[Operand] = []  # variables that hold their addresses

    def new_block(self) -> Operand:
        """Return a variable for the address of a new, empty block. Call it outside loops."""
        self._blocks.append(block := self._builder.allocate("ptr"))
        self._builder.store(block, _NULL)
        return block

    def resize(self, block: Operand, nbytes: Operand) -> Operand:
        """Resize a block and return its address. The kernel returns if there is no memory."""
        b = self._builder
        address = b.effect("ptr", 1, b.call_text("ptr", "realloc", b.load(block, "ptr"), nbytes))
        with b.when(b.binary("icmp eq", address, _NULL), rarely=True):
            self.free_all()
            b.leave(literal(OUT_OF_MEMORY))
        b.store(block, address)
        return address

    def allocate(self, nbytes: int) -> Operand:
        """Return the address of uninitialised memory, which starts on a cache line."""
        b, address = self._builder, self.resize(self.new_block(), literal(nbytes + _CACHE_LINE))
        negated = b.binary("sub", literal(0), b.convert("ptrtoint", address, "i64"))
        return b.offset(address, "i8", b.binary("and", negated, literal(_CACHE_LINE - 1)))

    def free_all(self) -> None:
        """Free every block."""
        b = self._builder
        for block in self._blocks:
            b.do(b.call_text("void", "free", b.load(block, "ptr")))


class Stack:
    """A stack of 64-bit words that grows as needed. Make it outside every loop."""

    def __init__(self, builder: Builder, heap: Heap) -> None:
        self._builder, self._heap = builder, heap
        self._block = heap.new_block()
        self._capacity, self._top = builder.allocate("i64"), builder.allocate("i64")
        for counter in (self._capacity, self._top):
            builder.store(counter, literal(0))

    def move(self, words: int, room: int) -> Operand:
        """Move the top by `words`, and return its old address, with `room` words free above it."""
        b = self._builder
        top = b.load(self._top, "i64")
        if room > 0:
            capacity = b.load(self._capacity, "i64")
            is_full = b.binary("icmp sgt", b.binary("add", top, literal(room)), capacity)
            with b.when(is_full, rarely=True):
                doubled = b.binary("add", capacity, capacity)
                b.store(
                    self._capacity, grown := b.binary("add", doubled, literal(512 + 128 * room))
                )
                self._heap.resize(self._block, b.binary("mul", grown, literal(8)))
        b.store(self._top, b.binary("add", top, literal(words)))
        return b.offset(b.load(self._block, "ptr"), "i64", top)
