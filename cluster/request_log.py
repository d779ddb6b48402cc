"""Every request gets an id, is counted, and leaves one line of JSON in the log."""

import json
import logging
import re
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import grpc

from packshot.cluster.metrics import Metrics
from packshot.proto.serving import MAX_REQUEST_ID, Handler, call_log

ID_HEADER = "x-request-id"

_SANE_ID = re.compile(rf"[A-Za-z0-9._:=+/-]{{1,{MAX_REQUEST_ID}}}")
_PROBES = {"health", "ready", "metrics"}  # machines ask all day: logged only when they fail


@dataclass
class Entry:
    """One request. It never holds a header, an address's query or a body."""

    request_id: str
    protocol: str
    operation: str
    code: grpc.StatusCode = grpc.StatusCode.OK
    notes: dict[str, Any] = field(default_factory=dict)
    arrived: float = field(default_factory=time.perf_counter)

    @classmethod
    def of(cls, protocol: str, operation: str, headers: Mapping[str, Any]) -> Entry:
        offered = str(headers.get(ID_HEADER, ""))
        return cls(offered if _SANE_ID.fullmatch(offered) else uuid.uuid4().hex, protocol, operation)


_current: ContextVar[Entry | None] = ContextVar("packshot-request", default=None)


@contextmanager
def recording(entry: Entry, metrics: Metrics) -> Iterator[None]:
    token = _current.set(entry)
    try:
        yield
    finally:
        seconds, code = time.perf_counter() - entry.arrived, entry.code.name
        metrics.requests.labels(entry.protocol, entry.operation, code).inc()
        metrics.request_seconds.labels(entry.protocol, entry.operation).observe(seconds)
        if code != "OK" or entry.operation not in _PROBES:
            fields = {
                "request_id": entry.request_id,
                "protocol": entry.protocol,
                "operation": entry.operation,
                "code": code,
            }
            call_log.info(
                "request", extra={"fields": fields | {"ms": round(1000 * seconds, 1)} | entry.notes}
            )
        with suppress(ValueError):  # a stream that its caller left may be collected on another thread
            _current.reset(token)


def note(**notes: Any) -> None:
    """Adds to the line of the request that is being answered."""
    if entry := _current.get():
        entry.notes |= notes


def log_requests_to(handler: logging.Handler) -> None:
    handler.setFormatter(_JsonLines())
    call_log.addHandler(handler)
    call_log.setLevel(logging.INFO)
    call_log.propagate = False


class _JsonLines(logging.Formatter):
    """JSON escapes all but printable ASCII, so no caller's text can break a line or steer a terminal."""

    def format(self, record: logging.LogRecord) -> str:
        entry = _current.get()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "request_id": entry and entry.request_id,
        }
        line |= getattr(record, "fields", None) or {"message": record.getMessage()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def operation_of(path: str) -> str:
    """A gRPC method under the name of its HTTP twin."""
    return path.rpartition("/")[2].lower()


class GrpcRecorder(grpc.ServerInterceptor):
    """Records the calls of these paths, and returns each one's id in a trailer."""

    def __init__(self, paths: Collection[str], metrics: Metrics) -> None:
        self._paths, self._metrics = paths, metrics

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Handler], details: grpc.HandlerCallDetails
    ) -> Handler:
        handler = continuation(details)
        if details.method not in self._paths:
            return handler
        headers: Any = details.invocation_metadata
        entry = Entry.of("grpc", operation_of(details.method), dict(headers))

        def unary(request: bytes, context: grpc.ServicerContext) -> Any:
            with self._recording(entry, context):
                return handler.unary_unary(request, context)

        def streaming(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            with self._recording(entry, context):
                yield from handler.stream_stream(requests, context)

        if handler.unary_unary:
            return grpc.unary_unary_rpc_method_handler(unary)
        return grpc.stream_stream_rpc_method_handler(streaming)

    @contextmanager
    def _recording(self, entry: Entry, context: Any) -> Iterator[None]:
        with recording(entry, self._metrics):
            try:
                yield
            except BaseException:  # without a code, it is the caller that has gone
                entry.code = context.code() or grpc.StatusCode.CANCELLED
                entry.notes["error"] = (context.details() or b"").decode()
                raise
            finally:
                trailers = context.trailing_metadata() or ()
                context.set_trailing_metadata((*trailers, (ID_HEADER, entry.request_id)))
