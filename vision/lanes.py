"""Eight floats at a time, for the loops that numba does not vectorise well by itself. See `llvm.py`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from packshot.vision.llvm import F32, I64, call, larger, load, repeated, store

LANES = 8
_FLOATS = ir.VectorType(F32, LANES)


@dataclass(frozen=True)
class Lanes:
    """Arithmetic on these emits instructions. Offsets from an address are in bytes."""

    builder: Any
    value: Any

    @classmethod
    def at(cls, builder: Any, address: Any, offset: int = 0) -> Lanes:
        return cls(builder, load(builder, builder.add(address, I64(offset)), _FLOATS))

    @classmethod
    def one_at(cls, builder: Any, address: Any, offset: int = 0) -> Lanes:
        """One float, in every lane."""
        return cls.all(builder, load(builder, builder.add(address, I64(offset)), F32))

    @classmethod
    def all(cls, builder: Any, value: Any) -> Lanes:
        return cls(builder, repeated(builder, value, LANES))

    @classmethod
    def of(cls, builder: Any, numbers: Iterable[float]) -> Lanes:
        return cls(builder, _FLOATS([float(number) for number in numbers]))

    def store(self, address: Any, offset: int = 0) -> None:
        store(self.builder, self.builder.add(address, I64(offset)), self.value)

    def max(self, other: Lanes) -> Lanes:
        return Lanes(self.builder, larger(self.builder, self.value, other.value))

    def __add__(self, other: Lanes | float) -> Lanes:
        return self._combined(self.builder.fadd, other)

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self._combined(self.builder.fsub, other)

    def __mul__(self, other: Lanes | float) -> Lanes:
        return self._combined(self.builder.fmul, other)

    def __abs__(self) -> Lanes:
        return Lanes(self.builder, call(self.builder, f"llvm.fabs.v{LANES}f32", _FLOATS, self.value))

    def _combined(self, instruction: Any, other: Lanes | float) -> Lanes:
        value = other.value if isinstance(other, Lanes) else _FLOATS(float(other))
        return Lanes(self.builder, instruction(self.value, value, flags=["contract"]))
