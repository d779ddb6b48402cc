"""Pandey et al.'s Tables 2 and 4 on `logos`, through a catalog's own search code.

The catalog is the logo crops, and the vocabularies are learned from them. Each cell is mAP over the
relevant images that were retrieved / mAP over all relevant images / response ratio.
"""

from collections.abc import Sequence

import click
import numpy as np
import sets
from paper_cache import cached_detector, catalog_with, rows_of

from packshot.cluster.coordinator import Coordinator
from packshot.cluster.paper_search import photo_pixels
from packshot.cluster.retrieval import rank_sparcl, response_ratio
from packshot.cluster.shard_set import ShardSet
from packshot.cluster.training_job import gather_samples
from packshot.shards.interface import ColourQuery
from packshot.vision.cutout import Cutout
from packshot.vision.decode import Photo
from packshot.vision.learning import learn_codebook
from packshot.vision.presets import PAPER_SPARCL

# mAP and response ratio on Flickr-27, by visual words and colour words. No colour words is Table 2.
PUBLISHED = {
    10_000: {0: (0.312, 0.663), 100: (0.515, 0.090), 500: (0.574, 0.037), 1000: (0.554, 0.025)},
    20_000: {0: (0.335, 0.567), 100: (0.538, 0.062), 500: (0.594, 0.026), 1000: (0.596, 0.018)},
    50_000: {0: (0.369, 0.394), 100: (0.587, 0.032), 500: (0.590, 0.014), 1000: (0.570, 0.010)},
}


def precision_sum(relevant: Sequence[bool]) -> float:
    """The precisions at the ranks of the relevant images, added up."""
    ranks = np.flatnonzero(relevant) + 1
    return float(np.sum(np.arange(1, len(ranks) + 1) / ranks))


def measure(catalog: Coordinator, cascaded: bool) -> list[float]:
    """A photo that retrieves nothing relevant scores 0 under both definitions."""
    shards, recorder, stats = ShardSet(catalog.shards), catalog.recorder, catalog.stats()
    figures = []
    for query in sets.queries("logos"):
        if brand := query.product_id and catalog.get(query.product_id):
            pixels = photo_pixels(Cutout(Photo(query.path.read_bytes())), recorder.detector)
            features = recorder.codebook.encode(pixels, recorder.detector.photo.features)
            found = rank_sparcl(shards, ColourQuery(features, stats.products, stats.images, cascaded))
            relevant = [hit.product_id == query.product_id for hit in found.hits]
            total = precision_sum(relevant)
            figures.append((total / max(sum(relevant), 1), total / len(brand.images), response_ratio(found)))
    return list(np.mean(figures, axis=0))


@click.command(help=__doc__)
def main() -> None:
    rows = rows_of(sets.DATA / "logos" / "catalog.csv")
    samples, _ = gather_samples(rows, cached_detector(PAPER_SPARCL.detector), max(PUBLISHED), lambda _: None)
    click.echo(
        "| visual words | colour words | mAP, retrieved | mAP, all | RR | published mAP | published RR |"
    )
    click.echo("|---|---|---|---|---|---|---|")
    for words, published in PUBLISHED.items():
        for colour_words, (precision, ratio) in published.items():
            with catalog_with(
                learn_codebook(samples, PAPER_SPARCL, words, colour_words or 1), rows
            ) as catalog:
                cells = [
                    f"{figure:.3f}" for figure in (*measure(catalog, colour_words > 0), precision, ratio)
                ]
            click.echo(
                f"| {words:,} | {f'{colour_words:,}' if colour_words else 'none'} | {' | '.join(cells)} |"
            )


if __name__ == "__main__":
    main()
