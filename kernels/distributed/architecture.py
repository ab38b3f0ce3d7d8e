"""`Distributed`: an architecture that splits grids and arrays among MPI ranks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from undertow.kernels.arrays.architectures import CPU, CUDA
from undertow.kernels.arrays.array import Architecture, Array
from undertow.kernels.backends.cuda.runtime.backend import gpu
from undertow.kernels.backends.cuda.runtime.driver import device_count
from undertow.kernels.core.errors import ArgumentError
from undertow.kernels.core.ranges import as_integers
from undertow.kernels.core.ranks import Ranks
from undertow.kernels.memory.backend import Backend
from undertow.kernels.runtime.recorder import Collective

from .mpi import world


@dataclass(frozen=True)
class Distributed(Architecture):
    """An architecture that runs on several MPI ranks, each with a `CPU` or a `CUDA`.

    A grid on it is cut into tiles along y and x, one for each rank. An array that it makes is this
    rank's tile of the last two axes of a whole array, unless it is a single number. Start the
    script with `mpiexec`.

    Parameters
    ----------
    child : CPU or CUDA, default CPU()
        What each rank runs on. With `CPU()`, the ranks of a machine share its cores evenly. With
        `CUDA()`, they take its GPUs in turn. A GPU other than the first is used as it is given.
    partition : tuple of int, optional
        The number of tiles along y and x, whose product must be the number of ranks. By default it
        is the cut with the shortest edges.

    Raises
    ------
    KernelError
        If mpi4py or an MPI library is missing, or the partition does not fit the ranks.
    """

    child: CPU | CUDA = CPU()
    partition: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.child, CPU | CUDA):
            raise ArgumentError(f"each rank needs CPU() or CUDA(), not {self.child!r}")
        count, local = world().count, self.child
        if self.partition is not None:
            sizes = vars(self)["partition"] = as_integers(self.partition, "a partition")
            if len(sizes) != 2 or min(sizes) < 1 or math.prod(sizes) != count:
                raise ArgumentError(
                    f"a partition is the tiles along y and x, and must make {count}, which is the "
                    f"number of ranks, not {sizes}"
                )
        if local == CPU() and count > 1:
            local = CPU(world().threads)
        elif isinstance(local, CUDA) and count > 1:
            local = CUDA(local.device or world().node_rank % device_count())
            # Going back to GPU 0 after each call would open a context there for every rank.
            gpu(local.device).driver.make_current()
        vars(self).update(_local=local, threads=local.threads)

    @property
    def local(self) -> Architecture:
        """The `CPU` or `CUDA` of this rank."""
        found: Architecture = vars(self)["_local"]
        return found

    @property
    def ranks(self) -> Ranks:
        """The group of all MPI processes, with this one's `rank` and their `count`."""
        return world()

    @property
    def backend(self) -> Backend:
        """The back end of this rank. It is internal."""
        return self.local.backend

    def capacity(self) -> float:
        """Return the memory that this rank may use.

        Returns
        -------
        float
            The limit in bytes. The CPU ranks of one machine have equal parts of its memory.
        """
        sharers = self.ranks.ranks_per_node if isinstance(self.child, CPU) else 1
        return self.local.capacity() / sharers

    def sum_over_ranks(self, part: Array) -> Array:
        """Add up an array of which each rank holds one term. The sum is differentiable.

        Parameters
        ----------
        part : Array
            This rank's term. It has the same shape on every rank.

        Returns
        -------
        Array
            The sum, on every rank.
        """
        Collective(self.ranks).submit(total := self.local.array(part))
        return total

    def __reduce__(self) -> tuple[Any, ...]:
        return Distributed, (self.child, self.partition)
