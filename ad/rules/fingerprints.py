"""Fingerprints of a rule's calls, which show whether a replay gave the same result.

On the CPU a replay must have the same bits. A GPU makes atomic additions in any order, both in the
rule and in the steps before it, so there a replay must only agree as far as round-off explains.
"""

from __future__ import annotations

import math
import zlib
from typing import NamedTuple

import numpy as np

from undertow.ad.runtime.leaves import is_float
from undertow.ad.runtime.trees import arrays_in, checksum
from undertow.kernels import Array
from undertow.kernels.extend import ArrayTree

_PROJECTIONS = 4
_ROUND_OFF = 100  # in units of the last place of the arguments


class _Sketch(NamedTuple):
    """Random projections of a float array's interior, from which distances can be estimated."""

    projections: list[float]
    norm: float
    eps: float
    not_finite: int  # a checksum of where the NaNs and infinities are

    @staticmethod
    def of(array: Array) -> _Sketch:
        cells = array.untracked_view().astype(float).ravel()
        finite = np.isfinite(cells)
        cells[~finite] = 0
        random, size = np.random.default_rng(0), float(np.abs(cells).max(initial=0)) or 1.0
        cells /= size  # so that the squares neither overflow nor vanish
        weights = (random.uniform(-1, 1, cells.size) for _ in range(_PROJECTIONS))
        return _Sketch(
            [size * float(row @ cells) for row in weights],
            size * math.sqrt(cells @ cells),
            float(np.finfo(array.dtype).eps),
            zlib.crc32(finite.data),
        )

    def distance(self, other: _Sketch) -> float:
        return math.dist(self.projections, other.projections)


def _sketches(tree: ArrayTree) -> list[_Sketch]:
    return [_Sketch.of(array) for array in arrays_in(tree) if is_float(array)]


class Fingerprint:
    """What is kept of one call of a rule, to compare a replay with."""

    def __init__(self, args: ArrayTree, result: ArrayTree, uses_gpu: bool) -> None:
        self._checksums = checksum(result)
        self._sketches = (_sketches(args), _sketches(result)) if uses_gpu else None

    def matches(self, args: ArrayTree, result: ArrayTree) -> bool:
        """Return whether a replay, which was given `args`, has returned the same result."""
        if (checksums := checksum(result)) == self._checksums:
            return True
        if self._sketches is None or len(checksums) != len(self._checksums):
            return False
        arrays = zip(arrays_in(result), checksums, self._checksums, strict=True)
        if any(new != old and not is_float(array) for array, new, old in arrays):
            return False
        old_args, old_results = self._sketches
        # A sensitive flow magnifies round-off, so the arguments themselves may have drifted.
        pairs = zip(old_args, _sketches(args), strict=True)
        drift = max((old.distance(new) / old.norm for old, new in pairs if old.norm), default=0)
        # This covers a result whose terms cancel, which is nothing but round-off.
        noise = max((_ROUND_OFF * old.eps * old.norm for old in old_args), default=0)
        return all(
            old.not_finite == new.not_finite
            and old.distance(new) <= math.sqrt(max(old.eps, drift)) * old.norm + noise
            for old, new in zip(old_results, _sketches(result), strict=False)
        )
