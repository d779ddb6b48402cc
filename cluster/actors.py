"""What runs under Ray: an actor for each replica and each coordinator, which Ray restarts when it dies.

They talk gRPC to each other. Ray's key-value store tells them where each replica listens now.
The engine is imported inside them only, so that the commands that manage them start quickly.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import TYPE_CHECKING

import ray
from ray.experimental import internal_kv

from packshot.cluster.access import Access
from packshot.cluster.layout import Layout, log_path, replica_path
from packshot.cluster.ports import Ports
from packshot.proto.errors import UnavailableError
from packshot.shards.link import Credentials

if TYPE_CHECKING:
    from packshot.cluster.ray_ingestion import RayPreparer
    from packshot.shards.remote import RemoteShard

LOG_BYTES, LOG_FILES = 20 << 20, 5  # of each coordinator

_log = logging.getLogger("packshot")


@dataclass(frozen=True)
class Setup:
    """What all the actors of one cluster share."""

    folder: Path
    namespace: str
    credentials: Credentials

    def address_of(self, place: int, index: int) -> str | None:
        stored = internal_kv._internal_kv_get(f"{place}-{index}", namespace=self.namespace)
        return stored.decode() if stored else None

    def announce(self, place: int, index: int, address: str) -> None:
        internal_kv._internal_kv_put(f"{place}-{index}", address, namespace=self.namespace)

    def shards(self, layout: Layout) -> list[RemoteShard]:
        from packshot.shards.remote import CACHE_BYTES, RemoteShard

        count = len(layout.seats)
        return [
            RemoteShard(place, layout.replicas, self.address_of, self.credentials, CACHE_BYTES // count)
            for place in range(count)
        ]


@dataclass(frozen=True)
class Report:
    """An actor about itself."""

    state: str  # "serving", "starting", "failed" or "down", or another of a replica's conditions
    cause: str = ""
    pid: int | None = None
    address: str | None = None
    writes: int | None = None  # a replica's; twins that agree are level
    images: int | None = None
    url: str | None = None  # a coordinator's, for HTTP


class ReplicaActor:
    def __init__(self, setup: Setup, place: int, index: int, epochs: list[int]) -> None:
        from packshot.cluster.catalog import create_shard
        from packshot.shards.server import ReplicaServer

        self._setup = setup
        self._server = ReplicaServer(
            replica_path(setup.folder, place, index),
            place,
            index,
            epochs,
            setup.address_of,
            setup.credentials,
            lambda path, values: create_shard(path, values, place),
            ray.util.get_node_ip_address(),
        )
        setup.announce(place, index, self._server.address)

    def report(self) -> Report:
        replica = self._server.replica
        state = replica.state([])
        images = replica.disk.shard.stats().images if state.whole else None
        return Report(state.condition, state.cause, os.getpid(), self._server.address, state.sequence, images)

    def setup(self) -> Setup:
        return self._setup


class CoordinatorActor:
    def __init__(self, setup: Setup, layout: Layout, access: Access, ports: Ports) -> None:
        os.environ.pop("OMP_NUM_THREADS", None)  # Ray allows an actor without CPUs one thread
        self._report = Report("starting", "it is starting", os.getpid())
        self._preparer: RayPreparer | None = None
        handle = ray.get_runtime_context().current_actor
        threading.Thread(target=self._start, args=[setup, layout, access, ports, handle], daemon=True).start()

    def report(self) -> Report:
        return self._report

    def next_uploads(self, job: str) -> list[bytes]:
        assert self._preparer
        return self._preparer.next_uploads(job)

    def _start(self, setup: Setup, layout: Layout, access: Access, ports: Ports, handle: object) -> None:
        from packshot.cluster.front import Front
        from packshot.cluster.ray_ingestion import RayPreparer
        from packshot.cluster.served import ServedCoordinator

        _log_requests(log_path(setup.folder, ports.grpc))
        shards, coordinator = setup.shards(layout), None
        self._preparer = RayPreparer(handle)
        while True:
            try:
                coordinator = coordinator or ServedCoordinator.remote(shards, self._preparer.prepare)
                self._server = Front(coordinator, access, ports.grpc, ports.http, setup.folder)
            except UnavailableError as error:
                self._report = Report("starting", str(error), os.getpid())
                time.sleep(0.2)
            except Exception as error:
                _log.exception("The coordinator cannot start")
                self._report = Report("failed", str(error), os.getpid())
                time.sleep(2)
            else:
                self._report = Report("serving", "", os.getpid(), self._server.address, url=self._server.url)
                return


def _log_requests(path: Path) -> None:
    """Not among Ray's logs, which are hard to find and go when it stops."""
    from packshot.cluster.request_log import log_requests_to

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        log_requests_to(RotatingFileHandler(path, maxBytes=LOG_BYTES, backupCount=LOG_FILES - 1))
    except OSError as error:  # a machine without replicas need not have the catalog's folder
        _log.warning("Requests are logged to Ray's log: %s", error)
        log_requests_to(logging.StreamHandler())


def found_shard(folder: Path, place: int, values: Mapping[str, bytes]) -> None:
    """Makes a primary's empty shard, unless an interrupted start has made it already."""
    from packshot.cluster.catalog import create_shard
    from packshot.shards.local import LocalShard
    from packshot.shards.store import ShardExistsError

    path = replica_path(folder, place, 0)
    try:
        create_shard(path, values, place).close()
    except ShardExistsError:
        with LocalShard.open(path) as shard:
            if shard.value("settings") != values["settings"]:
                raise ShardExistsError(
                    f"{path} on {socket.gethostname()} belongs to another catalog"
                ) from None


def set_aside(folder: Path, place: int, index: int) -> str | None:
    """What a repair finds in a replica's place is kept, under another name."""
    path = replica_path(folder, place, index)
    if not path.exists():
        return None
    return str(path.rename(path.with_name(f"{path.name}.replaced-{time.time_ns() // 1_000_000}")))
