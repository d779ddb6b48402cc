import sys

import cv2
import numpy as np
import pytest

from packshot.client.synthetic import packshot
from packshot.proto.errors import CatalogError
from packshot.vision.detectors import DETECTORS, HESSIAN_AFFINE
from packshot.vision.regions import inside, propose_regions


@pytest.fixture(params=DETECTORS.values(), ids=DETECTORS)
def detector(request):
    return request.param


@pytest.mark.parametrize("degrees", [40, 90])
def test_features_match_across_a_turn_and_report_it(detector, degrees):
    tiles = np.random.default_rng(0).integers(0, 256, (30, 30, 3), np.uint8)
    picture = cv2.resize(tiles, (240, 240), interpolation=cv2.INTER_CUBIC)
    matrix = cv2.getRotationMatrix2D((120, 120), -degrees, 1.2)
    before, after = (detector.extract(p, 600) for p in (picture, cv2.warpAffine(picture, matrix, (240, 240))))
    matched = after.keypoints[(before.descriptors @ after.descriptors.T).argmax(axis=1)]
    right = (
        np.linalg.norm(before.keypoints[:, :2] @ matrix[:, :2].T + matrix[:, 2] - matched[:, :2], axis=1) < 2
    )
    assert right.mean() > 0.25
    turns = np.degrees(matched[right, 3] - before.keypoints[right, 3]) % 360
    assert np.median(turns) == pytest.approx(degrees, abs=3)
    assert np.median(matched[right, 2] / before.keypoints[right, 2]) == pytest.approx(1.2, abs=0.06)
    np.testing.assert_allclose(np.linalg.norm(before.descriptors, axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (200, 200)])
def test_a_blank_picture_has_no_features_and_no_regions(detector, shape):
    blank = np.full((*shape, 3), 200, np.uint8)
    features = detector.extract(blank, 100)
    assert (features.keypoints.shape, features.descriptors.shape) == ((0, 4), (0, 128))
    assert propose_regions(blank, 30).shape == (0, 4)


def test_the_limit_holds(detector):
    assert 10 < len(detector.extract(np.asarray(packshot(1)), 20).keypoints) <= 20


def test_a_missing_library_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyhesaff", None)
    with pytest.raises(CatalogError, match="pip install pyhesaff"):
        HESSIAN_AFFINE.check()


def test_a_proposal_encloses_the_product_and_fewer_proposals_are_the_first_of_more():
    photo = np.full((480, 640, 3), 90, np.uint8)
    photo[100:400, 330:550] = cv2.resize(np.asarray(packshot(2)), (220, 300))
    boxes = propose_regions(photo, 30)
    assert abs(boxes - (330, 100, 550, 400)).max(axis=1).min() < 25
    np.testing.assert_array_equal(propose_regions(photo, 4), boxes[:4])


def test_a_box_holds_the_keypoints_of_its_pixels():
    keypoints = np.array([[0, 0, 1, 0], [9, 4, 1, 0], [10, 4, 1, 0]], np.float32)
    boxes = np.array([[0, 0, 10, 5], [10, 0, 20, 5]], float)
    assert inside(keypoints, boxes).tolist() == [[True, False], [True, False], [False, True]]
