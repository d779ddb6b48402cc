import cv2
import numpy as np
import pytest

from packshot.client.synthetic import packshot
from packshot.vision import descriptors, keypoints
from packshot.vision.blur import blur, half_bell
from packshot.vision.features import extract_features


@pytest.fixture(scope="module")
def pixels():
    return np.array(packshot(3, 321).convert("RGB"))


@pytest.fixture(scope="module")
def octave(pixels):
    noisy = pixels[..., 1] + np.random.default_rng(0).normal(0, 3, pixels.shape[:2])  # so that nothing ties
    return keypoints.find_blobs(noisy.clip(0, 255).astype(np.uint8))[0]


@pytest.mark.parametrize(("shape", "sigma"), [((16, 16), 0.8), ((17, 43), 1.55)])
def test_the_blur_is_opencvs(shape, sigma):
    source, blurred = np.random.default_rng(0).random(shape, np.float32), np.empty(shape, np.float32)
    blur(source, half_bell(sigma), blurred)
    taps = 2 * int(np.ceil(2.5 * sigma)) + 1
    np.testing.assert_allclose(blurred, cv2.GaussianBlur(source, (taps, taps), sigma), atol=1e-6)


def test_peaks_are_those_of_plain_numpy(octave):
    levels = octave.levels.astype(np.float64)
    xx, yy = (np.roll(levels, 1, axis) + np.roll(levels, -1, axis) - 2 * levels for axis in (2, 1))
    xy = np.gradient(np.gradient(levels, axis=1), axis=2)
    sigmas = keypoints.FIRST_SIGMA * 2 ** (np.arange(len(levels)) / keypoints.STEPS)
    response = (xx * yy - xy**2) * sigmas[:, None, None] ** 4
    highest = np.lib.stride_tricks.sliding_window_view(response, (3, 3, 3)).max(axis=(3, 4, 5))
    is_peak = np.pad(response[1:-1, 1:-1, 1:-1] >= np.maximum(highest, keypoints.FAINTEST**2), 1)
    inner = slice(keypoints.BORDER, -keypoints.BORDER)
    y, level, x = np.nonzero(is_peak[:, inner, inner].transpose(1, 0, 2))
    x, y = x + keypoints.BORDER, y + keypoints.BORDER

    assert len(octave.blobs) == len(x) > 100
    np.testing.assert_allclose(octave.blobs[:, :2], np.column_stack([x, y]), atol=0.501)
    np.testing.assert_allclose(octave.blobs[:, 2], sigmas[level], rtol=0.13)
    np.testing.assert_allclose(octave.blobs[:, 3], np.sqrt(response[level, y, x]), rtol=1e-3)


def plain_descriptor(levels, x, y, sigma, angle):
    level = levels[max(0, round(keypoints.STEPS * np.log2(sigma) - descriptors.SHARPER))]
    v, u = (np.indices((17, 17)) - 8) * sigma * descriptors.SPACING
    px = (x + np.cos(angle) * u - np.sin(angle) * v).clip(0, level.shape[1] - 1.01)
    py = (y + np.sin(angle) * u + np.cos(angle) * v).clip(0, level.shape[0] - 1.01)
    patch = sum(
        level[row, column] * (1 - abs(px - column)) * (1 - abs(py - row))
        for row in (py.astype(int), py.astype(int) + 1)
        for column in (px.astype(int), px.astype(int) + 1)
    )
    dx, dy = np.diff(patch[1:] + patch[:-1], axis=1), np.diff(patch[:, 1:] + patch[:, :-1], axis=0)
    apart = np.abs((np.arctan2(dy, dx)[..., None] * 4 / np.pi - np.arange(8) + 4) % 8 - 4)
    binned = np.hypot(dx, dy)[..., None] * np.maximum(1 - apart, 0)
    cells = descriptors._CELL_WEIGHTS
    histograms = np.einsum("ry,cx,yxb->rcb", cells, cells, binned).ravel()
    capped = np.minimum(histograms, 0.2 * np.linalg.norm(histograms))
    return np.sqrt(capped / capped.sum())


def test_descriptors_are_those_of_plain_numpy(octave):
    found, described = descriptors.describe(octave.levels, octave.blobs[::10].copy())
    expected = [plain_descriptor(octave.levels, *keypoint.tolist()) for keypoint in found]
    np.testing.assert_allclose(described, expected, atol=0.02)  # the kernel's arctangent is approximate


@pytest.mark.parametrize("degrees", [0, 30, 100, 200, 315])
def test_the_angle_is_the_gradients(degrees):
    y, x = np.indices((40, 40), np.float32)
    ramp = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    found, _ = descriptors.describe(np.stack([ramp] * 5).astype(np.float32), np.float32([[20, 20, 2, 1]]))
    assert len(found) == 1
    assert np.cos(found[0, 3] - np.radians(degrees)) > np.cos(np.radians(2))


def test_features_follow_a_turned_and_shrunken_picture(pixels):
    turn = cv2.getRotationMatrix2D((130, 160), -50, 0.7)
    turn[:, 2] += 60
    before, after = (
        extract_features(pixels, 400),
        extract_features(cv2.warpAffine(pixels, turn, (400, 400)), 400),
    )
    likeness = before.descriptors @ after.descriptors.T
    best = np.argsort(-likeness.max(axis=1))[:60]
    source, target = before.keypoints[best], after.keypoints[likeness[best].argmax(axis=1)]
    right = np.linalg.norm(source[:, :2] @ turn[:, :2].T + turn[:, 2] - target[:, :2], axis=1) < 2
    assert right.sum() >= 30
    assert np.median(target[right, 2] / source[right, 2]) == pytest.approx(0.7, abs=0.05)
    assert np.median((target[right, 3] - source[right, 3]) % (2 * np.pi)) == pytest.approx(
        np.radians(50), abs=0.05
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (15, 300), (300, 400)])
def test_a_blank_or_thin_picture_has_no_features(shape):
    features = extract_features(np.full((*shape, 3), 200, np.uint8), 100)
    assert (features.keypoints.shape, features.descriptors.shape) == ((0, 4), (0, 128))


def test_the_limit_holds_and_descriptors_have_unit_length(pixels):
    features = extract_features(pixels, 50)
    assert 40 <= len(features.keypoints) <= 50
    np.testing.assert_allclose(np.linalg.norm(features.descriptors, axis=1), 1, atol=1e-4)
