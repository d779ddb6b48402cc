"""`packshot cluster up`, `status`, `down` and `repair`. Ray reads its settings when it is imported, so one
process manages one cluster, and imports Ray through `_connected` only."""

import fcntl
import logging
import os
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packshot.cluster import local_ray
from packshot.cluster.access import Access
from packshot.cluster.layout import (
    CLUSTER_FOLDER,
    SHARDS_FOLDER,
    Layout,
    first_layout,
    layout_path,
    read_layout,
    write_whole,
)
from packshot.cluster.status import ClusterStatus, ReplicaStatus
from packshot.proto.backup_file import count_products, read_parts
from packshot.proto.errors import ClusterError, InvalidArgumentError, UnavailableError
from packshot.proto.packing import pack, unpack
from packshot.proto.requests import CatalogOptions

if TYPE_CHECKING:
    from packshot.cluster.actors import Setup
    from packshot.cluster.deployment import Deployment

PORT_STEP = 2  # between the coordinators of one machine
POLL_SECONDS = 0.2

_log = logging.getLogger("packshot")


@dataclass(frozen=True)
class UpOptions:
    catalog: CatalogOptions = field(default_factory=CatalogOptions)
    replicas: int | None = None  # None: as before, or 1
    coordinators: int = 1
    access: Access = field(default_factory=Access)
    port: int = 7400  # 0 takes free ones
    http_port: int = 7401
    shard_tls: bool = False
    ray_address: str | None = None  # None: as before, or a Ray of our own
    machines: int = 1  # wait for this many before placing anything
    restore: Path | None = None  # a backup from which to make the catalog
    wait: float = 300  # seconds


def up(folder: Path, options: UpOptions) -> ClusterStatus:
    """Returns when everything serves. A cluster that is running already is left as it is."""
    with _in_charge(folder), ExitStack() as stack:
        known = read_layout(folder)
        ray_address = options.ray_address or (known.ray_address if known else None)
        if known and (ray_address is None) != (known.ray_address is None):
            raise ClusterError(f"the catalog in {folder} lies on this machine only. {_MOVING}")
        shards, values = _catalog(folder, known, options)
        undo = stack.enter_context(ExitStack())
        if ray_address is None and not local_ray.keeper_of(folder):
            undo.callback(_down, folder)
            local_ray.start(folder)
        cluster = stack.enter_context(_connected(folder, ray_address))
        if known and cluster.names():
            if options.restore or options.replicas not in (None, known.replicas):
                raise ClusterError(f"the cluster of {folder} is running: take it down first")
            _log.warning("The cluster is running already, with the settings that it was started with.")
        else:
            with ExitStack() as started:
                started.callback(lambda: cluster.kill(cluster.names()))
                known = _place(cluster, known, ray_address, shards, values, options)
                setup = _start(cluster, known, options)
                _wait(cluster, known, options.wait)
                _finish(setup, known, options)
                started.pop_all()
        undo.pop_all()
        running = _wait(cluster, known, 0)
        if not running.healthy:
            raise ClusterError(f"the cluster runs, but not all of it serves: {running.problems()}")
        return running


def status(folder: Path) -> ClusterStatus:
    layout = read_layout(folder)
    if layout is None:
        if not (folder / SHARDS_FOLDER).is_dir():
            raise ClusterError(f"there is no cluster in {folder}")
        return ClusterStatus(False, [], [])
    if layout.ray_address is None and not local_ray.keeper_of(folder):
        seats = layout.each_seat()
        return ClusterStatus(False, [ReplicaStatus(p, i, s.machine, "down", "") for p, i, s in seats], [])
    with _connected(folder, layout.ray_address) as cluster:
        return cluster.status(layout)


def down(folder: Path) -> bool:
    """Stops the actors, and Ray if it is ours. The data stays. False if nothing was running."""
    if not (folder / CLUSTER_FOLDER).is_dir():
        return status(folder).running
    with _in_charge(folder):
        return _down(folder)


def _down(folder: Path) -> bool:
    layout = read_layout(folder)
    if layout and layout.ray_address:
        with _connected(folder, layout.ray_address) as cluster:
            cluster.kill(names := cluster.names())
        return bool(names)
    stopped = local_ray.stop(folder)
    if layout and layout.replicas == 1 and not _unfounded(folder).exists():
        layout_path(folder).unlink()  # what is left is an embedded catalog like any other
    return stopped


