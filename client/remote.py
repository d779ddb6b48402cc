"""The service for a catalog behind gRPC: one coordinator at a time, and the next when it fails."""

import builtins
import dataclasses
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import grpc

from packshot.client.images import PathLike
from packshot.cluster.checks import check_metadata, check_options, check_page, check_product_id
from packshot.cluster.consignment import Consignment
from packshot.proto import public
from packshot.proto.backup_file import count_products, read_parts, write_backup
from packshot.proto.errors import (
    CatalogError,
    DeadlineError,
    ImageError,
    InvalidArgumentError,
    OverloadedError,
    PackshotError,
    ShardUnavailableError,
    UnavailableError,
)
from packshot.proto.filters import Filter
from packshot.proto.requests import ImageData, NewImage, Removal, Row, SearchOptions, Upload
from packshot.proto.results import (
    CatalogStats,
    Committed,
    IngestReport,
    Metadata,
    Product,
    SearchResult,
)
from packshot.proto.rpc import MAX_PUBLIC_MESSAGE, Trust, error_of, key_header, open_channel

DEFAULT_PORT = 7400
PAUSES = (0.05, 0.1, 0.2, 0.5)  # seconds between rounds of attempts; the last one repeats

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)


class _Server:
    def __init__(self, address: str, trust: Trust | None) -> None:
        found = _ADDRESS.fullmatch(address.strip())
        if not found or not 0 < int(found[2] or DEFAULT_PORT) < 1 << 16:
            raise InvalidArgumentError(f"an address is HOST:PORT, such as localhost:7400, not {address!r}")
        self.address = f"{found[1]}:{found[2] or DEFAULT_PORT}"
        self.channel: Any = open_channel(self.address, trust, MAX_PUBLIC_MESSAGE)
        self.stubs: dict[str, Any] = {
            name: self.channel.unary_unary(method.path) for name, method in public.METHODS.items()
        }


