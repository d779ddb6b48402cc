"""Seeded data, and what a shard should do with it, in plain NumPy and dictionaries."""

import numpy as np

from packshot.proto.results import Product, ProductImage
from packshot.shards.interface import Delete, ImageRecord, Put, ScanQuery
from packshot.vision.coded import CodedFeatures

WORDS = 300


def random_features(rng, count, words_each=1, words=WORDS):
    """Skewed words, so that images have bursts, and codes of few bits, so that many match by chance."""
    keypoints = rng.uniform([0, 0, 1, 0], [640, 480, 90, 2 * np.pi], (count, 4)).astype(np.float32)
    shape = (count, words_each)
    codes = rng.integers(0, 1 << 48, shape, np.uint64) << np.uint64(16)
    return CodedFeatures(keypoints, (rng.random(shape) ** 3 * words).astype(np.int32), codes)


def random_image(rng, count=40, source="", image_id=None, words=WORDS):
    features = random_features(rng, count, words=words)
    return ImageRecord(image_id or rng.bytes(8).hex(), source, rng.bytes(20), (640, 480), features)


def random_query(rng, products=5, images_per_product=2, count=60, words=WORDS, **options):
    weights = rng.uniform(0.5, 9, (count, 3)).astype(np.float32)
    return ScanQuery(random_features(rng, count, 3, words), weights, products, images_per_product, **options)


def query_for(image, products=5, images_per_product=1):
    return ScanQuery(
        image.features, np.ones(image.features.words.shape, np.float32), products, images_per_product
    )


def plain_score(query, image):
    rows, columns, postings = np.nonzero(query.features.words[:, :, None] == image.words[:, 0])
    distance = np.bitwise_count(query.features.codes[rows, columns] ^ image.codes[postings, 0]).astype(float)
    worth = query.weights[rows, columns] * np.exp(-(distance**2) / 16**2)
    kept = (distance <= query.max_distance) & (worth > 0)
    rows, postings, worth = rows[kept], postings[kept], worth[kept]
    damped = worth * np.sqrt(worth / np.bincount(rows, worth)[rows])
    damped *= np.sqrt(worth / np.bincount(postings, worth)[postings])

    def steps(features):
        return np.rint(features.keypoints[:, 3].astype(float) / (2 * np.pi) * 256).astype(int)

    turns = (steps(query.features)[rows] - steps(image)[postings]) % 256
    votes = np.bincount(turns * 12 // 256, damped, 12)
    best = (votes + np.maximum(np.roll(votes, 1), np.roll(votes, -1))).max()
    return best / np.sqrt(max(len(image.words), 100))


class Model:
    """A shard as a dictionary: product id -> (metadata, images by id)."""

    def __init__(self):
        self.products = {}

    def write(self, writes):
        found = []
        for write in writes:
            found.append(write.product_id in self.products)
            if isinstance(write, Delete) or write.replace_product:
                self.products.pop(write.product_id, None)
            if isinstance(write, Put):
                metadata, images = self.products.get(write.product_id, ({}, {}))
                replaced = {image.source for image in write.images if image.source and write.replace_sources}
                images = {key: image for key, image in images.items() if image.source not in replaced}
                images |= {image.image_id: image for image in write.images}
                self.products[write.product_id] = (metadata | write.metadata, images)
        return found

    def get(self, product_id):
        if product_id not in self.products:
            return None
        metadata, images = self.products[product_id]
        return Product(product_id, metadata, [ProductImage(i.image_id, i.source) for i in images.values()])

    def images(self):
        return [(key, image) for key, (_, images) in self.products.items() for image in images.values()]

    def word_counts(self, words=WORDS):
        counts = np.zeros(words, np.int64)
        for _, image in self.images():
            counts[np.unique(image.features.words)] += 1
        return counts

    def scan(self, query):
        ranked = sorted((-plain_score(query, i.features), key, i.image_id) for key, i in self.images())
        hits, taken = [], {}
        for negated, product_id, image_id in ranked:
            if negated < 0 and (product_id in taken or len(taken) < query.products):
                taken[product_id] = taken.get(product_id, 0) + 1
                if taken[product_id] <= query.images_per_product:
                    hits.append((product_id, image_id, -negated))
        return hits


def assert_same_scan(shard, model, query):
    hits, expected = shard.scan(query).hits, model.scan(query)
    assert [(hit.product_id, hit.image_id) for hit in hits] == [hit[:2] for hit in expected]
    np.testing.assert_allclose([hit.score for hit in hits], [hit[2] for hit in expected], rtol=1e-6)
