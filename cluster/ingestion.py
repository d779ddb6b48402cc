"""Ingestion: rows become records on every core, and are written in batches."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import TypeVar

from packshot.cluster.checks import check_metadata, check_product_id
from packshot.cluster.records import Draft, Recorder, boxed_source
from packshot.cluster.shard_set import ShardSet
from packshot.proto.errors import ImageError, InvalidArgumentError
from packshot.proto.requests import NewImage, Row
from packshot.proto.results import IngestReport, RowFailure
from packshot.shards.interface import Put

Item = TypeVar("Item")
Outcome = Put | RowFailure
Job = tuple[Row, bytes | None]  # with the image's content; None reads it from the row's path

BATCH = 512  # rows in one transaction: about 30 MB of records
BATCH_SECONDS = 3  # slow rows are committed sooner, so that progress shows and an interruption loses little
JOBS_AT_ONCE = 16  # for one thread; as many as the model takes at once on a GPU


def prepare(jobs: Sequence[Job], recorder: Recorder) -> list[Outcome]:
    """Each row as the write that stores it, or as the reason why it cannot be."""
    drafts = [_draft(row, content, recorder) for row, content in jobs]
    records = iter(recorder.finish([draft for draft in drafts if isinstance(draft, Draft)]))
    return [
        Put(row.product_id, [next(records)], row.metadata, replace_sources=True)
        if isinstance(draft, Draft)
        else draft
        for (row, _), draft in zip(jobs, drafts, strict=True)
    ]


def prepare_locally(jobs: Iterable[Job], recorder: Recorder) -> Iterator[Outcome]:
    """In the rows' order. Threads suffice, because decoding, the kernels and torch release the GIL."""
    pool = ThreadPoolExecutor(usable_cores(), "packshot-ingest")
    pending: deque[Future[list[Outcome]]] = deque()
    ahead = max(BATCH // JOBS_AT_ONCE, usable_cores())  # enough to keep the cores busy during a write
    remaining = iter(jobs)
    try:
        while some := list(islice(remaining, JOBS_AT_ONCE)):
            pending.append(pool.submit(prepare, some, recorder))
            if len(pending) > ahead:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def store(outcomes: Iterable[Outcome], shards: ShardSet, advance: Callable[[int], None]) -> IngestReport:
    def announced() -> Iterator[Outcome]:
        for outcome in outcomes:
            advance(1)
            yield outcome

    started, remaining = time.monotonic(), announced()
    failures: list[RowFailure] = []
    products: list[str] = []
    while batch := next_batch(remaining):
        puts = [outcome for outcome in batch if isinstance(outcome, Put)]
        shards.write(puts)
        products += [put.product_id for put in puts]
        failures += [outcome for outcome in batch if isinstance(outcome, RowFailure)]
    return IngestReport(len(products), len(set(products)), failures, time.monotonic() - started)


def next_batch(items: Iterator[Item]) -> list[Item]:
    """What goes into one transaction; empty at the end."""
    batch, deadline = [], time.monotonic() + BATCH_SECONDS
    for item in islice(items, BATCH):
        batch.append(item)
        if time.monotonic() > deadline:
            break
    return batch


def source_of(row: Row) -> str:
    return boxed_source(row.image, row.box)


def _draft(row: Row, content: bytes | None, recorder: Recorder) -> Draft | RowFailure:
    try:
        check_product_id(row.product_id)
        check_metadata(row.metadata)
        return recorder.draft(
            NewImage(read_file(row.image) if content is None else content, row.image, row.box)
        )
    except (ImageError, InvalidArgumentError) as error:
        return RowFailure(row.origin, row.product_id, row.image, str(error))


def read_file(image: str) -> bytes:
    try:
        return Path(image).read_bytes()
    except (OSError, ValueError) as error:  # ValueError: a NUL in the path
        raise ImageError(f"cannot read the file: {getattr(error, 'strerror', error)}") from error
