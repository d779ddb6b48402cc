import io

import numpy as np
import pytest

from packshot.proto.errors import InvalidArgumentError
from packshot.vision.codebook import Codebook
from packshot.vision.features import Features
from packshot.vision.k_means import k_means, nearest_centres
from packshot.vision.presets import PAPER_SPARCL, PRESETS
from packshot.vision.training import train_vocabulary, with_medians


@pytest.fixture(scope="module")
def features():
    """Skewed, so that a median is not a mean and branches differ in size."""
    descriptors = np.random.default_rng(0).random((3000, 128), np.float32) ** 6
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True)
    return Features(np.zeros((3000, 4), np.float32), descriptors)


def test_k_means_ends_at_the_means_of_the_nearest_points_though_most_points_are_equal():
    rng = np.random.default_rng(0)
    points = np.vstack([np.zeros((300, 2)), rng.normal((9, 0), 1, (200, 2)), rng.normal((0, 9), 1, (200, 2))])
    centres = k_means(points.astype(np.float32), 3, seed=0)
    nearest = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(nearest_centres(points.astype(np.float32), centres), nearest)
    np.testing.assert_allclose(centres, [points[nearest == i].mean(axis=0) for i in range(3)], atol=0.05)


@pytest.mark.parametrize("words", [1, 3, 256, 257, 1009, 3000])
def test_a_vocabulary_has_exactly_the_words_asked_for(features, words):
    vocabulary = train_vocabulary(features.descriptors, words)
    found = vocabulary.encode(features, 5).words
    assert vocabulary.words == words
    assert (found.min(), found.max()) == (0, words - 1)
    assert all(len(set(row)) == min(words, 5) for row in found.tolist())


def test_a_wide_beam_finds_the_nearest_words(features):
    vocabulary = train_vocabulary(features.descriptors, 400, 128)
    centres = np.hstack(
        [leaves[:, :n] for leaves, n in zip(vocabulary.leaves, vocabulary.leaf_counts, strict=True)]
    )
    points = (features.descriptors[:50] - vocabulary.mean) @ vocabulary.projection
    distances = np.linalg.norm(points[..., None] - centres, axis=1)
    found = vocabulary.encode(features, 5, beam=99).words[:50]
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), np.sort(distances)[:, :5], rtol=1e-4)


def test_each_bit_says_on_which_side_of_its_words_median_a_descriptor_lies(features):
    vocabulary = with_medians(train_vocabulary(features.descriptors, 4), features.descriptors)
    coded, points = vocabulary.encode(features), vocabulary.project(features.descriptors)
    bits = np.unpackbits(coded.codes.view(np.uint8), axis=1, bitorder="little")
    for word in range(4):
        own = coded.words[:, 0] == word
        np.testing.assert_array_equal(bits[own], points[own] > np.median(points[own], axis=0).round())


def test_too_few_descriptors_are_refused(features):
    with pytest.raises(InvalidArgumentError, match="3,000 features, too few for 3,001"):
        train_vocabulary(features.descriptors, 3001)


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_each_preset_ships_its_codebook(preset):
    stored = preset.codebook().to_bytes()
    codebook = Codebook.from_bytes(stored)
    assert (codebook.detector, codebook.visual.words) == (preset.detector, preset.words)
    assert codebook.colours.words == preset.colour_words
    assert codebook.to_bytes() == stored


def test_a_damaged_codebook_is_refused():
    whole = PAPER_SPARCL.codebook().to_bytes()
    arrays = dict(np.load(io.BytesIO(whole)))
    damaged = [b"", b"text", whole[: len(whole) // 2]]
    for change in ({"leaf_counts": arrays["leaf_counts"] * 9}, {"medians": arrays["medians"][1:]}):
        np.savez(file := io.BytesIO(), **(arrays | change))
        damaged.append(file.getvalue())
    for data in damaged:
        with pytest.raises(ValueError, match="not a whole file"):
            Codebook.from_bytes(data)
