"""A coordinator's front: its public gRPC service and its HTTP API, on the same keys, threads and metrics."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from packshot.cluster.access import Access
from packshot.cluster.admission import BACKLOG, Turnstile
from packshot.cluster.metrics import Metrics
from packshot.cluster.request_log import GrpcRecorder, note, operation_of
from packshot.cluster.served import ServedCoordinator
from packshot.proto import public
from packshot.proto.requests import ImageData, NewImage, SearchOptions
from packshot.proto.results import Metadata, Product, SearchResult
from packshot.proto.rpc import MAX_PUBLIC_MESSAGE
from packshot.proto.serving import MAX_CALLS, Handler, Server, streaming, unary


class Front:
    def __init__(
        self,
        coordinator: ServedCoordinator,
        access: Access,
        port: int,
        http_port: int | None = None,
        folder: Path | None = None,
    ) -> None:
        """Starts serving; without `http_port`, gRPC only. Port 0 takes a free one.

        `folder` is the catalog's, for the metric of free space.
        """
        self.coordinator, self.access = coordinator, access
        # Apart, so that additions that wait for a replica hold up no search.
        self.searches, self._additions = Turnstile(), Turnstile()
        self.metrics = Metrics(lambda: coordinator.shards, folder, [self.searches, self._additions])
        self.workers = ThreadPoolExecutor(MAX_CALLS, "packshot-worker")  # so that a refusal finds a thread
        handlers = self._handlers()
        self._grpc = Server(
            handlers,
            self._guard,
            access.host,
            port,
            access.certificate,
            MAX_PUBLIC_MESSAGE,
            self.workers,
            [GrpcRecorder(handlers, self.metrics)],
            backlog=BACKLOG,
        )
        self.address, self.port = self._grpc.address, self._grpc.port
        self._http = None
        if http_port is not None:
            from packshot.cluster.http_api import make_app
            from packshot.cluster.http_server import HttpServer

            try:
                self._http = HttpServer(make_app(self), access.host, http_port, access.certificate)
            except BaseException:
                self._grpc.stop()
                raise
        self.url = self._http.url if self._http else None
        self._grpc.set_serving(True)

    def search(self, image: ImageData, options: SearchOptions) -> SearchResult:
        with self.searches.turn():
            result = self.coordinator.search(image, options)
        self.metrics.count_search(result)
        note(status=result.status, product_id=result.best and result.best.product_id)
        return result

    def add(self, product_id: str, images: Sequence[NewImage], metadata: Metadata, replace: bool) -> Product:
        with self._additions.turn():
            return self.coordinator.add(product_id, images, metadata, replace)

    def stop(self, grace: float = 0) -> None:
        """Running calls get `grace` seconds, and have ended when this returns."""
        self._grpc.set_serving(False)
        if self._http:
            self._http.stop(grace)
        self._grpc.stop(grace)

    def _guard(self, path: str, headers: Mapping[str, Any]) -> None:
        self.access.check(operation_of(path), headers, "pass key=, or set PACKSHOT_KEY")

    def _handlers(self) -> dict[str, Handler]:
        coordinator = self.coordinator

        def ingest(requests: Iterator[bytes]) -> Iterator[bytes]:
            return map(public.COMMITTED.dump, coordinator.ingest_uploads(map(public.UPLOAD.load, requests)))

        def backup(_: Iterator[bytes]) -> Iterator[bytes]:
            return (public.FILE_PART.dump(public.FilePart(part)) for part in coordinator.backup())

        def restore(requests: Iterator[bytes]) -> Iterator[bytes]:
            coordinator.restore(public.FILE_PART.load(request).content for request in requests)
            yield public.STATS.dump(coordinator.stats())

        handlers = {
            each.path: unary(each, getattr(self if name in ("search", "add") else coordinator, name))
            for name, each in public.METHODS.items()
        }
        return handlers | {
            public.INGEST: streaming(ingest),
            public.BACKUP: streaming(backup),
            public.RESTORE: streaming(restore),
        }
