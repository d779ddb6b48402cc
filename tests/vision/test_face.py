import cv2
import numpy as np
import pytest

from packshot.client.synthetic import encode, packshot, photo_of
from packshot.vision import blocks, tint
from packshot.vision.face import Face, check_face
from packshot.vision.geometry import corners, transform
from packshot.vision.margin import without_margin
from packshot.vision.scene import Scene, shift


def test_sliding_blocks_agree_with_plain_numpy():
    random = np.random.default_rng(0)
    other = cv2.GaussianBlur(random.normal(0, 30, (38, 54)).astype(np.float32), (0, 0), 1)
    fixed = other[1:33, 5:53] + random.normal(0, 3, (32, 48)).astype(np.float32)
    found = blocks.match_blocks(fixed, other)
    floor = (blocks.NOISE * 16) ** 2
    for index, (top, left) in enumerate((top, left) for top in (0, 16) for left in (0, 16, 32)):
        block = fixed[top : top + 16, left : left + 16]
        under = np.lib.stride_tricks.sliding_window_view(other[top : top + 22, left : left + 22], (16, 16))
        scores = (under * block).sum((2, 3)) / np.sqrt(
            ((block**2).sum() + floor) * ((under**2).sum((2, 3)) + floor)
        )
        assert found.correlation[index] == pytest.approx(scores.max(), rel=1e-4)
        assert found.centres[index].tolist() == [left + 7.5, top + 7.5]
    np.testing.assert_allclose(found.shifts, [(2, -2)] * 6, atol=0.2)


def test_cell_chroma_agrees_with_plain_numpy():
    pixels = np.random.default_rng(1).integers(0, 256, (32, 48, 3), np.uint8)
    red, green, blue = np.log(pixels.reshape(8, 4, 12, 4, 3).mean((1, 3)).reshape(-1, 3).T + tint.DARK)
    expected = [(red - green) / np.sqrt(2), (red + green - 2 * blue) / np.sqrt(6)]
    np.testing.assert_allclose(tint.cell_chroma(pixels), expected, atol=1e-5)


def test_the_light_is_recovered_although_a_part_is_hidden():
    own = np.random.default_rng(2).normal(0, 0.4, (2, 500)).astype(np.float32)
    seen = 0.8 * own + np.float32([[0.1], [0.25]])
    seen[:, :80] = [[0.5], [-0.3]]
    assert tint.fit_light(own, seen, np.ones(500, np.float32)) == pytest.approx((0.8, 0.1, 0.25), abs=0.02)


def check(stored, shown):
    """With a pose that is some pixels off."""
    shot = photo_of(shown, 1)
    matrix = cv2.getPerspectiveTransform(np.float32(corners(stored.size)), np.float32(shot.corners) - 0.5)
    scene = Scene(np.asarray(shot.image), shot.image.size)
    result = check_face(scene, Face(encode(stored), stored.size), shift(7, -6) @ matrix)
    return result, transform(result.matrix, corners(stored.size)) + 0.5 - shot.corners


def test_the_face_check_corrects_the_pose_and_tells_what_differs():
    pack = packshot(2).convert("RGB")
    same, corner_errors = check(pack, pack)
    assert np.abs(corner_errors).max() < 2
    assert same.structure > 0.7 and same.hue > 0.85 and same.conflict < 0.01 and same.visible == 1

    recoloured, _ = check(pack, pack.convert("RGB", (0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0)))
    assert recoloured.structure > 0.5 and recoloured.hue < 0.5
    other, _ = check(pack, packshot(7).convert("RGB").resize(pack.size))
    assert other.structure < 0.25


def test_only_a_blank_margin_is_cut():
    pack = np.array(packshot(2, 200).convert("RGB"))

    def framed(colour):
        return cv2.copyMakeBorder(pack, 30, 10, 50, 20, cv2.BORDER_CONSTANT, value=colour)

    np.testing.assert_array_equal(without_margin(framed((255, 255, 255))), pack)
    np.testing.assert_array_equal(without_margin(framed((200, 30, 30))), framed((200, 30, 30)))
    assert without_margin(np.full((50, 60, 3), 255, np.uint8)).shape == (50, 60, 3)
