"""A catalog's products, a page at a time."""

from collections.abc import Iterator

from packshot.client.interrupts import interruptible
from packshot.proto.errors import InvalidArgumentError
from packshot.proto.filters import Filter
from packshot.proto.requests import MAX_PAGE, Service
from packshot.proto.results import Product


def each_product(
    service: Service, filter: Filter | None = None, after: str | None = None, limit: int | None = None
) -> Iterator[Product]:
    if limit is not None and not (isinstance(limit, int) and limit >= 1):
        raise InvalidArgumentError(f"limit must be a whole number above 0, not {limit!r}")
    while limit != 0:
        wanted = min(limit or MAX_PAGE, MAX_PAGE)
        page = interruptible(service.list)(after or None, wanted, filter)
        yield from page
        if len(page) < wanted:
            return
        after, limit = page[-1].product_id, limit and limit - wanted
