"""What every HTTP request passes: limits, the defence against other sites, errors as JSON, and the log."""

import asyncio
import re
from collections.abc import Mapping

from grpc import StatusCode
from pydantic import BaseModel, Field
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from packshot.cluster.access import Access
from packshot.cluster.metrics import Metrics
from packshot.cluster.request_log import ID_HEADER, Entry, note, recording
from packshot.proto.errors import (
    AccessError,
    DeadlineError,
    InvalidArgumentError,
    OverloadedError,
    PackshotError,
)
from packshot.proto.serving import MAX_CALLS, Refusal, is_loopback, refusal_for

MAX_BODY = 64 << 20  # bytes; a 200-megapixel phone JPEG takes about 40 MB
STALL_SECONDS = 60  # an upload that sends nothing for this long is given up

HTTP_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.UNIMPLEMENTED: 405,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.RESOURCE_EXHAUSTED: 413,
    StatusCode.CANCELLED: 499,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}
_STATUS_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Problem(BaseModel):
    error: str = Field(description="The name of the Python client's exception.")
    code: str = Field(description="The gRPC status code.")
    message: str
    request_id: str


class Gate:
    """ASGI middleware. It leaves the request's log entry in `scope["entry"]`, for the route to name."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics
        self._open = 0  # requests; only the event loop's thread counts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        entry = scope["entry"] = Entry.of("http", "other", headers)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | {ID_HEADER: entry.request_id})
                note(http_status=message["status"])
            await send(message)

        with recording(entry, self._metrics):
            self._open += 1
            try:
                if self._access.keyless:  # a key is never sent by itself, so other sites cannot borrow it
                    _refuse_other_sites(scope, headers)
                if self._open > MAX_CALLS and scope["method"] != "GET":
                    raise OverloadedError("the server is overloaded")
                await self._app(scope, _limited(receive, headers), send_with_headers)
            except Exception as error:
                await _answer_to(error, entry)(scope, receive, send_with_headers)
            finally:
                self._open -= 1


def _refuse_other_sites(scope: Scope, headers: Mapping[str, str]) -> None:
    """A browser on this machine reaches loopback for any page that it shows, but says whose request it is."""
    host = headers.get("host", "localhost")
    if not is_loopback(re.sub(r":\d*$", "", host).strip("[]").lower()):  # another's name for our address
        raise _forbidden("a server without keys answers only to localhost and loopback addresses")
    if site := headers.get("sec-fetch-site"):
        follows_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
        foreign = site not in ("same-origin", "none") and not (follows_link and scope["path"] == "/")
    else:  # an older browser, or none
        own = f"{scope['scheme']}://{host}"
        foreign = headers.get("origin", own) != own
    if foreign:
        raise _forbidden("a server without keys does not answer other sites' pages")


def _forbidden(message: str) -> Refusal:
    return Refusal(AccessError(message), StatusCode.PERMISSION_DENIED)


def _limited(receive: Receive, headers: Headers) -> Receive:
    """Refuses a declared length before reading anything, and counts a body that declares none."""
    declared, received = int(headers.get("content-length", 0)), 0

    async def limited() -> Message:
        nonlocal received
        if declared <= MAX_BODY:
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise DeadlineError("the upload has stalled") from None
            received += len(message.get("body", b""))
            if received <= MAX_BODY:
                return message
        error = InvalidArgumentError(f"a request takes at most {MAX_BODY >> 20} MB")
        raise Refusal(error, StatusCode.RESOURCE_EXHAUSTED)

    return limited


def _answer_to(error: Exception, entry: Entry) -> JSONResponse:
    if isinstance(error, ClientDisconnect):
        error = Refusal(PackshotError("the caller has gone"), StatusCode.CANCELLED)
    refusal = refusal_for(error)
    entry.code, status = refusal.code, HTTP_STATUS.get(refusal.code, 500)
    note(error=refusal.message)
    problem = Problem(
        error=refusal.name, code=refusal.code.name, message=refusal.message, request_id=entry.request_id
    )
    return JSONResponse(problem.model_dump(), status, _STATUS_HEADERS.get(status))
