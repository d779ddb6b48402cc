"""Plain values and NumPy arrays as msgpack bytes. No pickle: reading runs no code."""

from typing import Any

import msgpack
import numpy as np

_ARRAY = 1  # msgpack extension type


def pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, default=_pack_array)
    return packed


def unpack(data: bytes | memoryview) -> Any:
    """Arrays come back read-only, and tuples as lists."""
    return msgpack.unpackb(data, ext_hook=_unpack_array)


def _pack_array(value: object) -> msgpack.ExtType:
    if not isinstance(value, np.ndarray):
        raise TypeError(f"cannot pack a {type(value).__name__}")
    return msgpack.ExtType(_ARRAY, msgpack.packb((value.dtype.str, value.shape, value.tobytes())))


def _unpack_array(code: int, data: bytes) -> np.ndarray:
    if code != _ARRAY:
        raise ValueError(f"unknown msgpack extension {code}")
    dtype, shape, content = msgpack.unpackb(data)
    return np.frombuffer(content, dtype).reshape(shape)
