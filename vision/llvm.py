"""For what numba lacks, written in LLVM's portable operations: each CPU gets its best instructions.

Addresses are plain integers, and need no alignment.
"""

from collections.abc import Callable
from typing import Any, cast

import numba.extending
from llvmlite import ir

# numba annotates its extension interface only in part.
types: Any = numba.types
cgutils: Any = numba.core.cgutils

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F32 = ir.FloatType()


def operation(signature: Any) -> Callable[[Callable[..., Any]], Callable[..., int]]:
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


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def repeated(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))


def store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def stepped(builder: Any, address: Any, steps: Any, bytes_each: Any) -> Any:
    size = I64(bytes_each) if isinstance(bytes_each, int) else bytes_each
    return builder.add(address, builder.mul(steps, size))


def larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def fetch_ahead(builder: Any, address: Any, keep: int) -> None:
    """Starts to bring a cache line in: for one use (`keep` 0) or to stay near (3). It never faults."""
    read, data = I32(0), I32(1)
    pointer = builder.inttoptr(address, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, I32(keep), data)
