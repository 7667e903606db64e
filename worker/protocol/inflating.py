"""A deflated data set as a seekable stream, which holds one block of it in memory however large it is."""

import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

_BLOCK_BYTES = 4 << 20
_READ_BYTES = 1 << 16


class InflatedStream:
    """Reads what `file` inflates to, from where it stands. `measure` must be run to its end first."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._origin = file.tell()
        # For each block: where its deflated bytes begin, and the inflater as it stood there.
        self._starts: list[tuple[int, Any]] = [(self._origin, zlib.decompressobj(-zlib.MAX_WBITS))]
        self._index, self._block = -1, b""
        self._size = self._position = 0

    def measure(self) -> Iterator[tuple[int, int]]:
        """Inflate block by block, and after each yield the bytes taken and the bytes given so far."""
        while self._index + 1 < len(self._starts):
            self._load(self._index + 1)
            self._size += len(self._block)
            yield self._file.tell() - self._origin, self._size

    def read(self, size: int = -1) -> bytes:
        """Read `size` bytes, or as many as are left."""
        end = self._size if size < 0 else min(self._position + size, self._size)
        pieces = []
        while self._position < end:
            index, offset = divmod(self._position, _BLOCK_BYTES)
            if index != self._index:
                self._load(index)
            pieces.append(self._block[offset : offset + end - self._position])
            if not pieces[-1]:  # the file has been cut short since it was measured
                break
            self._position += len(pieces[-1])
        return b"".join(pieces)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to another byte, and return its offset."""
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def tell(self) -> int:
        """Return the offset of the next byte."""
        return self._position

    def _load(self, index: int) -> None:
        start, saved = self._starts[index]
        inflater, block = saved.copy(), bytearray()
        self._file.seek(start)
        while len(block) < _BLOCK_BYTES and not inflater.eof:
            deflated = inflater.unconsumed_tail or self._file.read(_READ_BYTES)
            block += (inflated := inflater.decompress(deflated, _BLOCK_BYTES - len(block)))
            if not deflated and not inflated:
                break
        if len(block) == _BLOCK_BYTES and index + 1 == len(self._starts):
            self._starts.append((self._file.tell(), inflater))
        self._index, self._block = index, bytes(block)