def repair(
    folder: Path, only: tuple[int, int] | None, wait: float, say: Callable[[str], None]
) -> ClusterStatus:
    """Rebuilds from their twins the replicas that stay down or have failed, or else the one named."""
    layout = read_layout(folder)
    if layout is None:
        raise ClusterError(f"no cluster is running in {folder}")
    with _in_charge(folder), _connected(folder, layout.ray_address) as cluster:
        from packshot.cluster.actors import set_aside

        layout = read_layout(folder) or layout
        if not cluster.names():
            raise ClusterError(f"no cluster is running in {folder}")
        found = _wait(cluster, layout, 0 if only else wait).replicas
        lost = [r for r in found if ((r.shard, r.replica) == only if only else r.state in _LOST)]
        if only and not lost:
            raise InvalidArgumentError(f"there is no shard {only[0]} replica {only[1]}")
        machines = cluster.answering(cluster.storage_machines()) if lost else []
        hopeless = []
        for each in lost:
            place, index = each.shard, each.replica
            twins = [r for r in found if r.shard == place and r.state == "serving" and r not in lost]
            if not twins:
                hopeless.append(place)
                continue
            machine = (
                each.machine if each.machine in machines else layout.free_machine(place, index, machines)
            )
            setup = cluster.setup_from(place, twins[0].replica)
            layout = layout.reseated(place, index, machine)
            cluster.save(layout, machines)
            cluster.kill_replica(place, index)
            if kept := cluster.run_on(machine, set_aside, folder, place, index):
                say(f"Its old files are now in {kept} on {machine}; delete them when all is well")
            cluster.start_replica(setup, layout, place, index)
            say(f"Rebuilding {each.name} on {machine} from replica {twins[0].replica}")
        if hopeless:
            raise ClusterError(
                f"shard {hopeless[0]} has no replica to copy from: bring one back, or restore a backup"
            )
        after = _wait(cluster, layout, UpOptions.wait if lost else 0)
        if any(each.state != "serving" for each in after.replicas):
            raise ClusterError(f"not all replicas serve: {after.problems()}")
        return after


_LOST = ("down", "failed", "replaced")
_MOVING = "To move it, make a backup and start a cluster in another folder with --restore"


def _catalog(folder: Path, known: Layout | None, options: UpOptions) -> tuple[int, dict[str, bytes] | None]:
    """The number of shards and, for a catalog that has yet to be made, its values."""
    from packshot.cluster import backup, catalog

    asked = options.catalog
    if known and _unfounded(folder).exists():
        return len(known.seats), unpack(_unfounded(folder).read_bytes())
    if not known and not (folder / SHARDS_FOLDER).is_dir():
        values = (
            backup.restored_values(options.restore, asked) if options.restore else catalog.new_values(asked)
        )
        return catalog.settings_in(values).shards, values
    if options.restore:  # which will be refused unless the catalog is empty, or half restored
        count_products(options.restore)
    if known:
        if asked.shards not in (None, len(known.seats)):
            raise InvalidArgumentError(
                f"the catalog has {len(known.seats)} shards, not {asked.shards}. {_MOVING}"
            )
        return len(known.seats), None
    shards = catalog.open_shards(folder, False, asked)
    for shard in shards:
        shard.close()
    return len(shards), None


def _place(
    cluster: Deployment,
    known: Layout | None,
    ray_address: str | None,
    shards: int,
    values: dict[str, bytes] | None,
    options: UpOptions,
) -> Layout:
    """Decides where the replicas lie, and makes the shards of a new catalog."""
    from packshot.cluster.actors import found_shard

    folder, deadline = cluster.folder, time.monotonic() + options.wait
    while len(machines := cluster.storage_machines()) < options.machines:
        if ray_address is None or time.monotonic() > deadline:
            raise ClusterError(
                f"the Ray cluster has {len(machines)} machines for shards, not {options.machines}"
            )
        time.sleep(POLL_SECONDS)
    if not known and not values and len(cluster.machines()) > 1:
        raise ClusterError(f"the catalog in {folder} lies on this machine only. {_MOVING}")
    layout = replace(known, ray_address=ray_address) if known else first_layout(ray_address, shards, machines)
    layout = layout.with_replicas(options.replicas or layout.replicas, machines)
    if ray_address is None and layout.replicas > 1:
        _log.warning("All replicas are on this machine: they outlive a process, but not the disk.")
    if values:
        write_whole(_unfounded(folder), pack(values))
    cluster.save(layout, machines)
    if values:
        for place, seats in enumerate(layout.seats):
            if ray_address is None:
                found_shard(folder, place, values)
            else:
                cluster.run_on(seats[0].machine, found_shard, folder, place, values)
        _unfounded(folder).unlink()
    return layout


