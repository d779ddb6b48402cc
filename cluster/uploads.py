"""Ingestion of images with their content. Those that the catalog already has are not worked on again."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from packshot.cluster.checks import check_metadata, check_product_id
from packshot.cluster.consignment import changes_metadata
from packshot.cluster.ingestion import Outcome, next_batch, prepare_locally
from packshot.cluster.records import Recorder, warning_about_record
from packshot.cluster.shard_set import ShardSet
from packshot.proto.errors import InvalidArgumentError
from packshot.proto.naming import boxed_source, image_id
from packshot.proto.requests import Row, Upload
from packshot.proto.results import Committed, Metadata, Product, Receipt, RowFailure
from packshot.shards.interface import Amend, Put

PORTION_BYTES = 256 << 20  # of files that this machine's cores may read ahead
LOOKED_UP = 32  # rows whose products are read in one call,
LOOKED_UP_BYTES = 32 << 20  # unless their files take more than this
MOST_MOVED = 2048  # records, of about 60 KB, that may wait for a new image before them

# One outcome for each upload, in order. It may read ahead, and on another thread.
Preparer = Callable[[Iterator[Upload]], Iterator[Outcome]]


@dataclass(frozen=True)
class _Known:
    """A row whose image its product has already. Its metadata may still be new."""

    row: Row
    image_id: str
    moved: Put | None = None  # if the image had another source: its stored record, under the new one


def ingest_uploads(uploads: Iterator[Upload], shards: ShardSet, prepare: Preparer) -> Iterator[Committed]:
    """Tells of each batch when it is on disk."""
    steps = _in_order(_triaged(uploads, shards), prepare)
    while batch := next_batch(steps):
        yield _commit(batch, shards)


def prepare_here(uploads: Iterator[Upload], recorder: Recorder) -> Iterator[Outcome]:
    """On this machine's cores, which read far ahead: so they get a bounded amount at a time."""
    for first in uploads:
        yield from prepare_locally(_up_to(PORTION_BYTES, chain([first], uploads)), recorder)


def _up_to(size: int, uploads: Iterator[Upload]) -> Iterator[Upload]:
    for upload in uploads:
        yield upload
        if (size := size - len(upload.content)) <= 0:
            break


def _triaged(uploads: Iterator[Upload], shards: ShardSet) -> Iterator[Upload | _Known | RowFailure]:
    while some := [_checked(each) for each in _up_to(LOOKED_UP_BYTES, islice(uploads, LOOKED_UP))]:
        products = shards.get_many([each.row.product_id for each in some if isinstance(each, Upload)])
        for step in some:
            if isinstance(step, Upload) and (product := products.get(step.row.product_id)):
                yield _known(step, product, shards) or step
            else:
                yield step


def _checked(upload: Upload) -> Upload | RowFailure:
    row = upload.row
    try:
        check_product_id(row.product_id)
        check_metadata(row.metadata)
    except InvalidArgumentError as error:
        return RowFailure(row.origin, row.product_id, row.image, str(error))
    return upload


def _known(upload: Upload, product: Product, shards: ShardSet) -> _Known | None:
    row, own_id = upload.row, image_id(upload.image)
    source = boxed_source(row.image, row.box)
    earlier = next((each for each in product.images if each.image_id == own_id), None)
    if earlier is None:
        return None
    if earlier.source == source:
        return _Known(row, own_id)
    # The whole record is written again, because a row before this one may replace it by its old source.
    [stored] = shards.owner(row.product_id).fetch([(row.product_id, own_id)])
    if stored is None:
        return None
    record = replace(stored.record, source=source)
    return _Known(row, own_id, Put(row.product_id, [record], row.metadata, replace_sources=True))


def _in_order(steps: Iterator[Upload | _Known | RowFailure], prepare: Preparer) -> Iterator[Outcome | _Known]:
    """Only the uploads go through `prepare`, which is not even started until there is one."""
    waiting: deque[_Known | RowFailure | None] = deque()  # None stands for one that is being prepared

    def unfinished(first: Upload) -> Iterator[Upload]:
        moved = 0
        for step in chain([first], steps):
            waiting.append(None if isinstance(step, Upload) else step)
            if isinstance(step, Upload):
                yield step
            elif isinstance(step, _Known) and step.moved and (moved := moved + 1) >= MOST_MOVED:
                return

    for step in steps:
        if not isinstance(step, Upload):
            yield step
            continue
        for outcome in prepare(unfinished(step)):
            yield from iter(waiting.popleft, None)
            yield outcome
        yield from filter(None, waiting)
        waiting.clear()


def _commit(batch: list[Outcome | _Known], shards: ShardSet) -> Committed:
    """A product whose rows end up saying what is stored is not written at all."""
    writes: list[Put | Amend] = []
    said: dict[str, Metadata] = {}
    for step in batch:
        write = (
            (step.moved or Amend(step.row.product_id, step.row.metadata))
            if isinstance(step, _Known)
            else step
        )
        if not isinstance(write, RowFailure):
            writes.append(write)
            said.setdefault(write.product_id, {}).update(write.metadata)
    known = {step.row.product_id for step in batch if isinstance(step, _Known)}
    stored = shards.get_many([product_id for product_id in known if said[product_id]])
    updated = {name for name, product in stored.items() if changes_metadata(product, said[name])}
    written = updated | {write.product_id for write in writes if isinstance(write, Put)}
    shards.write([write for write in writes if write.product_id in written])
    return Committed([_receipt(step, updated) for step in batch])


def _receipt(step: Outcome | _Known, updated: set[str]) -> Receipt:
    if isinstance(step, RowFailure):
        return Receipt(failure=step.cause)
    if isinstance(step, _Known):
        return Receipt(step.image_id, unchanged=True, updated=step.row.product_id in updated)
    return Receipt(step.images[0].image_id, warning=warning_about_record(step.images[0]))
