"""Both papers' equations and the signature shortlist, against brute force."""

from dataclasses import replace

import numpy as np
import pytest

from packshot.cluster.retrieval import merged, nearest, rank_sparcl
from packshot.cluster.shard_set import ShardSet
from packshot.proto.errors import InvalidArgumentError
from packshot.shards import regional
from packshot.shards.interface import ColourQuery, Delete, NearestQuery, Put, RegionalQuery
from packshot.shards.local import LocalShard

from .reference import WORDS, Model, random_features, random_image

COLOURS = 40
REGIONS = 4


def coloured(rng, features):
    return replace(features, colours=rng.integers(0, COLOURS, len(features.words), np.uint16))


def signatures(rng, rows):
    """Of few bits, so that distances tie."""
    return rng.integers(0, 1 << 6, (rows, 2), np.uint64) << np.uint64(58)


def full_image(rng):
    image = random_image(rng, rng.integers(0, 40))
    return replace(
        image,
        features=coloured(rng, image.features),
        embedding=rng.standard_normal(24).astype(np.float16),
        signature=signatures(rng, 1)[0],
    )


def bits_apart(first, second):
    return int(np.bitwise_count(first ^ second).sum())


def histogram(words):
    return np.bincount(words, minlength=WORDS)


def best(scored, products, images_each):
    """From (product id, image id, score, row)."""
    ranked = sorted(scored, key=lambda hit: (-hit[2], hit[0], hit[1]))
    winners = list(dict.fromkeys(hit[0] for hit in ranked))[:products]
    kept = {hit for winner in winners for hit in [h for h in ranked if h[0] == winner][:images_each]}
    return [hit for hit in ranked if hit in kept]


def assert_hits(hits, expected):
    assert expected
    assert [(h.product_id, h.image_id, h.row) for h in hits] == [(p, i, row) for p, i, _, row in expected]
    np.testing.assert_allclose([hit.score for hit in hits], [hit[2] for hit in expected], rtol=1e-5)


@pytest.fixture
def stocked(tmp_path, small_parts):
    """One shard, four shards and a dictionary after the same writes, with copies, deletes and merges."""
    rng = np.random.default_rng(3)
    one, four = (
        ShardSet([LocalShard.create(tmp_path / f"{count}-{place}", WORDS, {}) for place in range(count)])
        for count in (1, 4)
    )
    model, shared = Model(), full_image(rng)
    for turn in range(14):
        writes = [Put(f"p{rng.integers(50)}", [full_image(rng)], {}) for _ in range(8)]
        writes += [Put(f"copy-{turn}", [shared], {}), Delete(f"p{rng.integers(50)}")]
        for target in (one, four, model):
            target.write(writes)
    one.shards[0].wait_for_merges()
    assert one.shards[0].stats().segments < 14
    yield one, four, model
    one.close()
    four.close()


def regional_query(rng, kernel, verify, products=12):
    inside = rng.random((60, REGIONS)) < [0.5, 0.3, 0, 0.9]  # one region is empty
    features = random_features(rng, 60, 5 if kernel == "hamming" else 1)
    return RegionalQuery(
        features, inside, signatures(rng, REGIONS) if verify else None, kernel, 9.0, products, 2
    )


def plain_regional(query, image, region):
    held, stored = query.inside[:, region], image.features
    words, codes = query.features.words[held], query.features.codes[held]
    distance = np.bitwise_count(codes[..., None] ^ stored.codes[:, 0]).astype(float)
    worth = words[..., None] == stored.words[:, 0]  # equation 2
    if query.kernel == "hamming":  # equation 3
        worth = worth * (distance <= 22) * np.exp(-(distance**2) / 16**2)
    if not worth.any():
        return 0.0
    norms = np.linalg.norm(histogram(words[:, 0])) * np.linalg.norm(histogram(stored.words[:, 0]))
    similarity = worth.sum() / norms  # equation 1
    if query.signatures is not None:  # equation 4
        similarity *= np.exp(-(bits_apart(query.signatures[region], image.signature) ** 2) / query.theta**2)
    return similarity


def scan_regions(shards, query):
    answers = shards.ask_all(lambda shard: shard.scan_regions(query))
    return merged(answers, query.products, query.images_per_product)


@pytest.mark.parametrize("kernel", ["bow", "hamming"])
def test_regional_scores_follow_the_equations_on_any_number_of_shards(stocked, rng, kernel, monkeypatch):
    one, four, model = stocked
    for verify, products in [(False, 12), (True, 12), (True, 1), (True, 1000)]:
        query = regional_query(rng, kernel, verify, products)
        scored = []
        for product_id, image in model.images():
            scores = [plain_regional(query, image, region) for region in range(REGIONS)]
            if max(scores) > 0:
                scored.append((product_id, image.image_id, max(scores), np.argmax(scores)))
        found = scan_regions(one, query)
        assert_hits(found.hits, best(scored, products, 2))
        assert (found.retrieved, found.images) == (len(scored), len(model.images()))
        assert scan_regions(four, query) == found
        with monkeypatch.context() as little_memory:
            little_memory.setattr(regional, "SUMS_AT_ONCE", 7 * REGIONS)
            little_memory.setattr(regional, "POSTINGS_AT_ONCE", 500)
            assert scan_regions(one, query) == found


