"""Dataclasses to protobuf messages and back, by their type hints. Reading checks what a socket sent.

    dataclass         a message with the same field names     X | None         a field that may be absent
    tuple[A, B]       a message with as many fields           list, Sequence   a repeated field
    A | B             a message with one oneof, in order      dict[str, Any]   a JSON object in a string
    NDArray[dtype]    the message Array                       other dicts      a map

A dataclass's default stands in for an `optional` field that is absent.
"""

import dataclasses
import functools
import json
import math
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np
from google.protobuf import message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, EncodeError
from numpy.typing import NDArray

from packshot.proto.errors import InvalidArgumentError, PackshotError
from packshot.proto.naming import valid_text

_MAX_DIMENSIONS = 4


class _Codec(NamedTuple):
    encode: Callable[[Any], Any]  # to what a message's constructor takes for the field
    decode: Callable[[Any], Any]


def hints_of(annotated: object) -> dict[str, Any]:
    """Modules that must import quickly name NumPy's types without importing them."""
    return typing.get_type_hints(annotated, localns={"np": np, "NDArray": NDArray})


class Fields:
    """Named values as one message, which may have further fields."""

    def __init__(self, hints: Mapping[str, Any], message: Descriptor) -> None:
        self._name = message.name
        self._class = message_factory.GetMessageClass(message)
        self._codec = _record(hints, message)

    def dump(self, values: Sequence[Any], **further: Any) -> bytes:
        try:
            return self._class(**self._codec.encode(values), **further).SerializeToString()
        except PackshotError:
            raise
        except (TypeError, ValueError, AttributeError, OverflowError, EncodeError) as error:
            raise InvalidArgumentError(f"cannot make a {self._name}: {error}") from error

    def load(self, data: bytes) -> tuple[list[Any], Any]:
        """The values, and the message for its further fields."""
        try:
            message = self._class.FromString(data)
            return self._codec.decode(message), message
        except PackshotError:
            raise
        except (DecodeError, TypeError, ValueError, RecursionError) as error:
            raise InvalidArgumentError(f"a malformed {self._name}: {error}") from error


class Packer[Value]:
    """One dataclass as one message."""

    def __init__(self, kind: type[Value], message_class: Any) -> None:
        message = message_class.DESCRIPTOR
        self._kind = kind
        self._names = list(hints := _dataclass_hints(kind, message))
        self._fields = Fields(hints, message)

    def dump(self, value: Value) -> bytes:
        return self._fields.dump([getattr(value, name) for name in self._names])

    def load(self, data: bytes) -> Value:
        return self._kind(*self._fields.load(data)[0])


def _dataclass_hints(kind: Any, message: Descriptor) -> dict[str, Any]:
    hints = hints_of(kind)
    names = [field.name for field in dataclasses.fields(kind)]
    if differing := set(names) ^ set(message.fields_by_name):
        raise TypeError(f"{kind.__name__} and {message.full_name} differ in {sorted(differing)}")
    return {name: hints[name] for name in names}


def _record(hints: Mapping[str, Any], message: Descriptor, defaults: Mapping[str, Any] = {}) -> _Codec:
    """Between a list of values and a message's fields."""
    encoders, decoders = [], []
    for name, hint in hints.items():
        field = message.fields_by_name[name]
        hint, optional = _without_none(hint)
        encode, decode = _field(hint, field)
        may_lack = optional or (field.has_presence and name in defaults)
        encoders.append((name, encode))
        decoders.append((name, decode, may_lack, None if optional else defaults.get(name)))
    return _Codec(
        lambda values: {
            name: encode(value)
            for (name, encode), value in zip(encoders, values, strict=True)
            if value is not None
        },
        lambda found: [
            default if may_lack and not found.HasField(name) else decode(getattr(found, name))
            for name, decode, may_lack, default in decoders
        ],
    )


def _field(hint: Any, field: FieldDescriptor) -> _Codec:
    if not field.is_repeated:
        return _single(hint, field)
    if get_origin(hint) in (dict, Mapping):
        assert field.message_type
        encode, decode = _single(get_args(hint)[1], field.message_type.fields_by_name["value"])
        return _Codec(
            lambda values: {key: encode(value) for key, value in values.items()},
            lambda found: {key: decode(found[key]) for key in found},
        )
    item, optional = _without_none(get_args(hint)[0])
    encode, decode = _single(item, field)
    if optional:  # an empty message stands for None
        return _Codec(
            lambda values: [{} if value is None else encode(value) for value in values],
            lambda found: [decode(each) if each.ListFields() else None for each in found],
        )
    collection = tuple if get_origin(hint) is tuple else list
    return _Codec(lambda values: list(map(encode, values)), lambda found: collection(map(decode, found)))


