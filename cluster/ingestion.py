"""Ingestion: rows become records on every core, and are written in batches."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from packshot.cluster.checks import check_metadata, check_product_id
from packshot.cluster.records import make_record
from packshot.cluster.shard_set import ShardSet
from packshot.proto.errors import ImageError, InvalidArgumentError
from packshot.proto.requests import NewImage, Row
from packshot.proto.results import IngestReport, RowFailure
from packshot.shards.interface import Put
from packshot.vision.vocabulary import Vocabulary

Outcome = Put | RowFailure

BATCH = 512  # rows in one transaction: about 30 MB of records
BATCH_SECONDS = 3  # slow rows are committed sooner, so that progress shows and an interruption loses little


def prepare(row: Row, vocabulary: Vocabulary) -> Outcome:
    """One row as the write that stores it, or as the reason why it cannot be."""
    try:
        check_product_id(row.product_id)
        check_metadata(row.metadata)
        record = make_record(NewImage(_read(row.image), _source(row), row.box), vocabulary)
    except (ImageError, InvalidArgumentError) as error:
        return RowFailure(row.origin, row.product_id, row.image, str(error))
    return Put(row.product_id, [record], row.metadata, replace_sources=True)


def prepare_locally(rows: Sequence[Row], vocabulary: Vocabulary) -> Iterator[Outcome]:
    """In the rows' order. Threads suffice, because decoding and the kernels release the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ThreadPoolExecutor(cores, "packshot-ingest")
    pending: deque[Future[Outcome]] = deque()
    try:
        for row in rows:
            pending.append(pool.submit(prepare, row, vocabulary))
            if len(pending) > BATCH:  # enough to keep the cores busy during a write
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def store(outcomes: Iterable[Outcome], shards: ShardSet, advance: Callable[[int], None]) -> IngestReport:
    started = written = time.monotonic()
    batch: list[Put] = []
    failures: list[RowFailure] = []
    products: set[str] = set()
    images = 0
    for outcome in outcomes:
        if isinstance(outcome, RowFailure):
            failures.append(outcome)
        else:
            batch.append(outcome)
            products.add(outcome.product_id)
            images += 1
        advance(1)
        if len(batch) == BATCH or time.monotonic() > written + BATCH_SECONDS:
            shards.write(batch)
            batch, written = [], time.monotonic()
    shards.write(batch)
    return IngestReport(images, len(products), failures, time.monotonic() - started)


def _read(image: str) -> bytes:
    try:
        return Path(image).read_bytes()
    except (OSError, ValueError) as error:  # ValueError: a NUL in the path
        raise ImageError(f"cannot read the file: {getattr(error, 'strerror', error)}") from error


def _source(row: Row) -> str:
    """A file that changed takes the place of its old self; each of its boxes is a source of its own."""
    return row.image if row.box is None else f"{row.image}#{','.join(f'{edge:g}' for edge in row.box)}"
