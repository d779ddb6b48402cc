"""The caller's side of an ingestion: rows go out with their content, and receipts add up to a report."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from packshot.proto.errors import ImageError, InvalidArgumentError
from packshot.proto.fetching import check_limits, read_locations, without_credentials
from packshot.proto.naming import valid_text
from packshot.proto.requests import Row, Upload
from packshot.proto.results import (
    Committed,
    Duplicate,
    IngestReport,
    Metadata,
    Product,
    Receipt,
    RowFailure,
    RowWarning,
)


class Consignment:
    def __init__(self, rows: Sequence[Row], advance: Callable[[int], None]) -> None:
        check_limits()
        self._rows, self._advance = rows, advance
        self._sources = source_names(rows)
        self._receipts: dict[int, Receipt] = {}  # by row number
        self._started = time.monotonic()
        self.done = 0  # rows that are committed, or have failed for good

    def send[Packed](
        self, pack: Callable[[Upload], Packed], deliver: Callable[[Iterator[Packed]], Iterable[Committed]]
    ) -> None:
        """After an error, another call goes on from the first row that is not yet committed.

        `pack` may refuse a row with an ImageError or InvalidArgumentError. `deliver` may read on any thread.
        """
        sent: deque[int] = deque()
        refused: dict[int, Receipt] = {}
        for committed in deliver(self._uploads(self.done, pack, sent, refused)):
            numbers = [sent.popleft() for _ in committed.receipts]
            self._receipts.update(zip(numbers, committed.receipts, strict=True))
            self._finish_before(max(numbers, default=-1) + 1, refused)
        self._finish_before(len(self._rows), refused)

    def report(self) -> IngestReport:
        rows = [(row, self._receipts[number]) for number, row in enumerate(self._rows)]
        loaded = [(row, receipt) for row, receipt in rows if receipt.image_id]
        return IngestReport(
            images=len(loaded),
            products=len({row.product_id for row, _ in loaded}),
            failures=[RowFailure(*_about(row), each.failure) for row, each in rows if not each.image_id],
            seconds=time.monotonic() - self._started,
            unchanged=sum(receipt.unchanged for _, receipt in loaded),
            updated=len({row.product_id for row, receipt in loaded if receipt.updated}),
            warnings=[RowWarning(*_about(row), each.warning) for row, each in loaded if each.warning],
            duplicates=shared_images((each.image_id, row.product_id, row.image) for row, each in loaded),
        )

    def _uploads[Packed](
        self, first: int, pack: Callable[[Upload], Packed], sent: deque[int], refused: dict[int, Receipt]
    ) -> Iterator[Packed]:
        rows = self._rows[first:]
        contents = read_locations(row.image for row in rows)
        for number, (row, content) in enumerate(zip(rows, contents, strict=True), first):
            try:
                if isinstance(content, ImageError):
                    raise content
                source = self._sources[number]
                packed = pack(Upload(row if source == row.image else replace(row, image=source), content))
            except (ImageError, InvalidArgumentError) as error:
                refused[number] = Receipt(failure=str(error))
            else:
                sent.append(number)
                yield packed

    def _finish_before(self, end: int, refused: dict[int, Receipt]) -> None:
        if end > self.done:
            self._receipts |= {
                number: refused[number] for number in range(self.done, end) if number in refused
            }
            count, self.done = end - self.done, end
            self._advance(count)


def source_names(rows: Sequence[Row]) -> list[str]:
    """As a catalog stores them: without credentials.

    A product's URLs that differ in nothing else are numbered, or each would replace the one before.
    """
    names = [valid_text(without_credentials(row.image)) for row in rows]
    alike: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for row, name in zip(rows, names, strict=True):
        numbers = alike[row.product_id, name]
        numbers.setdefault(row.image, len(numbers) + 1)
    return [
        f"{name}#{numbers[row.image]}" if len(numbers := alike[row.product_id, name]) > 1 else name
        for row, name in zip(rows, names, strict=True)
    ]


def changes_metadata(product: Product, metadata: Metadata) -> bool:
    return repr(product.metadata | metadata) != repr(product.metadata)  # == would take true for 1


def shared_images(images: Iterable[tuple[str, str, str]]) -> list[Duplicate]:
    """From (image id, product id, source)."""
    holders: dict[str, dict[str, str]] = defaultdict(dict)
    for image_id, product_id, source in images:
        holders[image_id].setdefault(product_id, source)
    shared = (each for each in holders.values() if len(each) > 1)
    return [
        Duplicate(list(each), [without_credentials(source) for source in each.values()]) for each in shared
    ]


def _about(row: Row) -> tuple[str, str, str]:
    return row.origin, row.product_id, without_credentials(row.image)