def _start(cluster: Deployment, layout: Layout, options: UpOptions) -> Setup:
    from packshot.cluster.actors import Setup
    from packshot.cluster.certificate import self_signed
    from packshot.cluster.ports import Ports, free_ports
    from packshot.shards.link import Credentials

    credentials = Credentials(secrets.token_hex(32), self_signed() if options.shard_tls else None)
    setup = Setup(cluster.folder, cluster.namespace, credentials)
    for place, index, _ in layout.each_seat():
        setup.announce(place, index, "")  # an earlier run's address may be anyone's now
    for place, index, _ in layout.each_seat():
        cluster.start_replica(setup, layout, place, index)
    machines = [machine.name for machine in cluster.machines()]
    promised: set[int] = set()
    for number in range(options.coordinators):
        earlier, turn = divmod(number, len(machines))
        asked = options.port, options.http_port
        ports = Ports(*(port and port + PORT_STEP * earlier for port in asked))
        if 0 in ports:
            free = cluster.run_on(machines[turn], free_ports, options.access.host, {*promised, *ports})
            ports = Ports(ports.grpc or free.grpc, ports.http or free.http)
        promised.update(ports)
        cluster.start_coordinator(setup, layout, number, machines[turn], options.access, ports)
    return setup


def _wait(cluster: Deployment, layout: Layout, seconds: float) -> ClusterStatus:
    """Until all serve, or nothing is to be gained by waiting. A copy may take as long as it needs."""
    deadline = time.monotonic() + seconds
    while True:
        now = cluster.status(layout)
        if failed := [each for each in now.coordinators if each.state == "failed" and seconds]:
            raise ClusterError(f"the coordinator on {failed[0].machine} cannot start: {failed[0].cause}")
        states = Counter(each.state for each in now.members)
        served = {each.shard for each in now.replicas if each.state == "serving"}
        copying = any(each.state == "copying" and each.shard in served for each in now.replicas)
        stuck = states["serving"] + states["failed"] == len(now.members)
        if stuck or (time.monotonic() >= deadline and not (copying and seconds)):
            return now
        time.sleep(POLL_SECONDS)


def _finish(setup: Setup, layout: Layout, options: UpOptions) -> None:
    """What needs the shards running."""
    from packshot.cluster import backup, catalog
    from packshot.cluster.shard_set import ShardSet

    shards: list[Any] = setup.shards(layout)
    with closing(ShardSet(shards)) as together:
        if options.restore:
            backup.restore_running(together, read_parts(options.restore))
        with suppress(UnavailableError):  # `up` reports that in more detail
            catalog.check_agreement(together, options.catalog)
            if together.value(backup.RESTORING):
                _log.warning(
                    "Products are missing, as a restore was interrupted: run `packshot restore` again."
                )


def _unfounded(folder: Path) -> Path:
    """Holds a new catalog's values until all its shards exist, so that a start can be repeated."""
    return folder / CLUSTER_FOLDER / "new-catalog"


@contextmanager
def _in_charge(folder: Path) -> Iterator[None]:
    path = folder / CLUSTER_FOLDER / "lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ClusterError(f"another `packshot cluster` command is at work on {folder}") from None
        yield


@contextmanager
def _connected(folder: Path, ray_address: str | None) -> Iterator[Deployment]:
    if ray_address is None:
        keeper = local_ray.keeper_of(folder)
        if not (keeper and keeper.address):
            raise ClusterError(f"no cluster is running in {folder}")
        os.environ.pop("RAY_AUTH_TOKEN", None)
        os.environ.update(local_ray.driver_settings(folder))
        ray_address = keeper.address
    elif ray_address == "local" or "://" in ray_address:
        raise InvalidArgumentError(
            '--ray-address is "auto" or the head\'s HOST:PORT, on a machine of the cluster'
        )
    os.environ.update(local_ray.QUIET)

    import ray

    from packshot.cluster.deployment import Deployment

    try:
        ray.init(address=ray_address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise ClusterError(f"cannot join Ray at {ray_address}: {error}") from error
    try:
        yield Deployment(folder)
    finally:
        ray.shutdown()
