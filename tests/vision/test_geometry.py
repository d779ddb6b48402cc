import numpy as np
import pytest

from packshot.vision import geometry
from packshot.vision.coded import CodedFeatures
from packshot.vision.geometry import corners, locate, transform

SIZE = (300, 400)
TILTED = np.array([[0.8, -0.35, 260], [0.3, 0.7, 40], [0.0005, -0.0003, 1]])


def random_features(random, count, size, words=5000):
    keypoints = random.uniform((0, 0, 3, 0), (*size, 12, 2 * np.pi), (count, 4)).astype(np.float32)
    codes = random.integers(0, 2**64, (count, 1), np.uint64)
    return CodedFeatures(keypoints, random.integers(0, words, (count, 1), np.int32), codes)


def seen_through(matrix, features, random):
    places, size, angle = features.keypoints[:, :2], *features.keypoints[:, 2:].T
    moved = transform(matrix, places)
    along = transform(matrix, places + np.column_stack([np.cos(angle), np.sin(angle)])) - moved
    noisy = moved + random.normal(0, 0.5, moved.shape)
    keypoints = np.column_stack([noisy, size * np.hypot(*along.T), np.arctan2(along[:, 1], along[:, 0])])
    return CodedFeatures(keypoints.astype(np.float32), features.words, features.codes)


def joined(*parts):
    names = "keypoints", "words", "codes"
    order = np.random.default_rng(0).permutation(sum(len(part.words) for part in parts))
    return CodedFeatures(*(np.concatenate([getattr(part, name) for part in parts])[order] for name in names))


def test_matches_are_those_of_plain_numpy():
    random = np.random.default_rng(0)
    photo_words, words = (
        random.integers(0, 200, (150, 3), np.int32) * 512,
        random.integers(0, 200, 400, np.int32) * 512,
    )
    photo_codes, codes = (
        random.integers(0, 2**64, (150, 3), np.uint64),
        random.integers(0, 2**64, 400, np.uint64),
    )
    distances = np.bitwise_count(photo_codes[..., None] ^ codes)
    i, k, j = np.nonzero((photo_words[..., None] == words) & (distances <= geometry.MAX_DISTANCE))
    expected = np.column_stack([i, j, distances[i, k, j]]).tolist()
    assert len(expected) > 30
    assert sorted(geometry.match_codes(photo_words, photo_codes, words, codes).tolist()) == sorted(expected)


def test_a_refit_is_numpys_damped_least_squares():
    random = np.random.default_rng(1)
    source, weights = random.uniform(0, 300, (30, 2)), random.uniform(0, 1, 30)
    target = transform(TILTED, source) + random.normal(3, 4, (30, 2))
    from_unit = np.array([[400, 0, 150], [0, 400, 200], [0, 0, 1]])
    x, y = transform(np.linalg.inv(from_unit), source).T
    u, v = transform(np.linalg.inv(TILTED @ from_unit), target).T
    one, zero = np.ones(30), np.zeros(30)
    rows = np.hstack(
        [[x, y, one, zero, zero, zero, -u * x, -u * y], [zero, zero, zero, x, y, one, -v * x, -v * y]]
    )
    weighted = rows * np.tile(weights, 2)
    step = np.linalg.solve(
        weighted @ rows.T + np.diag(geometry.STIFFNESS), weighted @ np.hstack([u - x, v - y])
    )
    expected = TILTED @ from_unit @ (np.eye(3) + np.append(step, 0).reshape(3, 3)) @ np.linalg.inv(from_unit)
    np.testing.assert_allclose(geometry.refit(TILTED, source, target, weights, *SIZE), expected, atol=1e-9)


def test_each_instance_is_located_among_wrong_matches():
    random = np.random.default_rng(2)
    picture = random_features(random, 80, SIZE)
    second = np.array([[0, -0.5, 1100], [0.5, 0, 500], [0, 0, 1]])
    decoys = CodedFeatures(random_features(random, 80, (1200, 900)).keypoints, picture.words, picture.codes)
    photo = joined(seen_through(TILTED, picture, random), decoys, seen_through(second, picture, random))
    poses = [pose for pose in locate(photo, picture, SIZE) if pose.inliers > 10]
    assert [pose.inliers for pose in poses] == pytest.approx([80, 80], abs=3)
    for pose, matrix in zip(sorted(poses, key=lambda p: p.matrix[0, 2]), (TILTED, second), strict=True):
        np.testing.assert_allclose(
            transform(pose.matrix, corners(SIZE)), transform(matrix, corners(SIZE)), atol=3
        )


def test_unrelated_features_give_no_pose_of_any_weight():
    random = np.random.default_rng(3)
    photo, picture = random_features(random, 800, (900, 700), 50), random_features(random, 500, SIZE, 50)
    assert max((pose.inliers for pose in locate(photo, picture, SIZE)), default=0) < 2.5


def test_a_mirrored_or_edge_on_pose_is_not_plausible():
    assert geometry.is_plausible(TILTED, *SIZE)
    assert not geometry.is_plausible(np.diag([-1.0, 1, 1]), *SIZE)
    assert not geometry.is_plausible(np.diag([1.0, 0.1, 1]), *SIZE)
    assert not geometry.is_plausible(np.array([[1, 0, 0], [0, 1, 0], [-0.01, 0, 1]]), *SIZE)
