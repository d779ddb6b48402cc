"""The calling side of gRPC: a service's methods, channels, and our errors as status codes."""

import re
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from packshot.proto import errors
from packshot.proto.wire import Fields, hints_of

ERROR_TRAILER = "packshot-error"
MAX_PUBLIC_MESSAGE = 256 << 20  # bytes
MAX_SHARD_MESSAGE = (1 << 31) - 1

# A frozen or vanished server is given up after about the sum of these two.
PING_EVERY_MS = 4000
PING_TIMEOUT_MS = 6000

_Code = grpc.StatusCode
_CODES: dict[type[errors.PackshotError], grpc.StatusCode] = {  # subclasses before their bases
    errors.DeadlineError: _Code.DEADLINE_EXCEEDED,
    errors.ShardUnavailableError: _Code.UNAVAILABLE,
    errors.OverloadedError: _Code.UNAVAILABLE,
    errors.UnavailableError: _Code.UNAVAILABLE,
    errors.AccessError: _Code.UNAUTHENTICATED,
    errors.InvalidArgumentError: _Code.INVALID_ARGUMENT,
    errors.ImageError: _Code.INVALID_ARGUMENT,
    errors.BackupError: _Code.FAILED_PRECONDITION,
    errors.CatalogNotFoundError: _Code.NOT_FOUND,
    errors.CatalogError: _Code.FAILED_PRECONDITION,
    errors.PackshotError: _Code.INTERNAL,
}


class Method:
    """A unary RPC that mirrors a Python method: a field for each parameter, and `result` in the response."""

    def __init__(self, descriptor: MethodDescriptor, function: object) -> None:
        hints = hints_of(function)
        result = hints.pop("return")
        self.path = path_of(descriptor)
        self.request = Fields(hints, descriptor.input_type)
        self.response = Fields({} if result is type(None) else {"result": result}, descriptor.output_type)
        self.returns = result is not type(None)
        self.takes_id = "request_id" in descriptor.input_type.fields_by_name

    def result_of(self, data: bytes) -> tuple[Any, Any]:
        """What the method returned, and the whole response."""
        values, message = self.response.load(data)
        return values[0] if self.returns else None, message


def methods_of(service: ServiceDescriptor, protocol: type) -> dict[str, Method]:
    """The service's unary methods, by their names in `protocol`."""
    unary = [each for each in service.methods if not (each.client_streaming or each.server_streaming)]
    names = [re.sub("(?<=.)([A-Z])", r"_\1", each.name).lower() for each in unary]
    return {name: Method(each, getattr(protocol, name)) for name, each in zip(names, unary, strict=True)}


def path_of(method: MethodDescriptor) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


@dataclass(frozen=True)
class Trust:
    """Whom a TLS client believes."""

    roots: bytes | None = None  # PEM; None means the usual authorities
    name: str | None = None  # what the certificate must say, if not the host


def open_channel(address: str, trust: Trust | None, max_message: int) -> grpc.Channel:
    options: list[tuple[str, Any]] = [
        ("grpc.max_receive_message_length", max_message),
        ("grpc.enable_http_proxy", 0),
        ("grpc.enable_retries", 0),  # ours know which calls are safe to repeat
        ("grpc.use_local_subchannel_pool", 1),  # a new channel inherits no other's backoff
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
        ("grpc.min_reconnect_backoff_ms", 5000),  # despite its name, how long connecting may take
        ("grpc.keepalive_time_ms", PING_EVERY_MS),
        ("grpc.keepalive_timeout_ms", PING_TIMEOUT_MS),
        ("grpc.http2.ping_timeout_ms", PING_TIMEOUT_MS),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    target = f"dns:///{address}"
    if trust is None:
        return grpc.insecure_channel(target, options)
    if trust.name:
        options.append(("grpc.ssl_target_name_override", trust.name))
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(trust.roots), options)


def key_header(key: str) -> tuple[str, str]:
    return "authorization", f"Bearer {key}"


def status_of(error: errors.PackshotError) -> tuple[grpc.StatusCode, str]:
    """The status code, and the name for ERROR_TRAILER."""
    return next((code, kind.__name__) for kind, code in _CODES.items() if isinstance(error, kind))


def error_of(failure: grpc.RpcError, address: str) -> errors.PackshotError:
    """The error that the server raised, or one that says what kept it from answering."""
    code, details = failure.code(), failure.details() or ""
    trailers: Any = failure.trailing_metadata()
    name = dict(trailers or ()).get(ERROR_TRAILER)
    for kind in _CODES:
        if kind.__name__ == name:
            return kind(details)
    if code == _Code.DEADLINE_EXCEEDED:
        return errors.DeadlineError(f"{address} did not answer in time")
    if code == _Code.UNIMPLEMENTED:
        return errors.PackshotError(f"{address} is no Packshot server, or one of an older release")
    if code == _Code.CANCELLED:
        return errors.OverloadedError(f"{address} is overloaded: it dropped the call")
    if code == _Code.RESOURCE_EXHAUSTED:
        return errors.OverloadedError(f"{address} is overloaded: {details}")
    return errors.UnavailableError(f"cannot reach {address}: {details.rpartition('last error: ')[2]}")
