import cv2
import numpy as np
import pytest

from packshot.vision.colour import BINS, DIAGONAL, FULL, colour_histograms
from packshot.vision.presets import DEFAULT

RED, GREEN, BLUE, YELLOW = (230, 20, 20), (20, 170, 20), (20, 20, 230), (230, 230, 20)


def quarters(colours, angle=0.0, size=20.0):
    """Four colours clockwise from `angle`, only as far as a keypoint's mask reaches, and the keypoint."""
    y, x = np.mgrid[:201, :201] - 100
    turned = (x + 1j * y) * np.exp(-1j * angle)
    pixels = np.array(colours, np.uint8)[(np.angle(turned) // (np.pi / 2)).astype(int) % 4]
    pixels[abs(turned.real) + abs(turned.imag) > size * DIAGONAL / 2 + 1.5] = 128
    return pixels, np.array([[100, 100, size, angle]], np.float32)


def test_the_triangles_go_clockwise_from_the_keypoints_direction():
    colours = [RED, GREEN, BLUE, YELLOW]
    expected = FULL * np.eye(BINS)[np.array(colours) * BINS // 256]
    np.testing.assert_allclose(colour_histograms(*quarters(colours)).reshape(4, 3, BINS), expected, atol=1e-3)


@pytest.mark.parametrize("angle", [0.4, np.pi / 2, 3.0, 5.5])
@pytest.mark.parametrize("size", [14, 50, 120])
def test_histograms_are_invariant_to_rotation_and_scale(angle, size):
    colours = [RED, GREEN, BLUE, YELLOW]
    moved = colour_histograms(*quarters(colours, angle, size))
    np.testing.assert_allclose(moved, colour_histograms(*quarters(colours)), atol=1e-3)


def test_a_detected_keypoint_keeps_its_colour_word_in_a_turned_and_enlarged_picture():
    tiles = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    picture = cv2.resize(tiles, (200, 200), interpolation=cv2.INTER_CUBIC)
    matrix = cv2.getRotationMatrix2D((100, 100), 50, 1.6) + np.array([[0, 0, 130], [0, 0, 130]])
    codebook = DEFAULT.codebook()
    before = codebook.encode(picture, 200).moved(np.vstack([matrix, (0, 0, 1)]))
    after = codebook.encode(cv2.warpAffine(picture, matrix, (460, 460)), 1000)
    apart = abs(before.keypoints[:, None] - after.keypoints)
    first, second = np.nonzero((apart < (1, 1, 1, 0.15)).all(axis=2))
    assert len(first) > 40
    assert np.mean(before.colours[first] == after.colours[second]) > 0.6


def test_swapping_two_colours_changes_the_word():
    vocabulary = DEFAULT.codebook().colours
    white, black = (255, 255, 255), (0, 0, 0)
    for one, other in [(RED, BLUE), (RED, white), (YELLOW, black)]:
        first, second = quarters([one, other, other, one]), quarters([other, one, one, other])
        assert vocabulary.encode(*first) != vocabulary.encode(*second)


def test_the_word_is_the_nearest_centre():
    rng = np.random.default_rng(1)
    pixels = cv2.resize(rng.integers(0, 256, (9, 9, 3), np.uint8), (90, 60))
    keypoints = rng.uniform([-5, -5, 1, 0], [95, 65, 200, 6.28], (80, 4)).astype(np.float32)  # past the edges
    vocabulary = DEFAULT.codebook().colours
    distances = np.linalg.norm(colour_histograms(pixels, keypoints)[..., None] - vocabulary.centres, axis=1)
    chosen = distances[np.arange(80), vocabulary.encode(pixels, keypoints)]
    np.testing.assert_allclose(chosen, distances.min(axis=1), rtol=1e-3)
