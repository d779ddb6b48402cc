"""A dry run: each new image is decoded as ingestion would, on the caller's machine. Nothing is written."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from packshot.cluster.checks import check_metadata, check_product_id
from packshot.cluster.consignment import Consignment, changes_metadata
from packshot.cluster.ingestion import usable_cores
from packshot.cluster.records import picture_of, warning_about
from packshot.proto.errors import ImageError, InvalidArgumentError
from packshot.proto.naming import image_id
from packshot.proto.requests import Row, Upload
from packshot.proto.results import Committed, IngestReport, Metadata, Product, Receipt


def rehearse(
    rows: Sequence[Row], get: Callable[[str], Product | None], advance: Callable[[int], None]
) -> IngestReport:
    """`get` looks a product up in the catalog."""
    said: dict[str, Metadata] = {}
    for row in rows:
        said.setdefault(row.product_id, {}).update(row.metadata)

    def check(upload: Upload) -> Receipt:
        row, own_id = upload.row, image_id(upload.image)
        try:
            check_product_id(row.product_id)
            check_metadata(row.metadata)
            product = get(row.product_id)
            if product and any(each.image_id == own_id for each in product.images):
                return Receipt(
                    own_id, unchanged=True, updated=changes_metadata(product, said[row.product_id])
                )
            return Receipt(own_id, warning=warning_about(picture_of(upload.image)))
        except (ImageError, InvalidArgumentError) as error:
            return Receipt(failure=str(error))

    def deliver(uploads: Iterator[Upload]) -> Iterator[Committed]:
        with ThreadPoolExecutor(usable_cores(), "packshot-check") as pool:
            while some := list(islice(uploads, 8 * usable_cores())):
                yield Committed(list(pool.map(check, some)))

    consignment = Consignment(rows, advance)
    consignment.send(lambda upload: upload, deliver)
    return consignment.report()
