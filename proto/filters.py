"""Filters on metadata: the dicts that people write, checked and turned into a tree of conditions.

{"brand": "Arla", "price": {"gte": 1, "lt": 5}, "or": [{"tags": ["new", "sale"]}, {"not": {...}}]}
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from packshot.proto.errors import InvalidArgumentError

Filter = dict[str, Any]
type Scalar = str | int | float | bool

ID_FIELD = "product_id"
MAX_DEPTH = 16
MAX_CONDITIONS = 256
MAX_FIELDS = 32
MAX_BYTES = 1 << 20  # as JSON

COMPARISONS = ("gt", "gte", "lt", "lte")
OPERATORS = ("eq", "ne", "in", "nin", *COMPARISONS, "exists")


@dataclass(frozen=True)
class OneOf:
    field: str
    values: tuple[Scalar, ...]


@dataclass(frozen=True)
class Range:
    """One value of the field must meet all the bounds."""

    field: str
    bounds: dict[str, float]  # by one of COMPARISONS


@dataclass(frozen=True)
class Exists:
    field: str


@dataclass(frozen=True)
class And:
    parts: tuple[Condition, ...]


@dataclass(frozen=True)
class Or:
    parts: tuple[Condition, ...]


@dataclass(frozen=True)
class Not:
    part: Condition


type Test = OneOf | Range | Exists
type Condition = Test | And | Or | Not


def parse_filter(written: object) -> Condition:
    condition = _condition(written, MAX_DEPTH)
    tests = list(tests_in(condition))
    if len(tests) > MAX_CONDITIONS:
        raise InvalidArgumentError(
            f"a filter has at most {MAX_CONDITIONS} conditions; 'in' takes a long list"
        )
    if len({test.field for test in tests}) > MAX_FIELDS:
        raise InvalidArgumentError(f"a filter names at most {MAX_FIELDS} fields")
    if len(json.dumps(written)) > MAX_BYTES:
        raise InvalidArgumentError(f"a filter takes at most {MAX_BYTES} bytes as JSON")
    return condition


def read_filter(text: str | bytes) -> Filter:
    """From JSON, checked."""
    try:
        written: Filter = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f'a filter is JSON such as {{"brand": "Arla"}}: {error}') from error
    parse_filter(written)
    return written


def tests_in(condition: Condition) -> Iterator[Test]:
    match condition:
        case And(parts) | Or(parts):
            for part in parts:
                yield from tests_in(part)
        case Not(part):
            yield from tests_in(part)
        case _:
            yield condition


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice in one object")
    return dict(pairs)


def _condition(written: object, depth: int) -> Condition:
    if not isinstance(written, dict) or not all(isinstance(key, str) for key in written):
        raise InvalidArgumentError(f"a filter is a dict such as {{'brand': 'Arla'}}, not {written!r:.80}")
    if not depth:
        raise InvalidArgumentError(f"a filter is nested at most {MAX_DEPTH} deep")
    parts: list[Condition] = []
    for key, value in written.items():
        word = key.removeprefix("$")
        if word == "not":
            parts.append(Not(_condition(value, depth - 1)))
        elif word in ("and", "or"):
            if not isinstance(value, list | tuple) or not 0 < len(value) <= MAX_CONDITIONS:
                raise InvalidArgumentError(f"{key!r} takes a list of 1 to {MAX_CONDITIONS} filters")
            parts.append((And if word == "and" else Or)(tuple(_condition(v, depth - 1) for v in value)))
        elif isinstance(value, dict):
            parts += _operations(key, value)
        else:
            parts.append(_one_of(key, value if isinstance(value, list | tuple) else [value]))
    if not parts and depth < MAX_DEPTH:
        raise InvalidArgumentError("a part of the filter is empty")
    return And(tuple(parts))


def _operations(field: str, written: dict[Any, Any]) -> Iterator[Condition]:
    operations = {str(key).removeprefix("$"): value for key, value in written.items()}
    if not operations or not set(operations) <= set(OPERATORS):
        raise InvalidArgumentError(
            f"the condition on {field!r} takes {', '.join(OPERATORS)}, not {list(written)!r:.80}"
        )
    if bounds := {name: _bound(field, name, operations[name]) for name in COMPARISONS if name in operations}:
        yield Range(field, bounds)
    for name, value in operations.items():
        if name == "exists":
            if not isinstance(value, bool):
                raise InvalidArgumentError(f"'exists' on {field!r} takes true or false")
            yield Exists(field) if value else Not(Exists(field))
        elif name not in COMPARISONS:
            if name in ("in", "nin") and not isinstance(value, list | tuple):
                raise InvalidArgumentError(f"{name!r} on {field!r} takes a list, not {value!r:.80}")
            test = _one_of(field, value if name in ("in", "nin") else [value])
            yield test if name in ("eq", "in") else Not(test)


def _one_of(field: str, values: list[Any] | tuple[Any, ...]) -> OneOf:
    for value in values:
        if not (isinstance(value, str | bool) or _is_number(value)):
            hint = "; {'exists': false} finds products without it" if value is None else ""
            raise InvalidArgumentError(
                f"{field!r} is compared with text, numbers, true or false, not {value!r:.80}{hint}"
            )
    return OneOf(field, tuple(values))


def _bound(field: str, name: str, value: Any) -> float:
    if not _is_number(value):
        raise InvalidArgumentError(f"{name!r} on {field!r} takes a number, not {value!r:.80}")
    return float(value)


def _is_number(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and value.bit_length() < 1000
