"""Ingestion of files that a caller uploads. Images that the catalog already has are not worked on again."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from packshot.cluster.checks import check_metadata, check_product_id
from packshot.cluster.ingestion import Job, Outcome, next_batch, prepare_locally, source_of
from packshot.cluster.records import Recorder, image_id
from packshot.cluster.shard_set import ShardSet
from packshot.proto.errors import InvalidArgumentError
from packshot.proto.public import Committed, Upload
from packshot.proto.requests import NewImage, Row
from packshot.proto.results import ProductImage, RowFailure
from packshot.shards.interface import Put

PORTION_BYTES = 256 << 20

# One outcome for each upload, in order. It may read ahead, and on another thread.
Preparer = Callable[[Iterator[Upload]], Iterator[Outcome]]


@dataclass(frozen=True)
class _Finished:
    """A row whose image is stored already. Its metadata may still be new."""

    row: Row


def ingest_uploads(
    uploads: Iterator[Upload], shards: ShardSet, prepare: Preparer
) -> Iterator[tuple[Committed, int]]:
    """Tells of each batch when it is on disk, with the number of images that it added."""
    steps = _in_order((_triage(upload, shards) for upload in uploads), prepare)
    while batch := next_batch(steps):
        yield _commit(batch, shards)


def prepare_here(uploads: Iterator[Upload], recorder: Recorder) -> Iterator[Outcome]:
    """On this machine's cores, which read far ahead: so they get a bounded amount at a time."""

    def portion(first: Upload) -> Iterator[Job]:
        room = PORTION_BYTES
        for upload in chain([first], uploads):
            yield upload.row, upload.content
            if (room := room - len(upload.content)) <= 0:
                break

    for first in uploads:
        yield from prepare_locally(portion(first), recorder)


def _triage(upload: Upload, shards: ShardSet) -> Upload | _Finished | RowFailure:
    row = upload.row
    try:
        check_product_id(row.product_id)
        check_metadata(row.metadata)
    except InvalidArgumentError as error:
        return RowFailure(row.origin, row.product_id, row.image, str(error))
    product = shards.owner(row.product_id).get(row.product_id)
    if product is None:
        return upload
    image = NewImage(upload.content, source_of(row), row.box)
    return _Finished(row) if ProductImage(image_id(image), image.source) in product.images else upload


def _in_order(
    steps: Iterator[Upload | _Finished | RowFailure], prepare: Preparer
) -> Iterator[Outcome | _Finished]:
    """Only the uploads go through `prepare`, which is not even started until there is one."""
    for first in steps:
        if isinstance(first, Upload):
            break
        yield first
    else:
        return
    waiting: deque[_Finished | RowFailure | None] = deque()  # None stands for one that is being prepared

    def unfinished() -> Iterator[Upload]:
        for step in chain([first], steps):
            waiting.append(None if isinstance(step, Upload) else step)
            if isinstance(step, Upload):
                yield step

    for outcome in prepare(unfinished()):
        yield from iter(waiting.popleft, None)
        yield outcome
    yield from filter(None, waiting)


def _commit(batch: list[Outcome | _Finished], shards: ShardSet) -> tuple[Committed, int]:
    puts: list[Put] = []
    touched: set[str] = set()
    for step in batch:
        if isinstance(step, _Finished) and step.row.metadata:
            product_id, metadata = step.row.product_id, step.row.metadata
            product = shards.owner(product_id).get(product_id)  # None if it has been deleted meanwhile
            if product_id in touched or (
                product and repr(product.metadata | metadata) != repr(product.metadata)
            ):
                step = Put(product_id, [], metadata)
        if isinstance(step, Put):
            puts.append(step)
            touched.add(step.product_id)
    shards.write(puts)
    failures = {position: step for position, step in enumerate(batch) if isinstance(step, RowFailure)}
    return Committed(len(batch), failures), sum(len(put.images) for put in puts)
