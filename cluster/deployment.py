"""One catalog's actors, as a Ray driver sees them: start, ask and kill."""

import hashlib
import ipaddress
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from packshot.cluster.access import Access
from packshot.cluster.actors import CoordinatorActor, ReplicaActor, Report, Setup
from packshot.cluster.layout import Layout, write_layout
from packshot.cluster.local_ray import MACHINE_LABEL
from packshot.cluster.ports import Ports
from packshot.cluster.status import ClusterStatus, CoordinatorStatus, ReplicaStatus
from packshot.proto.errors import ClusterError, PackshotError

REPORT_SECONDS = 3  # an actor that takes longer counts as down
PROBE_SECONDS = 20
TASK_SECONDS = 300
COORDINATOR_CALLS = 64  # from Ray: each running ingestion holds one


@dataclass(frozen=True)
class Machine:
    name: str  # its label, which outlives a restart of Ray, or else its IP address
    labelled: bool
    head: bool


class Deployment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.namespace = f"packshot-{hashlib.sha256(bytes(folder)).hexdigest()[:16]}"

    def machines(self) -> list[Machine]:
        """Those that are alive, the head first."""
        found = {
            Machine(
                node["Labels"].get(MACHINE_LABEL, node["NodeManagerAddress"]),
                MACHINE_LABEL in node["Labels"],
                "node:__internal_head__" in node["Resources"],
            )
            for node in ray.nodes()
            if node["Alive"]
        }
        return sorted(found, key=lambda machine: (not machine.head, machine.name))

    def storage_machines(self) -> list[str]:
        """If any machines are labelled, only those hold shards. The head comes last."""
        machines = self.machines()[::-1]
        labelled = any(machine.labelled for machine in machines)
        return [machine.name for machine in machines if machine.labelled == labelled]

    def answering(self, machines: Sequence[str]) -> list[str]:
        """Ray takes a minute or more to declare a machine dead that has merely fallen silent."""
        probe: Any = ray.remote(_nothing)
        asked = {probe.options(num_cpus=0, **_pinned(machine)).remote(): machine for machine in machines}
        answered, silent = ray.wait(list(asked), num_returns=len(asked), timeout=PROBE_SECONDS)
        for task in silent:
            ray.cancel(task)
        return [asked[task] for task in answered]

    def run_on[Result](self, machine: str, function: Callable[..., Result], *arguments: Any) -> Result:
        task: Any = ray.remote(function).options(num_cpus=0, **_pinned(machine))
        try:
            result: Result = ray.get(task.remote(*arguments), timeout=TASK_SECONDS)
        except RayTaskError as error:
            cause = error.cause
            raise (
                cause if isinstance(cause, PackshotError) else ClusterError(f"on {machine}: {cause}")
            ) from None
        except (RayError, GetTimeoutError) as error:
            raise ClusterError(f"the machine {machine} does not answer: {error}") from error
        return result

    def save(self, layout: Layout, alive: Sequence[str]) -> None:
        """Here, and on every machine of the layout that is alive, in case this one is lost."""
        write_layout(self.folder, layout)
        if layout.ray_address is not None:
            holders = {seat.machine for _, _, seat in layout.each_seat()}
            for machine in holders.intersection(alive):
                self.run_on(machine, write_layout, self.folder, layout)

    def start_replica(self, setup: Setup, layout: Layout, place: int, index: int) -> None:
        """If its machine is away, it starts when that joins."""
        seats = layout.seats[place]
        actor = self._actor_class(ReplicaActor, _replica_name(place, index), seats[index].machine)
        actor.remote(setup, place, index, [seat.epoch for seat in seats])

    def start_coordinator(
        self, setup: Setup, layout: Layout, number: int, machine: str, access: Access, ports: Ports
    ) -> None:
        name = f"coordinator {number} {machine}"
        actor = self._actor_class(CoordinatorActor, name, machine, max_concurrency=COORDINATOR_CALLS)
        actor.remote(setup, layout, access, ports)

    def setup_from(self, place: int, index: int) -> Setup:
        """The secret lives in the running actors only."""
        setup: Setup = ray.get(self._actor(_replica_name(place, index)).setup.remote())
        return setup

    def status(self, layout: Layout) -> ClusterStatus:
        reports = self._reports()
        alive = {machine.name for machine in self.machines()}

        def report(kind: type, name: str, machine: str) -> dict[str, Any]:
            cause = "it does not answer" if machine in alive else "its machine is not in the Ray cluster"
            said = {"machine": machine} | vars(reports.get(name) or Report("down", cause))
            return {key: value for key, value in said.items() if key in kind.__annotations__}

        replicas = [
            ReplicaStatus(place, index, **report(ReplicaStatus, _replica_name(place, index), seat.machine))
            for place, index, seat in layout.each_seat()
        ]
        coordinators = [
            CoordinatorStatus(**report(CoordinatorStatus, name, name.split(" ", 2)[2]))
            for name in sorted(reports)
            if name.startswith("coordinator")
        ]
        return ClusterStatus(bool(reports), replicas, coordinators)

    def names(self) -> list[str]:
        actors: Any = ray.util.list_named_actors(all_namespaces=True)
        return [each["name"] for each in actors if each["namespace"] == self.namespace]

    def kill_replica(self, place: int, index: int) -> None:
        self.kill([_replica_name(place, index)])

    def kill(self, names: list[str]) -> None:
        for name in names:
            with suppress(ValueError):  # it has gone already
                ray.kill(self._actor(name), no_restart=True)
        while set(names).intersection(self.names()):
            time.sleep(0.05)

    def _reports(self) -> dict[str, Report | None]:
        asked = {name: self._actor(name).report.remote() for name in self.names()}
        if asked:
            ray.wait(list(asked.values()), num_returns=len(asked), timeout=REPORT_SECONDS)
        reports: dict[str, Report | None] = dict.fromkeys(asked)
        for name, answer in asked.items():
            try:
                reports[name] = ray.get(answer, timeout=0)
            except (RayTaskError, ray.exceptions.ActorDiedError) as error:
                reports[name] = Report("failed", str(error).strip().splitlines()[-1])
            except RayError, GetTimeoutError:
                continue
        return reports

    def _actor(self, name: str) -> Any:
        return ray.get_actor(name, self.namespace)

    def _actor_class(self, kind: type, name: str, machine: str, **options: Any) -> Any:
        """Without a CPU of its own, or ingestion would find none free on a small machine."""
        actor: Any = ray.remote(kind)
        return actor.options(
            name=name,
            namespace=self.namespace,
            lifetime="detached",
            max_restarts=-1,
            num_cpus=0,
            **_pinned(machine),
            **options,
        )


def _nothing() -> None:
    pass


def _replica_name(place: int, index: int) -> str:
    return f"replica {place}-{index}"


def _pinned(machine: str) -> dict[str, Any]:
    """Not by Ray's node id, which changes with every restart."""
    try:
        ipaddress.ip_address(machine)
    except ValueError:
        return {"label_selector": {MACHINE_LABEL: machine}}
    return {"resources": {f"node:{machine}": 0.001}}
