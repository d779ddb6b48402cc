"""One metadata field of all a shard's products as flat arrays, and what its values count as."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from packshot.proto.amounts import AmbiguousNumberError, number_in
from packshot.proto.filters import Scalar

_PADDED = re.compile(r"0[0-9]+")  # a code such as 00123, which equals no number
_TRUTHS = {"true": True, "false": False}


def key_of(value: Scalar) -> int:
    """Equal values have equal keys, within one process. Unequal ones collide once in 2**64."""
    if isinstance(value, str):
        return hash("t" + value)
    return hash(f"n{int(value) if isinstance(value, float) and value.is_integer() else value}")


@lru_cache(maxsize=4096, typed=True)
def _readings(value: Scalar) -> tuple[tuple[int, ...], float | None]:
    """The keys of all that a stored value equals, and where it lies in a range."""
    if isinstance(value, bool):
        return (key_of(value), key_of(json.dumps(value))), None
    if not isinstance(value, str):
        return (key_of(value), key_of(json.dumps(value))), float(max(min(value, 1e308), -1e308))
    if (truth := _TRUTHS.get(value.lower())) is not None:
        return (key_of(value), key_of(truth)), None
    number = number_in(value)
    if number is None or _PADDED.fullmatch(value):
        return (key_of(value),), number
    return (key_of(value), key_of(number)), number


@dataclass(frozen=True)
class Column:
    """Never changed, so threads share it. Products are known by their numbers, and may repeat."""

    holders: NDArray[np.int64]  # the products that have the field
    key_holders: NDArray[np.int64]
    keys: NDArray[np.int64]
    number_holders: NDArray[np.int64]
    numbers: NDArray[np.float64]
    ambiguous: dict[int, str]  # by product: a text that may be either of two numbers

    @classmethod
    def of(cls, values: Iterable[tuple[int, Any]]) -> Column:
        """From (product, value) pairs."""
        holders: list[int] = []
        keys: list[tuple[int, int]] = []
        numbers: list[tuple[int, float]] = []
        ambiguous = {}
        for product, value in values:
            holders.append(product)
            for element in _scalars(value):
                try:
                    own_keys, number = _readings(element)
                except AmbiguousNumberError:
                    own_keys, number = (key_of(element),), None
                    ambiguous[product] = str(element)
                keys += [(product, key) for key in own_keys]
                if number is not None:
                    numbers.append((product, number))
        return cls(
            np.array(holders, np.int64),
            np.array([product for product, _ in keys], np.int64),
            np.array([key for _, key in keys], np.int64),
            np.array([product for product, _ in numbers], np.int64),
            np.array([number for _, number in numbers], np.float64),
            ambiguous,
        )

    def updated(self, changed: NDArray[np.bool_], new: Column) -> Column:
        """`changed` is by product number, and `new` holds what those products have now."""
        keys, numbers = ~changed[self.key_holders], ~changed[self.number_holders]
        return Column(
            np.concatenate([self.holders[~changed[self.holders]], new.holders]),
            np.concatenate([self.key_holders[keys], new.key_holders]),
            np.concatenate([self.keys[keys], new.keys]),
            np.concatenate([self.number_holders[numbers], new.number_holders]),
            np.concatenate([self.numbers[numbers], new.numbers]),
            {product: text for product, text in self.ambiguous.items() if not changed[product]}
            | new.ambiguous,
        )


def _scalars(value: Any) -> Iterator[Scalar]:
    elements = value if isinstance(value, list) else [value]
    return (each for each in elements if isinstance(each, str | int | float))
