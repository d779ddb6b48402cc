"""Products that a photo cannot tell apart, because they have the same image."""

from collections.abc import Iterator, Sequence

from packshot.client.paging import each_product
from packshot.client.progress import Progress, advancing
from packshot.cluster.consignment import shared_images
from packshot.proto.filters import ID_FIELD
from packshot.proto.requests import SearchOptions, Service
from packshot.proto.results import Duplicate, Product, ProductImage


def find_duplicates(service: Service, similar: bool, progress: Progress) -> list[Duplicate]:
    products = list(each_product(service))
    images = [(product, image) for product in products for image in product.images]
    found = shared_images((image.image_id, product.product_id, image.source) for product, image in images)
    if similar:
        found += _look_alikes(service, images, progress)
    return found


def _look_alikes(
    service: Service, images: Sequence[tuple[Product, ProductImage]], progress: Progress
) -> Iterator[Duplicate]:
    """Each stored picture is searched among the products that do not have that very file."""
    sources = {(product.product_id, image.image_id): image.source for product, image in images}
    holders: dict[str, list[str]] = {}
    for product_id, image_id in sources:
        holders.setdefault(image_id, []).append(product_id)
    reported: set[frozenset[str]] = set()
    with advancing(progress, len(holders)) as advance:
        for image_id, owners in holders.items():
            if picture := service.picture(owners[0], image_id):
                result = service.search(picture, SearchOptions(top=1, filter={ID_FIELD: {"nin": owners}}))
                for other in result.candidates if result.status != "no_match" else []:
                    if (pair := frozenset((owners[0], other.product_id))) not in reported:
                        reported.add(pair)
                        theirs = sources.get((other.product_id, other.image_id), "")
                        yield Duplicate(
                            [owners[0], other.product_id], [sources[owners[0], image_id], theirs], False
                        )
            advance(1)
