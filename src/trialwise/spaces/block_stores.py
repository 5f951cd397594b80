"""Hold series that arrive a volume at a time and are read a block of voxels at a time."""

import errno
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

WIDTH = 1040  # voxels in a block; not a power of two, whose rows would collide in the cache
ROW_BYTES = WIDTH * np.dtype(np.float32).itemsize
VOLUMES_PER_WRITE = 16


class MemoryStore:
    """Blocks of shape (rows, WIDTH). Several threads may write different rows at once."""

    def __init__(self, n_blocks: int, n_rows: int) -> None:
        self._data = np.empty((n_blocks, n_rows, WIDTH), np.float32)

    def write(self, rows: slice, volumes: Iterable[np.ndarray]) -> None:
        """Store a volume, of shape (blocks, WIDTH), in each of these rows."""
        for row, volume in enumerate(volumes, rows.start):
            self._data[:, row] = volume

    def read(self, block: int) -> np.ndarray:
        return self._data[block]

    def close(self) -> None:
        self._data = np.empty((0, 0, WIDTH), np.float32)


class DiskStore:
    """As `MemoryStore`, in an open file."""

    def __init__(self, n_blocks: int, n_rows: int, file: IO[bytes]) -> None:
        self._n_blocks = n_blocks
        self._block_bytes = n_rows * ROW_BYTES
        self._file = file

    def write(self, rows: slice, volumes: Iterable[np.ndarray]) -> None:
        batch = np.empty((self._n_blocks, VOLUMES_PER_WRITE, WIDTH), np.float32)
        first_row = rows.start
        for row, volume in enumerate(volumes, rows.start):
            batch[:, row - first_row] = volume
            n_waiting = row + 1 - first_row
            if n_waiting == VOLUMES_PER_WRITE or row + 1 == rows.stop:
                self._write_batch(first_row, batch[:, :n_waiting])
                first_row = row + 1

    def _write_batch(self, first_row: int, batch: np.ndarray) -> None:
        for block, part in enumerate(batch):
            offset = block * self._block_bytes + first_row * ROW_BYTES
            written = os.pwrite(self._file.fileno(), part.data, offset)
            if written < part.nbytes:
                raise OSError(
                    errno.ENOSPC, "No space left for the temporary file in the work folder"
                )

    def read(self, block: int) -> np.ndarray:
        stored = os.pread(self._file.fileno(), self._block_bytes, block * self._block_bytes)
        return np.frombuffer(stored, np.float32).reshape(-1, WIDTH)

    def close(self) -> None:
        self._file.close()


def open_store(
    n_blocks: int, n_rows: int, memory: float, folder: Path | None
) -> MemoryStore | DiskStore:
    """Data of more than `memory` bytes go to a nameless file in `folder`."""
    if n_blocks * n_rows * ROW_BYTES <= memory:
        return MemoryStore(n_blocks, n_rows)
    return DiskStore(n_blocks, n_rows, tempfile.TemporaryFile(dir=folder))
