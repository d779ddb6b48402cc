"""The way to one replica, wherever it runs now, and the methods that it answers."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import grpc

from packshot.proto.errors import PackshotError, UnavailableError
from packshot.proto.rpc import (
    MAX_SHARD_MESSAGE,
    Method,
    Trust,
    error_of,
    key_header,
    methods_of,
    open_channel,
)
from packshot.proto.serving import Certificate
from packshot.proto.v1 import shard_pb2
from packshot.shards.contents import Contents
from packshot.shards.interface import Shard, Write

PLACE_HEADER = "packshot-shard"
CERTIFICATE_NAME = "packshot-shard"

# Given a shard's place and a replica's index: its address, or None if it has not started.
Directory = Callable[[int, int], str | None]


@dataclass(frozen=True)
class ReplicaState:
    # "behind" serves too: it has every acknowledged write, and is fetching one that was not acknowledged.
    condition: Literal["serving", "behind", "copying", "failed", "replaced"]
    cause: str  # why it does not serve
    sequence: int  # the number of its last write
    epochs: list[int]  # the newest that it knows of each of the shard's replicas

    @property
    def whole(self) -> bool:
        return self.condition in ("serving", "behind")


class Peer(Protocol):
    def state(self, epochs: Sequence[int]) -> ReplicaState:
        """`epochs` are the newest that the caller knows, if it is a replica."""

    def apply(self, writes: Sequence[Write], sequence: int, epoch: int) -> None:
        """Commit the write with this number, from the primary of this epoch."""


_SERVICES = shard_pb2.DESCRIPTOR.services_by_name
SHARD_METHODS = methods_of(_SERVICES["Shard"], Shard)
CONTENTS_METHODS = methods_of(_SERVICES["Contents"], Contents)
PEER_METHODS = methods_of(_SERVICES["Peer"], Peer)
METHODS = SHARD_METHODS | CONTENTS_METHODS | PEER_METHODS


@dataclass(frozen=True)
class Credentials:
    """What every member of one cluster holds."""

    secret: str = field(repr=False)
    certificate: Certificate | None = None  # made out to CERTIFICATE_NAME; with it, traffic is encrypted


class Link:
    def __init__(self, place: int, index: int, directory: Directory, credentials: Credentials) -> None:
        self.place, self.index = place, index
        self._directory = directory
        certificate = credentials.certificate
        self._trust = Trust(certificate.chain, CERTIFICATE_NAME) if certificate else None
        self._headers = (key_header(credentials.secret), (PLACE_HEADER, str(place)))
        self._lock = threading.Lock()
        self._address = ""
        self._channel: grpc.Channel | None = None
        self._stubs: dict[str, Any] = {}
        self._doubted = True

    def ask(self, name: str, *arguments: Any, timeout: float) -> Any:
        method = METHODS[name]
        return method.result_of(self.send(method, method.request.dump(arguments), timeout))[0]

    def send(self, method: Method, request: bytes, timeout: float) -> bytes:
        started = time.monotonic()
        stub, address = self._stub(method), self._address
        try:
            response: bytes = stub(request, timeout, self._headers)
        except grpc.RpcError as failure:
            error = self.error(failure)
            if type(error) is UnavailableError and self._locate() != address:
                return self.send(method, request, timeout - (time.monotonic() - started))
            raise error from None
        return response

    def start(self, method: Method, request: bytes, timeout: float) -> grpc.Future[bytes]:
        """`send` without waiting. Hand the future's exception to `error`."""
        self._locate()  # this is for when something has gone wrong
        future: grpc.Future[bytes] = self._stub(method).future(request, timeout, self._headers)
        return future

    def error(self, failure: grpc.RpcError) -> PackshotError:
        error = error_of(failure, self._address)
        if isinstance(error, UnavailableError) or failure.code() == grpc.StatusCode.UNIMPLEMENTED:
            self._doubted = True  # a restarted replica has another port
            return error if isinstance(error, UnavailableError) else UnavailableError(str(error))
        return error

    def close(self) -> None:
        if self._channel:
            self._channel.close()

    def _stub(self, method: Method) -> Any:
        if self._doubted:
            self._locate()
        return self._stubs[method.path]

    def _locate(self) -> str:
        address = self._directory(self.place, self.index)
        if not address:
            raise UnavailableError("it has not started")
        with self._lock:
            if address != self._address:  # the old channel closes when its last call lets go of it
                channel = self._channel = open_channel(address, self._trust, MAX_SHARD_MESSAGE)
                self._stubs = {each.path: channel.unary_unary(each.path) for each in METHODS.values()}
                self._address = address
            self._doubted = False
        return address
