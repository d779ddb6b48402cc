"""A replica behind gRPC. Every call needs the cluster's secret, on loopback too."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from packshot.proto.errors import AccessError, UnavailableError
from packshot.proto.rpc import MAX_SHARD_MESSAGE
from packshot.proto.serving import Refusal, Server, holds_key, unary
from packshot.shards.link import (
    CONTENTS_METHODS,
    PEER_METHODS,
    PLACE_HEADER,
    SHARD_METHODS,
    Credentials,
    Directory,
    Link,
)
from packshot.shards.replica import Creator, Replica


class ReplicaServer:
    def __init__(
        self,
        path: Path,
        place: int,
        index: int,
        epochs: Sequence[int],
        directory: Directory,
        credentials: Credentials,
        create: Creator,
        host: str = "127.0.0.1",
    ) -> None:
        """Listens on a free port, which the caller must enter in the directory."""
        self._place, self._secret = str(place), credentials.secret
        peers = [Link(place, other, directory, credentials) for other in range(len(epochs)) if other != index]
        replica = self.replica = Replica(path, index, epochs, peers, create)

        def on_disk(part: str, name: str) -> Callable[..., Any]:
            return lambda *arguments: getattr(getattr(replica.disk, part), name)(*arguments)

        def stamp() -> str:
            return replica.disk.journal.position.stamp

        handlers = {}
        for name, method in SHARD_METHODS.items():
            handlers[method.path] = unary(
                method, replica.write if name == "write" else on_disk("shard", name), stamp
            )
        for name, method in CONTENTS_METHODS.items():
            handlers[method.path] = unary(method, on_disk("contents", name))
        for name, method in PEER_METHODS.items():
            handlers[method.path] = unary(method, getattr(replica, name))
        self._server = Server(handlers, self._guard, host, 0, credentials.certificate, MAX_SHARD_MESSAGE)
        self.address = self._server.address
        replica.start(self._server.set_serving)

    def close(self) -> None:
        self._server.stop()
        self.replica.close()

    def _guard(self, path: str, headers: Mapping[str, Any]) -> None:
        if not holds_key(headers, self._secret):
            raise Refusal(AccessError("this is a shard's port, which needs the cluster's secret"))
        if headers.get(PLACE_HEADER) != self._place:  # it has got the port of a replica that died
            raise Refusal(UnavailableError(f"shard {self._place} has that address now"))
