import numpy as np
import pytest

from packshot.vision.centres import FINER, Centres


@pytest.mark.parametrize(("dimensions", "counts"), [(2, [3, 1, 2]), (48, [31, 32, 33]), (128, [256, 8, 100])])
def test_the_nearest_centres_are_those_of_plain_numpy(dimensions, counts):
    random = np.random.default_rng(dimensions)
    centres = random.integers(-127, 128, (3, dimensions, max(counts)), np.int8)
    points = random.integers(-200 * FINER, 200 * FINER, (40, dimensions)).astype(np.float32) / FINER
    groups = np.array([random.permutation(3)[:2] for _ in points], np.int32)
    found = Centres(centres, np.cumsum([0, *counts])).nearest(points, 3, groups)

    in_use = np.hstack([group[:, :count] for group, count in zip(centres, counts, strict=True)])
    distances = np.square(points.astype(np.float64)[..., None] - in_use).sum(axis=1)
    distances[~(np.repeat(range(3), counts) == groups[..., None]).any(axis=1)] = np.inf
    np.testing.assert_array_equal(found, distances.argsort(axis=1)[:, :3])


def test_a_point_far_outside_still_gets_a_real_centre():
    centres = Centres(np.full((1, 128, 2), 127, np.int8) * np.array([1, -1], np.int8))
    points = np.full((2, 128), 1e9, np.float32) * np.array([[1], [-1]], np.float32)
    assert centres.nearest(points, 5).tolist() == [[0, 1], [1, 0]]
