"""A coordinator's public gRPC service, and who may call it."""

import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc

from packshot.proto import public
from packshot.proto.errors import AccessError, InvalidArgumentError
from packshot.proto.rpc import MAX_PUBLIC_MESSAGE
from packshot.proto.serving import Certificate, Refusal, Server, holds_key, is_loopback, streaming, unary

if TYPE_CHECKING:
    from packshot.cluster.served import ServedCoordinator

SEARCH_KEY, WRITE_KEY = "PACKSHOT_SEARCH_KEY", "PACKSHOT_WRITE_KEY"  # environment variables
SHORTEST_KEY = 16

_SEARCH_KEY_OPENS = {public.METHODS[name].path for name in ("search", "get", "picture", "stats")}


@dataclass(frozen=True)
class Access:
    """Where a coordinator listens, and for whom. There is no such thing as an open one beyond loopback."""

    host: str = "127.0.0.1"
    search_key: str = field(default="", repr=False)
    write_key: str = field(default="", repr=False)
    certificate: Certificate | None = None

    def __post_init__(self) -> None:
        keys = {self.search_key, self.write_key}
        if keys == {""}:
            if not is_loopback(self.host):
                raise InvalidArgumentError(
                    f"listening on {self.host} needs keys: set {SEARCH_KEY} and {WRITE_KEY}"
                )
        elif len(keys) < 2 or not all(
            len(k) >= SHORTEST_KEY and k.isascii() and k.isprintable() for k in keys
        ):
            raise InvalidArgumentError(
                f"{SEARCH_KEY} and {WRITE_KEY} must be two different keys, each of at least {SHORTEST_KEY} "
                "ASCII characters; `openssl rand -hex 24` makes one"
            )

    def guard(self, path: str, headers: Mapping[str, Any]) -> None:
        if not self.write_key or holds_key(headers, self.write_key):
            return
        if not holds_key(headers, self.search_key):
            problem = "the key is wrong" if "authorization" in headers else "this server needs a key"
            raise Refusal(AccessError(f"{problem}: pass key=, or set PACKSHOT_KEY"))
        if path not in _SEARCH_KEY_OPENS:
            error = AccessError("this call needs the write key, not the search key")
            raise Refusal(error, grpc.StatusCode.PERMISSION_DENIED)


def read_certificate(chain: Path, key: Path) -> Certificate:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(chain, key, password="")
    except ssl.SSLError as error:  # gRPC would only say that it cannot listen
        raise InvalidArgumentError(
            f"{chain} and {key} are not a PEM certificate and its unencrypted key"
        ) from error
    return Certificate(chain.read_bytes(), key.read_bytes())


def start_front(coordinator: "ServedCoordinator", access: Access, port: int) -> Server:
    def ingest(requests: Iterator[bytes]) -> Iterator[bytes]:
        return map(public.COMMITTED.dump, coordinator.ingest_uploads(map(public.UPLOAD.load, requests)))

    def backup(_: Iterator[bytes]) -> Iterator[bytes]:
        return (public.FILE_PART.dump(public.FilePart(part)) for part in coordinator.backup())

    def restore(requests: Iterator[bytes]) -> Iterator[bytes]:
        coordinator.restore(public.FILE_PART.load(request).content for request in requests)
        yield public.STATS.dump(coordinator.stats())

    handlers = {each.path: unary(each, getattr(coordinator, name)) for name, each in public.METHODS.items()}
    handlers |= {
        public.INGEST: streaming(ingest),
        public.BACKUP: streaming(backup),
        public.RESTORE: streaming(restore),
    }
    server = Server(handlers, access.guard, access.host, port, access.certificate, MAX_PUBLIC_MESSAGE)
    server.set_serving(True)
    return server
