"""Buffers that queued work will use, and that have it run before anything else can tell.

A buffer that the work writes changes its class until then. Every attribute that depends on its
contents becomes a property that runs the work first, so that no reader can be overlooked.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .buffers import Buffer


def _after_the_writer(name: str) -> Any:
    stored = vars(Buffer)[name]

    def read(buffer: Buffer) -> Any:
        buffer.writer()
        return stored.__get__(buffer)

    def write(buffer: Buffer, value: object) -> None:
        buffer.writer()
        stored.__set__(buffer, value)

    return property(read, write)


class _PendingBuffer(Buffer):
    __slots__ = ()
    address, storage, version, is_unwritten, _frozen, _replica = map(
        _after_the_writer, ("address", "storage", "version", "is_unwritten", "_frozen", "_replica")
    )


def await_write(buffer: Buffer, flush: Callable[[], None]) -> None:
    """Have `flush` called before any use of a buffer's contents, until `release`."""
    if type(buffer) is _PendingBuffer:
        buffer.writer()
    buffer.writer, buffer.__class__ = flush, _PendingBuffer


def release(buffer: Buffer) -> None:
    """Undo `await_write`."""
    buffer.__class__, buffer.writer = Buffer, bool
