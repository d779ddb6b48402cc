"""`packshot train`: a codebook from the same rows, seen in the same way, as a catalog would index them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from packshot.cluster.ingestion import usable_cores
from packshot.cluster.records import picture_of
from packshot.proto.errors import ImageError, InvalidArgumentError
from packshot.proto.fetching import read_location
from packshot.proto.requests import Row, Upload
from packshot.proto.results import RowFailure
from packshot.vision.detectors import Detector
from packshot.vision.learning import Samples, samples_of

FEATURES_PER_WORD = 50  # more change a vocabulary little, and each takes 700 bytes of memory
FEWEST_FEATURES = 500_000


def gather_samples(
    rows: Sequence[Row], detector: Detector, words: int, advance: Callable[[int], None]
) -> tuple[list[Samples], list[RowFailure]]:
    """Reads the rows in a seeded random order, until they give enough features for so many words."""

    def sample(row: Row) -> Samples | RowFailure:
        try:
            picture = picture_of(Upload(row, read_location(row.image)).image)
            return samples_of(picture, detector, detector.catalog)
        except (ImageError, InvalidArgumentError) as error:
            return RowFailure(row.origin, row.product_id, row.image, str(error))

    samples, failures, missing = [], [], max(FEATURES_PER_WORD * words, FEWEST_FEATURES)
    shuffled = [rows[i] for i in np.random.default_rng(0).permutation(len(rows))]
    with ThreadPoolExecutor(usable_cores(), "packshot-train") as pool:
        for first in range(0, len(rows), 64):
            for outcome in pool.map(sample, shuffled[first : first + 64]):
                if isinstance(outcome, RowFailure):
                    failures.append(outcome)
                else:
                    samples.append(outcome)
                    missing -= len(outcome.descriptors)
                advance(1)
            if missing <= 0:
                break
    return samples, failures
