"""What numba lacks for a fast scan, in LLVM's portable operations: each CPU gets its best instructions.

Addresses are plain integers, and need no alignment.
"""

from collections.abc import Callable
from typing import Any, cast

import numba.extending
from llvmlite import ir

# numba annotates its extension interface only in part.
types: Any = numba.types
cgutils: Any = numba.core.cgutils

_I1, _I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))


def _operation(signature: Any) -> Callable[[Callable[..., Any]], Callable[..., int]]:
    """Turns `emit(builder, *arguments)` into a function that kernels can call."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., int]:
        def generate(context: Any, builder: Any, called: Any, packed: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, packed[0]), called.args[0], signature.args, strict=True)
            result = emit(builder, *(context.cast(builder, *argument) for argument in given))
            return context.get_dummy_value() if result is None else result

        def resolve(_: Any, *arguments: Any) -> Any:
            return signature.return_type(types.StarArgTuple.from_types(arguments)), generate

        resolve.__name__ = emit.__name__
        return cast(Callable[..., int], numba.extending.intrinsic(resolve))

    return decorate


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _near_mask(builder: Any, lanes: int, address: Any, code: Any, limit: Any) -> Any:
    vector = ir.VectorType(_I64, lanes)

    def repeated(value: Any) -> Any:
        first = builder.insert_element(vector(ir.Undefined), value, _I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_I32, lanes)(None))

    differing = builder.xor(_load(builder, address, vector), repeated(code))
    distances = _call(builder, f"llvm.ctpop.v{lanes}i64", vector, differing)
    near = builder.icmp_signed("<=", distances, repeated(limit))
    return builder.zext(builder.bitcast(near, ir.IntType(lanes)), _I64)


@_operation(types.int64(types.int64, types.uint64, types.int64))
def near_64(builder: Any, address: Any, code: Any, limit: Any) -> Any:
    """Bit i tells whether the i-th of 64 codes at `address` differs from `code` in at most `limit` bits."""
    return _near_mask(builder, 64, address, code, limit)


@_operation(types.int64(types.int64, types.uint64, types.int64))
def near_8(builder: Any, address: Any, code: Any, limit: Any) -> Any:
    return _near_mask(builder, 8, address, code, limit)


@_operation(types.int64(types.int64, types.uint64))
def distance_at(builder: Any, address: Any, code: Any) -> Any:
    return builder.ctpop(builder.xor(_load(builder, address, _I64), code))


@_operation(types.int64(types.int64))
def uint32_at(builder: Any, address: Any) -> Any:
    return builder.zext(_load(builder, address, _I32), _I64)


@_operation(types.int64(types.int64))
def uint16_at(builder: Any, address: Any) -> Any:
    return builder.zext(_load(builder, address, _I16), _I64)


@_operation(types.int64(types.int64))
def lowest_bit(builder: Any, mask: Any) -> Any:
    """The mask must not be zero."""
    return builder.cttz(mask, _I1(1))


@_operation(types.void(types.int64))
def prefetch(builder: Any, address: Any) -> None:
    """Starts to bring a cache line in, for one use. It never faults, whatever the address."""
    read, once, data = _I32(0), _I32(0), _I32(1)
    pointer = builder.inttoptr(address, _I8.as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, once, data)