class RemoteService:
    """Implements `Service`. It checks arguments itself, since a bad one may not survive the wire."""

    def __init__(
        self, addresses: Sequence[str], key: str | None, trust: Trust | None, timeout: float, retry: float
    ) -> None:
        if not addresses:
            raise InvalidArgumentError("connect needs at least one address")
        if key and not (key.isascii() and key.isprintable()):
            raise InvalidArgumentError("a key holds printable ASCII characters only")
        self._servers = [_Server(address, trust) for address in addresses]
        self._headers = (key_header(key),) if key else ()
        self._timeout, self._retry = timeout, retry
        self._current = 0
        self._reached = False
        self._closed = threading.Event()

    def search(self, image: ImageData, options: SearchOptions) -> SearchResult:
        check_options(options)
        result: SearchResult = self._call("search", image, options)
        return result

    def add(self, product_id: str, images: Sequence[NewImage], metadata: Metadata, replace: bool) -> Product:
        check_product_id(product_id)
        check_metadata(metadata)
        product: Product = self._call("add", product_id, images, metadata, replace)
        return product

    def get(self, product_id: str) -> Product | None:
        check_product_id(product_id)
        product: Product | None = self._call("get", product_id)
        return product

    def picture(self, product_id: str, image_id: str) -> bytes | None:
        check_product_id(product_id)
        picture: bytes | None = self._call("picture", product_id, image_id)
        return picture

    def list(self, after: str | None, limit: int, filter: Filter | None) -> builtins.list[Product]:
        check_page(after, limit, filter)
        return list(self._call("list", after, limit, filter))

    def update(self, product_id: str, metadata: Metadata, replace: bool) -> Product | None:
        check_product_id(product_id)
        check_metadata(metadata)
        product: Product | None = self._call("update", product_id, metadata, replace)
        return product

    def prune(self, removals: Sequence[Removal]) -> None:
        self._call("prune", removals)

    def delete(self, product_id: str) -> bool:
        check_product_id(product_id)
        return bool(self._call("delete", product_id))

    def stats(self) -> CatalogStats:
        stats: CatalogStats = self._call("stats")
        return stats

    def ingest(self, rows: Sequence[Row], advance: Callable[[int], None]) -> IngestReport:
        """Uploads the files. After a failure it goes on from the first row that is not yet committed."""
        consignment = Consignment(rows, advance)

        def attempt(server: _Server) -> None:
            def deliver(uploads: Iterator[bytes]) -> Iterator[Committed]:
                responses = server.channel.stream_stream(public.INGEST)(uploads, metadata=self._headers)
                try:
                    for response in responses:
                        self._reached = True
                        yield public.COMMITTED.load(response)
                finally:
                    responses.cancel()

            consignment.send(_packed, deliver)

        self._persist(attempt, writes=True, progress=lambda: consignment.done)
        return consignment.report()

    def backup(self, path: Path) -> int:
        def attempt(server: _Server) -> int:
            def content() -> Iterator[bytes]:
                responses = server.channel.unary_stream(public.BACKUP)(b"", metadata=self._headers)
                return (public.FILE_PART.load(response).content for response in responses)

            return write_backup(path, content)

        return self._persist(attempt, writes=False)

    def restore(self, path: Path) -> None:
        count_products(path)  # a damaged file must not be half loaded

        def attempt(server: _Server) -> None:
            parts = (public.FILE_PART.dump(public.FilePart(part)) for part in read_parts(path))
            server.channel.stream_unary(public.RESTORE)(parts, metadata=self._headers)

        self._persist(attempt, writes=True)

    def close(self) -> None:
        self._closed.set()
        for server in self._servers:
            server.channel.close()

    def _call(self, name: str, *arguments: Any) -> Any:
        method = public.METHODS[name]
        request = method.request.dump(
            arguments, **{"request_id": uuid.uuid4().hex} if method.takes_id else {}
        )
        _check_size(request)
        deadline = time.monotonic() + self._timeout

        def attempt(server: _Server) -> bytes:
            response: bytes = server.stubs[name](request, deadline - time.monotonic(), self._headers)
            return response

        return method.result_of(self._persist(attempt, method.takes_id, deadline))[0]

    def _persist[Result](
        self,
        attempt: Callable[[_Server], Result],
        writes: bool,
        deadline: float = float("inf"),
        progress: Callable[[], int] = int,
    ) -> Result:
        """Try each coordinator, and go round again until `retry` seconds have passed without progress.

        Two failures are reported after one round: a read of a missing shard, and servers that have
        never answered, whose addresses are probably wrong.
        """
        rounds, reached, give_up = 0, -1, 0.0
        while True:
            errors: list[PackshotError] = []
            first = self._current
            for turn in range(len(self._servers)):
                number = (first + turn) % len(self._servers)
                try:
                    result = self._attempt(attempt, self._servers[number])
                except UnavailableError as error:
                    self._current = (number + 1) % len(self._servers)
                    if isinstance(error, DeadlineError):
                        raise
                    self._reached |= isinstance(error, OverloadedError)
                    errors.append(error)
                else:
                    self._current, self._reached = number, True
                    return result
            if progress() > reached:
                rounds, reached, give_up = 0, progress(), min(time.monotonic() + self._retry, deadline)
            pause = PAUSES[min(rounds, len(PAUSES) - 1)]
            of_shard = next((error for error in errors if isinstance(error, ShardUnavailableError)), None)
            if not (writes if of_shard else self._reached) or time.monotonic() + pause >= give_up:
                busy = any(isinstance(error, OverloadedError) for error in errors)
                raise of_shard or (OverloadedError if busy else UnavailableError)("; ".join(map(str, errors)))
            rounds += 1
            self._closed.wait(pause)

    def _attempt[Result](self, attempt: Callable[[_Server], Result], server: _Server) -> Result:
        try:
            if not self._closed.is_set():
                return attempt(server)
        except grpc.RpcError as failure:
            if not self._closed.is_set():
                raise error_of(failure, server.address) from None
        except ValueError:  # what gRPC says of a channel that another thread has just closed
            if not self._closed.is_set():
                raise
        raise CatalogError("the client is closed")


def trust_in(tls: bool | PathLike) -> Trust | None:
    if isinstance(tls, bool):
        return Trust() if tls else None
    try:
        return Trust(Path(tls).read_bytes())
    except OSError as error:
        raise InvalidArgumentError(f"cannot read the certificate {tls}: {error.strerror}") from error


def _packed(upload: Upload) -> bytes:
    check_product_id(upload.row.product_id)
    check_metadata(upload.row.metadata)
    request = public.UPLOAD.dump(Upload(dataclasses.replace(upload.row, origin=""), upload.content))
    _check_size(request)
    return request


def _check_size(request: bytes) -> None:
    if len(request) > MAX_PUBLIC_MESSAGE:
        raise ImageError(f"a server takes {MAX_PUBLIC_MESSAGE >> 20} MB at a time, not {len(request) >> 20}")
