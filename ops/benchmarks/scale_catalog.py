"""Grows a real catalog to any size with records derived from its own distractors.

A derived image joins strips of features from several real ones, with a few bits of each code flipped.
That keeps the skew of words, the bursts and the share of codes that match, and clones no image. Its
picture is a tiny stand-in. Such a catalog says what a search costs, and nothing about accuracy.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from sets import Labelled

from packshot.shards.interface import ImageRecord, Put
from packshot.shards.local import LocalShard
from packshot.vision.coded import CodedFeatures

STRIP = 100  # features that are taken together, from left to right
FLIP_MASKS = 1 << 20
BATCH = 4096  # images in one transaction
SIZE = (640, 640)  # holds the keypoints of any stored picture
PICTURE = cv2.imencode(".jpg", np.full((8, 8), 128, np.uint8), [cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1].tobytes()


class Deriver:
    def __init__(self, real: Sequence[CodedFeatures]) -> None:
        self._rng = np.random.default_rng(0)
        self._counts = np.array([len(features.words) for features in real])
        ordered = [(features, features.keypoints[:, 0].argsort()) for features in real]
        self._keypoints = np.concatenate([features.keypoints[order] for features, order in ordered])
        self._words = np.concatenate([features.words[order] for features, order in ordered])
        self._codes = np.concatenate([features.codes[order] for features, order in ordered])
        # Each bit is set with a chance of 1 in 32.
        self._flips = np.bitwise_and.reduce(self._rng.integers(0, 1 << 64, (5, FLIP_MASKS), np.uint64))
        self._made = 0

    def grow(self, shard: LocalShard, images: int) -> None:
        while (missing := images - shard.stats().images) > 0:
            shard.write(self.puts(min(missing, BATCH)))
        shard.wait_for_merges()

    def puts(self, images: int) -> list[Put]:
        strips = -(-self._counts.max() // STRIP)
        firsts = self._rng.integers(0, len(self._words) - STRIP, (images, strips, 1))
        rows = (firsts + np.arange(STRIP)).reshape(images, -1)
        keypoints, words = self._keypoints.take(rows, 0), self._words.take(rows, 0)
        codes = self._codes.take(rows, 0)
        codes ^= self._flips.take(self._rng.integers(0, FLIP_MASKS, codes.shape))
        puts = []
        for i, count in enumerate(self._rng.choice(self._counts, images)):
            features = CodedFeatures(keypoints[i, :count], words[i, :count], codes[i, :count])
            record = ImageRecord(
                self._rng.bytes(8).hex(), f"/images/{self._made}.jpg", PICTURE, SIZE, features
            )
            puts.append(Put(f"derived-{self._made:08d}", [record], {}))
            self._made += 1
        return puts


def stored_images(shard: LocalShard, catalog: Sequence[Labelled]) -> list[ImageRecord]:
    products = filter(None, map(shard.get, dict.fromkeys(item.product_id for item in catalog)))
    images = [(product.product_id, image.image_id) for product in products for image in product.images]
    return [stored.record for stored in shard.fetch(images) if stored]
