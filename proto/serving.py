"""The answering side of gRPC: a server with a guard before every method, health and reflection."""

import hmac
import ipaddress
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from packshot.proto.calls import Call, calling
from packshot.proto.errors import ClusterError, InvalidArgumentError, PackshotError
from packshot.proto.naming import valid_text
from packshot.proto.rpc import ERROR_TRAILER, PING_EVERY_MS, Method, key_header, status_of

THREADS = 32
MAX_CALLS = 256  # running or waiting; more are refused with a retryable error
MAX_DETAILS = 600  # characters of an error's message; all trailers together must stay under 8 KB
MAX_REQUEST_ID = 128

Handler = Any  # grpc.RpcMethodHandler, on plain bytes
Guard = Callable[
    [str, Mapping[str, Any]], None
]  # given a method's path and the headers, it may raise Refusal

call_log = logging.getLogger("packshot.calls")


class Refusal(Exception):
    """An error as a caller sees it."""

    def __init__(self, error: PackshotError, code: grpc.StatusCode | None = None) -> None:
        usual, self.name = status_of(error)
        self.code = code or usual
        self.message = valid_text(str(error))[:MAX_DETAILS]


def refusal_for(error: Exception) -> Refusal:
    """What the caller is told. The details of an unexpected error stay in the log."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, PackshotError):
        return Refusal(error)
    call_log.error("A call failed", exc_info=error)
    return Refusal(PackshotError(f"the server failed with {type(error).__name__}: see its log"))


@dataclass(frozen=True)
class Certificate:
    """Both in PEM."""

    chain: bytes
    key: bytes = field(repr=False)


class Server:
    def __init__(
        self,
        handlers: Mapping[str, Handler],
        guard: Guard,
        host: str,
        port: int,
        certificate: Certificate | None,
        max_message: int,
        pool: ThreadPoolExecutor | None = None,
        interceptors: Sequence[grpc.ServerInterceptor] = (),
        backlog: int = 1000,
    ) -> None:
        """`handlers` are by path. Port 0 takes a free one. Health says "not serving" until `set_serving`.

        Calls wait in gRPC's core until one Python thread takes them. Past `backlog` the core cancels more and
        more of the new ones: in a flood they would otherwise all be taken too late, even for a refusal.
        """
        options = [
            ("grpc.max_receive_message_length", max_message),
            ("grpc.so_reuseport", 0),
            ("grpc.server.max_pending_requests", backlog),
            ("grpc.server.max_pending_requests_hard_limit", 2 * backlog),
            ("grpc.http2.min_ping_interval_without_data_ms", PING_EVERY_MS // 2),
            ("grpc.http2.max_ping_strikes", 0),
        ]
        self._pool = pool or ThreadPoolExecutor(THREADS, "packshot-rpc")
        self._server = grpc.server(
            self._pool,
            [_Router(handlers, guard)],
            [*interceptors],
            options,
            maximum_concurrent_rpcs=MAX_CALLS,
        )
        self._services = sorted({path.split("/")[1] for path in handlers})
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [*self._services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        self.set_serving(False)
        address = join_address(host, port)
        try:
            if certificate:
                credentials = grpc.ssl_server_credentials([(certificate.key, certificate.chain)])
                self.port = self._server.add_secure_port(address, credentials)
            else:
                self.port = self._server.add_insecure_port(address)
        except RuntimeError as error:
            raise ClusterError(f"cannot listen on {address}: it is taken, or not this machine's") from error
        self.address = join_address(host, self.port)
        self._server.start()

    def set_serving(self, serving: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *self._services):
            self._health.set(name, statuses.SERVING if serving else statuses.NOT_SERVING)

    def stop(self, grace: float = 0) -> None:
        """Running calls get `grace` seconds, and have ended when this returns."""
        self._health.enter_graceful_shutdown()
        self._server.stop(grace).wait()
        self._pool.shutdown()


def unary(method: Method, function: Callable[..., Any], stamp: Callable[[], str] | None = None) -> Handler:
    """Calls `function` with the request's fields, under the caller's deadline."""

    def handle(data: bytes, context: grpc.ServicerContext) -> bytes:
        with _reporting(context):
            arguments, request = method.request.load(data)
            request_id = request.request_id if method.takes_id else ""
            if len(request_id) > MAX_REQUEST_ID:
                raise InvalidArgumentError(f"a request id has at most {MAX_REQUEST_ID} characters")
            with calling(Call(time.monotonic() + context.time_remaining(), request_id)) as call:
                call.remaining()  # it may have waited too long for a thread
                further = {"stamp": stamp()} if stamp else {}
                result = function(*arguments)
            return method.response.dump([result] if method.returns else [], **further)

    return grpc.unary_unary_rpc_method_handler(handle)


def streaming(function: Callable[[Iterator[bytes]], Iterator[bytes]]) -> Handler:
    """For any method with a stream: on the wire, a single message is a stream of one."""

    def handle(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        with _reporting(context):
            yield from function(requests)

    return grpc.stream_stream_rpc_method_handler(handle)


def holds_key(headers: Mapping[str, Any], key: str) -> bool:
    name, expected = key_header(key)
    return hmac.compare_digest(str(headers.get(name, "")).encode(), expected.encode())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Router(grpc.GenericRpcHandler):
    """Refuses a call on its headers, before its message is read."""

    def __init__(self, handlers: Mapping[str, Handler], guard: Guard) -> None:
        self._handlers, self._guard = handlers, guard

    def service(self, details: grpc.HandlerCallDetails) -> Handler:
        handler = self._handlers.get(details.method)
        if handler:
            try:
                headers: Sequence[Any] = details.invocation_metadata
                self._guard(details.method, dict(headers))
            except Refusal as error:
                refusal = error
                return grpc.stream_stream_rpc_method_handler(lambda _, context: _abort(context, refusal))
        return handler


@contextmanager
def _reporting(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError:  # the caller went away in the middle of its stream
        raise
    except Exception as error:
        _abort(context, refusal_for(error))


def _abort(context: grpc.ServicerContext, refusal: Refusal) -> NoReturn:
    context.set_trailing_metadata(((ERROR_TRAILER, refusal.name),))
    context.abort(refusal.code, refusal.message)
