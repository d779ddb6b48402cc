"""Where in a photo a product may be: EdgeBoxes proposals."""

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.resize import Pixels, fit, size_of

SIDE = 256  # px at which edges are found
BLUR = 1.0  # px
FULL_EDGE = 200.0  # the Sobel response that counts as an edge of strength 1
SMALLEST_SHARE = 0.04  # of the photo; a smaller box holds too few features to name a product


def propose_regions(pixels: Pixels, count: int) -> NDArray[np.float64]:
    """(n, 4): x1, y1, x2, y2 of at most `count` boxes, best first. A photo without edges has none."""
    small = fit(pixels, SIDE)
    width, height = size_of(small)
    if count == 0 or min(width, height) < 16:
        return np.empty((0, 4))
    finder = cv2.ximgproc.createEdgeBoxes(maxBoxes=count, minBoxArea=SMALLEST_SHARE * width * height)
    boxes = np.array(finder.getBoundingBoxes(*thin_edges(small))[0], np.float64).reshape(-1, 4)[:count]
    boxes[:, :2] -= 1  # the library counts from 1
    boxes[:, 2:] += boxes[:, :2] + 1
    return np.asarray((boxes / ((width, height) * 2)).clip(0, 1) * (size_of(pixels) * 2))


def thin_edges(pixels: Pixels) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The ridges of the colour gradient (0 to 1), and the direction across them (0 to pi).

    They stand in for structured edges, whose trained model no OpenCV wheel includes.
    """
    smooth = cv2.GaussianBlur(pixels, (0, 0), BLUR)
    dx, dy = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    ridges = cv2.Canny(dx, dy, 0, 0, L2gradient=True) > 0
    gradients = dx.astype(np.float32) + 1j * dy.astype(np.float32)
    strongest = np.take_along_axis(gradients, abs(gradients).argmax(axis=2)[..., None], axis=2)[..., 0]
    strength = np.minimum(abs(strongest) / FULL_EDGE, 1) * ridges
    return strength.astype(np.float32), (np.angle(strongest) % np.pi).astype(np.float32)


def inside(keypoints: NDArray[np.float32], boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
    """(keypoints, boxes): which box holds which keypoint."""
    places = keypoints[:, None, :2] + 0.5
    return np.asarray(((boxes[:, :2] <= places) & (places < boxes[:, 2:])).all(axis=2))


def crop(pixels: Pixels, box: NDArray[np.float64]) -> Pixels:
    (x1, y1), (x2, y2) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
    return pixels[y1:y2, x1:x2]
