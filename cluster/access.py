"""Who may call a coordinator, over gRPC and HTTP alike."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from packshot.proto.errors import AccessError, InvalidArgumentError
from packshot.proto.serving import Certificate, Refusal, holds_key, is_loopback

SEARCH_KEY, WRITE_KEY = "PACKSHOT_SEARCH_KEY", "PACKSHOT_WRITE_KEY"  # environment variables
SHORTEST_KEY = 16

_SEARCH_KEY_OPENS = {"search", "preview", "get", "list", "picture", "stats", "metrics"}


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

    @property
    def keyless(self) -> bool:
        return not self.write_key

    def check(self, operation: str, headers: Mapping[str, Any], advice: str) -> None:
        """Raises Refusal. `advice` says how a caller of this protocol sends a key."""
        if self.keyless or holds_key(headers, self.write_key):
            return
        if not holds_key(headers, self.search_key):
            problem = "the key is wrong" if "authorization" in headers else "this server needs a key"
            raise Refusal(AccessError(f"{problem}: {advice}"))
        if operation not in _SEARCH_KEY_OPENS:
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
