"""A coordinator's front: its public gRPC service and its HTTP API, on the same keys, threads and metrics."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from packshot.cluster.access import Access
from packshot.cluster.metrics import Metrics, Workers
from packshot.cluster.request_log import GrpcRecorder, note, operation_of
from packshot.cluster.served import ServedCoordinator
from packshot.proto import public
from packshot.proto.requests import ImageData, SearchOptions
from packshot.proto.results import SearchResult
from packshot.proto.rpc import MAX_PUBLIC_MESSAGE
from packshot.proto.serving import Handler, Server, streaming, unary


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
        self.metrics = Metrics(lambda: coordinator.shards, folder)
        self.workers = Workers(self.metrics)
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
        result = self.coordinator.search(image, options)
        self.metrics.count_search(result)
        note(status=result.status, product_id=result.best and result.best.product_id)
        return result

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
            each.path: unary(each, self.search if name == "search" else getattr(coordinator, name))
            for name, each in public.METHODS.items()
        }
        return handlers | {
            public.INGEST: streaming(ingest),
            public.BACKUP: streaming(backup),
            public.RESTORE: streaming(restore),
        }
