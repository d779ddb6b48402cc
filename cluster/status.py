"""What `packshot cluster status` reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReplicaStatus:
    shard: int
    replica: int  # 0 is the primary
    machine: str
    state: str  # "serving", "behind", "copying", "failed", "replaced" or "down"
    cause: str  # why it is not "serving"
    pid: int | None = None
    address: str | None = None
    writes: int | None = None  # the number of its last write: twins that agree are level
    images: int | None = None

    @property
    def name(self) -> str:
        return f"shard {self.shard} replica {self.replica}"


@dataclass(frozen=True)
class CoordinatorStatus:
    machine: str
    state: str  # "serving", "starting", "failed" or "down"
    cause: str
    pid: int | None
    address: str | None  # for gRPC
    url: str | None  # for HTTP and the web page

    @property
    def name(self) -> str:
        return "coordinator"


@dataclass(frozen=True)
class ClusterStatus:
    running: bool
    replicas: list[ReplicaStatus]
    coordinators: list[CoordinatorStatus]

    @property
    def members(self) -> list[ReplicaStatus | CoordinatorStatus]:
        return [*self.replicas, *self.coordinators]

    @property
    def healthy(self) -> bool:
        return bool(self.coordinators) and all(each.state == "serving" for each in self.members)

    def problems(self) -> str:
        troubled = [each for each in self.members if each.state != "serving"]
        return "; ".join(f"{each.name} on {each.machine}: {each.cause}" for each in troubled)