def _single(hint: Any, field: FieldDescriptor) -> _Codec:
    if field.message_type:
        return _message(hint, field.message_type)
    if get_origin(hint) is Literal:
        check = functools.partial(_choice, field.name, get_args(hint))
        return _Codec(check, check)
    if get_origin(hint) is dict:
        return _Codec(json.dumps, _json_object)
    if hint is str and field.type == field.TYPE_BYTES:
        return _Codec(lambda text: text.encode(errors="surrogatepass"), _any_text)
    if hint is str:
        return _Codec(valid_text, str)
    if hint is bool:
        return _Codec(bool, bool)
    if hint in (int, float, bytes):
        return _Codec(_same, _same)
    raise TypeError(f"no way to send {hint} as {field.full_name}")


def _message(hint: Any, message: Descriptor) -> _Codec:
    if message.name == "Array":
        return _array(hint)
    if _is_union(hint):
        return _one_of(get_args(hint), message)
    if get_origin(hint) is tuple:
        parts = _record(dict(zip((f.name for f in message.fields), get_args(hint), strict=True)), message)
        return _Codec(parts.encode, lambda found: tuple(parts.decode(found)))
    hints = _dataclass_hints(hint, message)
    defaults = {f.name: f.default for f in dataclasses.fields(hint) if f.default is not dataclasses.MISSING}
    encode, decode = _record(hints, message, defaults)
    return _Codec(
        lambda value: encode([getattr(value, name) for name in hints]), lambda found: hint(*decode(found))
    )


def _one_of(hints: Sequence[Any], message: Descriptor) -> _Codec:
    pairs = list(zip(hints, message.fields, strict=True))
    codecs = {field.name: _single(hint, field) for hint, field in pairs}
    kinds = {field.name: hint if isinstance(hint, type) else np.ndarray for hint, field in pairs}

    def encode(value: Any) -> dict[str, Any]:
        for name, kind in kinds.items():
            if isinstance(value, kind):
                return {name: codecs[name].encode(value)}
        raise TypeError(f"a {type(value).__name__} is no {message.name}")

    def decode(found: Any) -> Any:
        name = found.WhichOneof(message.oneofs[0].name)
        if name is None:
            raise ValueError(f"the {message.name} is empty")
        return codecs[name].decode(getattr(found, name))

    return _Codec(encode, decode)


def _array(hint: Any) -> _Codec:
    scalar = get_args(hint)[-1]
    dtype = np.dtype(get_args(scalar)[0] if get_args(scalar) else scalar)
    name = dtype.str

    def encode(array: NDArray[Any]) -> dict[str, Any]:
        return {"dtype": array.dtype.str, "shape": array.shape, "data": array.tobytes()}

    def decode(found: Any) -> NDArray[Any]:
        shape, data = found.shape[:], bytearray(found.data)  # writable, or numba would compile anew
        if found.dtype != name:
            raise ValueError(f"an array must have the type {name}")
        fits = len(shape) <= _MAX_DIMENSIONS and math.prod(shape) * dtype.itemsize == len(data)
        if not fits or min(shape, default=0) < 0:
            raise ValueError("an array's shape does not fit its data")
        return np.ndarray(shape, dtype, data)

    return _Codec(encode, decode)


def _any_text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _json_object(text: str) -> dict[str, Any]:
    value = json.loads(text) if text not in ("", "{}") else {}
    if not isinstance(value, dict):
        raise ValueError("metadata must be a JSON object")
    return value


def _choice(name: str, choices: Sequence[str], value: str) -> str:
    if value not in choices:
        raise InvalidArgumentError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _is_union(hint: Any) -> bool:
    return get_origin(hint) is typing.Union


def _without_none(hint: Any) -> tuple[Any, bool]:
    if not _is_union(hint) or type(None) not in get_args(hint):
        return hint, False
    [other] = (each for each in get_args(hint) if each is not type(None))
    return other, True


def _same(value: Any) -> Any:
    return value
