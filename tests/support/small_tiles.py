"""Settings under which tiny ranges are cut up as large ones are."""

import math

from undertow.kernels.backends.cpu.codegen import blocks, heap
from undertow.kernels.backends.cpu.codegen.llvm.builder import literal
from undertow.kernels.backends.cpu.codegen.loops import sweeps, tiling, widths
from undertow.kernels.compiler.passes import staging
from undertow.kernels.runtime import dispatch

_allocate = heap.Heap.allocate


def _allocate_nans(self, nbytes):
    """NaN shows up any scratch cell that is read before it is written."""
    b, address = self._builder, _allocate(self, nbytes)
    b.effect("ptr", 1, b.call_text("ptr", "memset", address, literal(255, "i32"), literal(nbytes)))
    return address


def use_small_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "_OPERATIONS_PER_TILE", 20)
    monkeypatch.setattr(tiling, "_FEWEST_TILES", 2)
    monkeypatch.setattr(tiling, "_SHORTEST_ROW", 2)
    monkeypatch.setattr(tiling, "_THINNEST_STAGED_TILE", 1)
    monkeypatch.setattr(staging, "_MIN_SAVING", 1)
    monkeypatch.setattr(staging, "_MIN_FRACTION_SAVED", -math.inf)
    monkeypatch.setattr(blocks, "_LONGEST_ROW", 3)
    monkeypatch.setattr(blocks, "_ROWS", 2)
    monkeypatch.setattr(sweeps, "STRIP", 3)
    monkeypatch.setattr(widths, "_VECTOR_BYTES", 16)
    monkeypatch.setattr(widths, "_COST_OF_SCATTERING", 0)
    monkeypatch.setattr(heap.Heap, "allocate", _allocate_nans)
    monkeypatch.setattr(dispatch, "_traces", {})
    monkeypatch.setattr(dispatch, "_fast_paths", {})
