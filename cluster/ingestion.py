"""Ingestion: uploads become records, on every core."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from packshot.cluster.records import Draft, Recorder
from packshot.proto.errors import ImageError, InvalidArgumentError
from packshot.proto.requests import Upload
from packshot.proto.results import RowFailure
from packshot.shards.interface import Put

Outcome = Put | RowFailure

BATCH = 512  # rows in one transaction: about 30 MB of records
BATCH_SECONDS = 3  # slow rows are committed sooner, so that progress shows and an interruption loses little
ROWS_AT_ONCE = 16  # for one thread; as many as the model takes at once on a GPU


def prepare(uploads: Sequence[Upload], recorder: Recorder) -> list[Outcome]:
    """Each row as the write that stores it, or as the reason why it cannot be."""
    drafts = [_draft(upload, recorder) for upload in uploads]
    records = iter(recorder.finish([draft for draft in drafts if isinstance(draft, Draft)]))
    return [
        Put(upload.row.product_id, [next(records)], upload.row.metadata, replace_sources=True)
        if isinstance(draft, Draft)
        else draft
        for upload, draft in zip(uploads, drafts, strict=True)
    ]


def prepare_locally(uploads: Iterable[Upload], recorder: Recorder) -> Iterator[Outcome]:
    """In the rows' order. Threads suffice, because decoding, the kernels and torch release the GIL."""
    pool = ThreadPoolExecutor(usable_cores(), "packshot-ingest")
    pending: deque[Future[list[Outcome]]] = deque()
    ahead = max(BATCH // ROWS_AT_ONCE, usable_cores())  # enough to keep the cores busy during a write
    remaining = iter(uploads)
    try:
        while some := list(islice(remaining, ROWS_AT_ONCE)):
            pending.append(pool.submit(prepare, some, recorder))
            while len(pending) > ahead or (pending and pending[0].done()):
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def next_batch[Item](items: Iterator[Item]) -> list[Item]:
    """What goes into one transaction; empty at the end."""
    batch, deadline = [], time.monotonic() + BATCH_SECONDS
    for item in islice(items, BATCH):
        batch.append(item)
        if time.monotonic() > deadline:
            break
    return batch


def _draft(upload: Upload, recorder: Recorder) -> Draft | RowFailure:
    try:
        return recorder.draft(upload.image)
    except (ImageError, InvalidArgumentError) as error:
        return RowFailure(upload.row.origin, upload.row.product_id, upload.row.image, str(error))
