"""Uploads become records in a Ray Data job, on every CPU of the cluster.

    the coordinator's uploads -> _pull (one task) -> _Worker (a pool of actors) -> the coordinator

Workers write nothing, so Ray may repeat their tasks freely. The records come back in the rows' order,
and the coordinator routes them to their shards.
"""

import logging
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import ray

from packshot.cluster.backup import PUT
from packshot.cluster.ingestion import Outcome, prepare
from packshot.cluster.records import Recorder
from packshot.cluster.uploads import Preparer
from packshot.proto.errors import UnavailableError
from packshot.proto.public import ROW_FAILURE, UPLOAD
from packshot.proto.requests import Upload
from packshot.shards.interface import Put

FEW_ROWS = 32  # so many are done on the coordinator, sooner than a job would have started
BLOCK_BYTES = 1 << 20  # of files in one task: few enough that progress is steady and little is lost
BLOCK_ROWS = 32

_log = logging.getLogger("packshot")


@dataclass
class _Job:
    uploads: Iterator[Upload]
    error: Exception | None = None  # why the uploads ended early


class RayPreparer:
    """`coordinator` is the handle of the actor that has this, and that passes `next_uploads` on to it."""

    def __init__(self, coordinator: Any) -> None:
        self._coordinator = coordinator
        self._jobs: dict[str, _Job] = {}

    def prepare(
        self, uploads: Iterator[Upload], values: Mapping[str, bytes], here: Preparer
    ) -> Iterator[Outcome]:
        first = list(islice(uploads, FEW_ROWS + 1))
        if len(first) <= FEW_ROWS:
            yield from here(iter(first))
            return
        name = uuid.uuid4().hex
        job = self._jobs[name] = _Job(chain(first, uploads))
        try:
            for table in self._dataset(name, values).iter_batches(
                batch_size=None, batch_format="pyarrow", prefetch_batches=0
            ):
                for put, failure in zip(table["put"].to_pylist(), table["failure"].to_pylist(), strict=True):
                    yield ROW_FAILURE.load(failure) if put is None else PUT.load(put)
        except ray.exceptions.RayError as error:
            _log.exception("An ingestion job failed")
            raise UnavailableError(
                f"the Ray Data job failed: {str(error).strip().splitlines()[-1]}"
            ) from error
        finally:
            del self._jobs[name]
        if job.error:
            raise job.error

    def next_uploads(self, name: str) -> list[bytes]:
        """One block. It is empty at the end."""
        block: list[bytes] = []
        if job := self._jobs.get(name):
            try:
                for upload in job.uploads:
                    block.append(UPLOAD.dump(upload))
                    if len(block) == BLOCK_ROWS or sum(map(len, block)) >= BLOCK_BYTES:
                        break
            except Exception as error:  # what has arrived is still worth finishing
                job.error, job.uploads = error, iter(())
        return block

    def _dataset(self, name: str, values: Mapping[str, bytes]) -> Any:
        import ray.data

        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        context.target_max_block_size = BLOCK_BYTES // 2
        cpus = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        seed: Any = ray.data.from_arrow(pa.table({"job": [name]}))
        return (
            seed
            # Never repeated, since what it has pulled is gone: the caller uploads that again.
            .map_batches(
                _pull,
                fn_args=[self._coordinator],
                batch_size=None,
                batch_format="pyarrow",
                num_cpus=0,
                max_retries=0,
            ).map_batches(
                _Worker,
                fn_constructor_args=[ray.put(dict(values))],
                batch_size=None,
                batch_format="pyarrow",
                num_cpus=1,
                compute=ray.data.ActorPoolStrategy(min_size=1, max_size=cpus, initial_size=cpus),
            )
        )


def _pull(seed: pa.Table, coordinator: Any) -> Iterator[pa.Table]:
    while block := ray.get(coordinator.next_uploads.remote(seed["job"][0].as_py())):
        yield pa.table({"upload": pa.array(block, pa.large_binary())})


class _Worker:
    def __init__(self, values: Any) -> None:
        self._recorder = Recorder(ray.get(values))

    def __call__(self, block: pa.Table) -> pa.Table:
        uploads = map(UPLOAD.load, block["upload"].to_pylist())
        outcomes = prepare(list(uploads), self._recorder)
        puts = [PUT.dump(each) if isinstance(each, Put) else None for each in outcomes]
        failures = [None if isinstance(each, Put) else ROW_FAILURE.dump(each) for each in outcomes]
        return pa.table({"put": pa.array(puts, pa.binary()), "failure": pa.array(failures, pa.binary())})
