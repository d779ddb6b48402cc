"""The scan's operations on raw addresses."""

from typing import Any

from llvmlite import ir

from packshot.vision.llvm import I1, I16, I32, I64, call, fetch_ahead, load, operation, repeated, types


def _near_mask(builder: Any, lanes: int, address: Any, code: Any, limit: Any) -> Any:
    vector = ir.VectorType(I64, lanes)
    differing = builder.xor(load(builder, address, vector), repeated(builder, code, lanes))
    distances = call(builder, f"llvm.ctpop.v{lanes}i64", vector, differing)
    near = builder.icmp_signed("<=", distances, repeated(builder, limit, lanes))
    return builder.zext(builder.bitcast(near, ir.IntType(lanes)), I64)


@operation(types.int64(types.int64, types.uint64, types.int64))
def near_64(builder: Any, address: Any, code: Any, limit: Any) -> Any:
    """Bit i tells whether the i-th of 64 codes at `address` differs from `code` in at most `limit` bits."""
    return _near_mask(builder, 64, address, code, limit)


@operation(types.int64(types.int64, types.uint64, types.int64))
def near_8(builder: Any, address: Any, code: Any, limit: Any) -> Any:
    return _near_mask(builder, 8, address, code, limit)


@operation(types.int64(types.int64, types.uint64))
def distance_at(builder: Any, address: Any, code: Any) -> Any:
    return builder.ctpop(builder.xor(load(builder, address, I64), code))


@operation(types.int64(types.int64))
def uint32_at(builder: Any, address: Any) -> Any:
    return builder.zext(load(builder, address, I32), I64)


@operation(types.int64(types.int64))
def uint16_at(builder: Any, address: Any) -> Any:
    return builder.zext(load(builder, address, I16), I64)


@operation(types.int64(types.int64))
def lowest_bit(builder: Any, mask: Any) -> Any:
    """The mask must not be zero."""
    return builder.cttz(mask, I1(1))


@operation(types.void(types.int64))
def prefetch(builder: Any, address: Any) -> None:
    fetch_ahead(builder, address, keep=0)
