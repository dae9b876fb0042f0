"""The vectors of one scope's runs, or of its insights, in memory.

A vector is a scale and two planes of bytes. A search scans every coarse plane, with SIMD on one
thread, and scores the few best again with the fine plane, which is right to about 1e-5. So there
is no approximate index to build, to tune or to erase from.

One thread writes while others search: rows are only ever appended, and are counted when whole.
"""

from collections.abc import Sequence

import numkong
import numpy as np
from numpy.typing import NDArray

from memcon_adapters._ranking import share_out
from memcon_adapters.embedders import Vectors

Planes = NDArray[np.int8]

BLOCK = 16_384
_FINE = 254
_SPARE_CANDIDATES = 16


def quantise(vectors: Vectors) -> tuple[Vectors, Planes]:
    """Return each vector's scale, and its two planes."""
    scales = np.maximum(np.abs(vectors).max(axis=1), 1e-30) / 127
    exact = vectors / scales[:, None]
    coarse = np.rint(exact)
    return scales, np.stack([coarse, np.rint((exact - coarse) * _FINE)], axis=1).astype(np.int8)


class Matrix:
    def __init__(self) -> None:
        self.size = 0
        self._blocks: list[tuple[Vectors, Planes]] = []
        self._rows: dict[int, int] = {}
        # The ids that share each row, oldest first: those of failures, and the others.
        self._failures: dict[int, list[str]] = {}
        self._others: dict[int, list[str]] = {}

    def extend(self, numbers: Sequence[int], scales: Vectors, planes: Planes) -> None:
        """Append vectors under their numbers in the file."""
        self._rows.update(zip(numbers, range(self.size, self.size + len(numbers)), strict=True))
        while len(scales):
            block, start = divmod(self.size, BLOCK)
            count = min(len(scales), BLOCK - start)
            own_scales, own_planes = self._room(block, start + count, planes.shape[2])
            own_scales[start : start + count] = scales[:count]
            own_planes[:, start : start + count] = planes[:count].swapaxes(0, 1)
            scales, planes = scales[count:], planes[count:]
            self.size += count

    def join(self, number: int, id: str, failed: bool) -> None:
        (self._failures if failed else self._others).setdefault(self._rows[number], []).append(id)

    def leave(self, number: int, id: str, failed: bool) -> None:
        (self._failures if failed else self._others)[self._rows[number]].remove(id)

    def drop(self, number: int) -> None:
        block, row = divmod(self._rows.pop(number), BLOCK)
        self._blocks[block][0][row] = 0

    def search(self, vector: Vectors, limit: int, min_score: float) -> list[tuple[str, float]]:
        """Return the nearest ids with their cosines. Of equals, successes and newer ones lead."""
        size, wanted = self.size, limit + _SPARE_CANDIDATES
        query = np.rint(vector * (127 / max(np.abs(vector).max(), 1e-30))).astype(np.int8)
        nearest: list[tuple[float, int]] = []
        for start, (scales, planes) in zip(range(0, size, BLOCK), self._blocks, strict=False):
            count = min(size - start, BLOCK)
            rough = np.asarray(numkong.cdist(query[None], planes[0, :count], "dot"))[0]
            rough *= scales[:count]
            rows = rough.argpartition(-min(wanted, count))[-wanted:]
            coarse, fine = np.einsum("pij,j->pi", planes.take(rows, 1), vector)
            cosines = (coarse + fine / _FINE) * scales[rows]
            nearest += zip(cosines.tolist(), (rows + start).tolist(), strict=True)
        groups: list[tuple[list[str], float]] = []
        for cosine, row in sorted(nearest, reverse=True):
            if cosine < min_score or len(groups) == limit:
                break
            ids = self._failures.get(row, [])[-limit:] + self._others.get(row, [])[-limit:]
            if ids:
                groups.append((ids[::-1], cosine))
        return list(share_out(groups, limit))

    def _room(self, block: int, rows: int, dimensions: int) -> tuple[Vectors, Planes]:
        old = self._blocks[block] if block < len(self._blocks) else None
        if old is None or len(old[0]) < rows:
            room = min(rows + rows // 2, BLOCK)
            scales, planes = np.zeros(room, np.float32), np.zeros((2, room, dimensions), np.int8)
            if old is not None:
                scales[: len(old[0])], planes[:, : len(old[0])] = old
            self._blocks[block : block + 1] = [(scales, planes)]
        return self._blocks[block]