@pytest.mark.parametrize("cascaded", [True, False])
def test_sparcl_follows_the_equations_on_any_number_of_shards(stocked, rng, cascaded):
    one, four, model = stocked
    features = coloured(rng, random_features(rng, 30))

    def keys(some):
        return set(zip(some.words[:, 0], some.colours * cascaded, strict=True))

    scored = []
    for product_id, image in model.images():
        if keys(features) & keys(image.features):
            ours, theirs = histogram(features.words[:, 0]), histogram(image.features.words[:, 0])
            cosine = ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs))
            scored.append((product_id, image.image_id, cosine, 0))
    for products in (1, 7, 1000):
        query = ColourQuery(features, products, 3, cascaded)
        found = rank_sparcl(one, query)
        assert_hits(found.hits, best(scored, products, 3))
        assert (found.retrieved, found.images) == (len(scored), len(model.images()))
        assert rank_sparcl(four, query) == found


def test_both_words_must_match_at_the_same_keypoint(shard, rng):
    def with_pairs(*pairs):
        words, colours = np.array(pairs).T
        features = random_features(rng, len(pairs))
        return replace(features, words=words[:, None].astype(np.int32), colours=colours.astype(np.uint16))

    images = {"same": with_pairs((1, 7), (9, 9)), "crossed": with_pairs((1, 8), (2, 7))}
    shard.write([Put(name, [replace(random_image(rng), features=f)], {}) for name, f in images.items()])
    found = shard.scan_colours(ColourQuery(with_pairs((1, 7), (2, 8)), 5, 1))
    assert [(hit.product_id, hit.score) for hit in found.hits] == [("same", pytest.approx(0.5))]


@pytest.mark.parametrize("shortlist", [1, 10, 1000])
def test_nearest_rescores_the_same_shortlist_on_any_number_of_shards(stocked, rng, shortlist):
    one, four, model = stocked
    copied = next(iter(model.products["copy-0"][1].values()))
    rows = np.vstack([signatures(rng, 2), copied.signature])
    query = NearestQuery(rng.standard_normal((3, 24), np.float32), rows, shortlist)
    scored = set()
    for row in rows:
        closest = sorted(model.images(), key=lambda p: (bits_apart(row, p[1].signature), p[1].image_id, p[0]))
        for product_id, image in closest[:shortlist]:
            dots = query.embeddings.astype(float) @ image.embedding
            scored.add((product_id, image.image_id, dots.max(), dots.argmax()))
    hits = nearest(one, query, 20, 2)
    assert_hits(hits, best(scored, 20, 2))
    assert nearest(four, query, 20, 2) == hits


def test_fetch_returns_colours_embedding_and_signature(stocked):
    one, _, model = stocked
    for product_id, image in model.images():
        [stored] = one.shards[0].fetch([(product_id, image.image_id)])
        np.testing.assert_array_equal(stored.record.features.colours_or_zeros(), image.features.colours)
        np.testing.assert_array_equal(stored.record.embedding, image.embedding)
        np.testing.assert_array_equal(stored.record.signature, image.signature)


def test_an_empty_query_or_shard_finds_nothing(shard, rng):
    query = NearestQuery(np.ones((1, 24), np.float32), signatures(rng, 1), 5)
    nothing = coloured(rng, random_features(rng, 0))
    for writes in ([], [Put("no-embedding", [random_image(rng)], {})]):
        shard.write(writes)
        assert nearest(ShardSet([shard]), query, 5, 1) == []
        assert shard.scan_colours(ColourQuery(nothing, 5, 1)).hits == []
        assert (
            shard.scan_regions(RegionalQuery(nothing, np.ones((0, 1), bool), None, "bow", 40, 5, 1)).hits
            == []
        )


def test_malformed_records_and_queries_are_refused(shard, rng):
    image, query = full_image(rng), regional_query(rng, "hamming", True)
    shard.write([Put("a", [image], {})])
    for record in (
        replace(image, signature=None),
        replace(image, embedding=image.embedding.astype(np.float32)),
        replace(image, features=replace(image.features, colours=np.zeros(99, np.uint16))),
    ):
        with pytest.raises(InvalidArgumentError):
            shard.write([Put("b", [record], {})])
    for change in ({"inside": query.inside[1:]}, {"signatures": query.signatures[1:]}, {"theta": 0}):
        with pytest.raises(InvalidArgumentError):
            shard.scan_regions(replace(query, **change))
    with pytest.raises(InvalidArgumentError, match="colour word"):
        shard.scan_colours(ColourQuery(random_features(rng, 5), 5, 1))
    with pytest.raises(InvalidArgumentError, match="catalog's model"):
        shard.nearest(NearestQuery(np.ones((1, 25), np.float32), signatures(rng, 1), 5))
