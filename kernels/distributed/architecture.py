"""`Distributed`: an architecture of which each MPI rank has a share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from undertow.kernels.arrays.architectures import CPU, CUDA, Architecture
from undertow.kernels.arrays.array import Array
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.ranges import integers
from undertow.kernels.core.ranks import Ranks
from undertow.kernels.memory.backend import Backend
from undertow.kernels.runtime.collectives import Collective

from .mpi import world


@dataclass(frozen=True)
class Distributed(Architecture):
    """A `CPU` or a `CUDA` on each rank. A grid on it is cut into `partition` tiles along y and x.

    By default the cut is the one with the shortest edges. An array that it makes, unless that is
    one number, is this rank's share of the last two axes of a whole.
    """

    child: CPU | CUDA = CPU()
    partition: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.child, CPU | CUDA):
            raise ArgumentError(f"each rank needs CPU() or CUDA(), not {self.child!r}")
        count, local = world().count, self.child
        if self.partition is not None:
            sizes = vars(self)["partition"] = integers(self.partition, "a partition")
            if len(sizes) != 2 or min(sizes) < 1 or math.prod(sizes) != count:
                raise ArgumentError(
                    f"a partition is the tiles along y and x, and must make {count}, which is the "
                    f"number of ranks, not {sizes}"
                )
        if local == CPU() and count > 1:
            local = CPU(world().threads)
        vars(self).update(_local=local, threads=local.threads)

    @property
    def local(self) -> Architecture:
        found: Architecture = vars(self)["_local"]
        return found

    @property
    def ranks(self) -> Ranks:
        return world()

    @property
    def backend(self) -> Backend:
        return self.child.backend

    def capacity(self) -> float:
        sharers = self.ranks.on_this_machine if isinstance(self.child, CPU) else 1
        return self.child.capacity() / sharers

    def sum_over_ranks(self, part: Array) -> Array:
        Collective(self.ranks).submit(total := self.local.array(part))
        return total

    def __reduce__(self) -> tuple[Any, ...]:
        return Distributed, (self.child, self.partition)
