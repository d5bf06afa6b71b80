"""The bytes of a shard: Zarr v3's `sharding_indexed` codec around `bytes`, `zstd` and `crc32c`."""

import math
import sys
from collections.abc import Sequence

import google_crc32c
import numpy as np

from .layout import SHARD_TILES, TiledArray

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_LEVEL = 1  # level 3 takes twice as long, and saves 2 % on pictures and nothing on descriptors

_CHECKSUM_BYTES = 4
_INDEX_BYTES = SHARD_TILES**2 * 16 + _CHECKSUM_BYTES
_ABSENT = 2**64 - 1


def encode_chunk(array: TiledArray, values: np.ndarray, zstd_level: int = ZSTD_LEVEL) -> bytes | None:
    """None for a tile that holds nothing but the fill value."""
    values = np.ascontiguousarray(values, _stored_type(array))
    is_empty = np.isnan(values).all() if values.dtype.kind == "f" else not values.any()
    return None if is_empty else _with_checksum(zstd.compress(values.data.cast("B"), zstd_level))


def decode_chunk(array: TiledArray, chunk: bytes) -> np.ndarray:
    """Read-only. Raises ValueError if the chunk is malformed."""
    size_bytes, decompressor = (
        math.prod(array.chunk_shape) * _stored_type(array).itemsize,
        zstd.ZstdDecompressor(),
    )
    try:
        content = decompressor.decompress(_without_checksum(chunk), size_bytes + 1)
    except zstd.ZstdError as error:
        raise ValueError(error) from error
    if len(content) != size_bytes or not decompressor.eof:
        raise ValueError("a chunk is not of its array's size")
    return np.frombuffer(content, _stored_type(array)).reshape(array.chunk_shape)


def join_chunks(chunks: Sequence[bytes | None]) -> bytes | None:
    """A shard from its chunks in row-major order, or None if it has none."""
    index, offset = np.full((SHARD_TILES**2, 2), _ABSENT, "<u8"), 0
    for position, chunk in enumerate(chunks):
        if chunk:
            index[position] = offset, len(chunk)
            offset += len(chunk)
    return b"".join([*filter(None, chunks), _with_checksum(index.tobytes())]) if offset else None


def chunk_of(shard: bytes, position: int) -> bytes | None:
    """Raises ValueError if the shard's index is malformed."""
    index = np.frombuffer(_without_checksum(shard[-_INDEX_BYTES:]), "<u8").reshape(SHARD_TILES**2, 2)
    offset, length = index[position].tolist()
    return None if offset == _ABSENT else shard[offset : offset + length]


def _stored_type(array: TiledArray) -> np.dtype:
    return np.dtype(array.dtype).newbyteorder("<")


def _with_checksum(body: bytes) -> bytes:
    return body + google_crc32c.value(body).to_bytes(_CHECKSUM_BYTES, "little")


def _without_checksum(content: bytes) -> bytes:
    body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if google_crc32c.value(body).to_bytes(_CHECKSUM_BYTES, "little") != checksum:
        raise ValueError("a CRC-32C checksum does not match")
    return body
