"""Which machine holds which replica. Every machine keeps its replicas, and this map, in the same folder."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from packshot.proto.durable import make_folder, sync_folder
from packshot.proto.errors import CatalogError, ClusterError

SHARDS_FOLDER = "packshot-shards"  # primaries lie where an embedded catalog has its shards
CLUSTER_FOLDER = "packshot-cluster"
LOCAL = "local"  # the name of the only machine of a cluster whose Ray we start ourselves


@dataclass(frozen=True)
class Seat:
    machine: str
    epoch: int  # 0 for a primary that has been there from the start; see shards/replica.py


@dataclass(frozen=True)
class Layout:
    ray_address: str | None  # None: a Ray of our own, on this machine
    seats: list[list[Seat]]  # by shard, then by replica

    @property
    def replicas(self) -> int:
        return len(self.seats[0])

    def each_seat(self) -> Iterator[tuple[int, int, Seat]]:
        for place, seats in enumerate(self.seats):
            for index, seat in enumerate(seats):
                yield place, index, seat

    def with_replicas(self, replicas: int, machines: Sequence[str]) -> Layout:
        layout = replace(self, seats=[seats[:replicas] for seats in self.seats])
        for index in range(self.replicas, replicas):
            for place in range(len(self.seats)):
                layout = layout.reseated(place, index, layout.free_machine(place, index, machines))
        return layout

    def reseated(self, place: int, index: int, machine: str) -> Layout:
        """The clock makes the epoch higher than that of any folder left over from an earlier layout."""
        epoch = max(time.time_ns() // 1_000_000, *(seat.epoch + 1 for _, _, seat in self.each_seat()))
        seats = [list(each) for each in self.seats]
        seats[place][index : index + 1] = [Seat(machine, epoch)]
        return replace(self, seats=seats)

    def free_machine(self, place: int, index: int, machines: Sequence[str]) -> str:
        """The least loaded of those that hold no other replica of the shard."""
        if self.ray_address is None:
            return LOCAL
        twins = {seat.machine for other, seat in enumerate(self.seats[place]) if other != index}
        load = Counter(seat.machine for _, _, seat in self.each_seat())
        free = [machine for machine in machines if machine not in twins]
        if not free:
            raise ClusterError(
                f"replicas must lie on different machines, and all {len(machines)} that Ray has hold one of "
                f"shard {place}: add a machine, or wait for one with --machines"
            )
        return min(free, key=load.__getitem__)


def first_layout(ray_address: str | None, shards: int, machines: Sequence[str]) -> Layout:
    return Layout(ray_address, [[Seat(machines[place % len(machines)], 0)] for place in range(shards)])


def replica_path(folder: Path, place: int, index: int) -> Path:
    if index == 0:
        return folder / SHARDS_FOLDER / str(place)
    return folder / CLUSTER_FOLDER / "replicas" / f"{place}-{index}"


def layout_path(folder: Path) -> Path:
    return folder / CLUSTER_FOLDER / "layout.json"


def log_path(folder: Path, port: int) -> Path:
    return folder / CLUSTER_FOLDER / "logs" / f"coordinator-{port}.log"


def read_layout(folder: Path) -> Layout | None:
    path = layout_path(folder)
    try:
        stored = json.loads(path.read_bytes())
        return Layout(stored["ray_address"], [[Seat(**seat) for seat in each] for each in stored["seats"]])
    except FileNotFoundError, NotADirectoryError:
        return None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise CatalogError(f"cannot read {path} ({error}): copy it from another machine") from error


def write_layout(folder: Path, layout: Layout) -> None:
    write_whole(layout_path(folder), json.dumps(asdict(layout), indent=1).encode())


def write_whole(path: Path, content: bytes) -> None:
    """A reader, or a crash, sees the old content or the new."""
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def check_embedded_use(folder: Path, writing: bool) -> None:
    """A write that went round the cluster would reach one replica only."""
    layout = read_layout(folder)
    if layout and (writing or layout.ray_address is not None):
        raise CatalogError(
            f"the catalog in {folder} belongs to a cluster: use `packshot cluster up`, and then its --url"
        )
