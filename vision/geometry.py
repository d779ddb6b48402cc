"""Where a catalog picture lies in a photo, from the features that they share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.coded import CodedFeatures
from packshot.vision.jit import brief_kernel, kernel
from packshot.vision.resize import Size

Matrix = NDArray[np.float64]  # (3, 3), from the catalog picture's pixels to the photo's
Points = NDArray[np.float64]  # (n, 2)

MAX_DISTANCE = 26  # bits; looser than the scan, since geometry removes the chance matches
QUALITY_SIGMA = 22  # bits at which a match counts 1 / e
SEEDS = 48  # the closest matches each propose a pose
GROWN = 3  # the best supported poses are refined
# How far a feature may be from where a pose puts it, in each round of refining, in picture sides.
TOLERANCES = (0.08, 0.05, 0.035, 0.025)
MAX_TURN = 0.6  # radians between a feature's direction and the one that the pose predicts
MAX_GROWTH = 1.7  # the same for its size, as a factor
# How many points it takes to move each entry of a homography. Perspective needs most, or few points go wild.
STIFFNESS = np.array([0.01, 0.01, 1e-6, 0.01, 0.01, 1e-6, 0.02, 0.02])


@dataclass(frozen=True)
class Pose:
    matrix: Matrix
    inliers: float  # places that agree with the pose, each counted by the quality of its match


def locate(photo: CodedFeatures, picture: CodedFeatures, size: Size) -> Iterator[Pose]:
    """The pose that most matches agree with, then the best outside that one, and so on.

    `size` is the catalog picture's.
    """
    pairs = match_codes(photo.words, photo.codes, picture.words[:, 0].copy(), picture.codes[:, 0].copy())
    source, target, quality = _closest_first(pairs, picture.keypoints, photo.keypoints)
    while len(source) >= 2:
        matrix, inliers = best_pose(source, target, quality, *size)
        if inliers == 0:
            return
        yield Pose(matrix, inliers)
        within = transform(inverse(matrix), target[:, :2]) / size
        outside = (np.abs(within - 0.5) > 0.5).any(axis=1)
        if outside.all():
            return
        source, target, quality = source[outside], target[outside], quality[outside]


def transform(matrix: Matrix, points: Points) -> Points:
    return apply_to_all(np.ascontiguousarray(matrix, np.float64), np.ascontiguousarray(points, np.float64))


def corners(size: Size) -> Points:
    """A picture's outer corners, clockwise from the top left."""
    width, height = size
    return np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float64) - 0.5


def area(outline: Points) -> float:
    return float(cv2.contourArea(outline.astype(np.float32)))


def overlap(first: Points, second: Points) -> float:
    """How much of the smaller outline lies within the other, 0 to 1."""
    shared, _ = cv2.intersectConvexConvex(first.astype(np.float32), second.astype(np.float32))
    return float(shared) / max(min(area(first), area(second)), 1e-9)


@brief_kernel
def match_codes(
    photo_words: NDArray[np.int32],
    photo_codes: NDArray[np.uint64],
    words: NDArray[np.int32],
    codes: NDArray[np.uint64],
) -> NDArray[np.int64]:
    """Rows of photo feature, picture feature and Hamming distance, for the close pairs of one word."""
    last = np.full(4096, -1, np.int32)  # a chained hash table of the picture's words
    earlier = np.empty(len(words), np.int32)
    for j in range(len(words)):
        earlier[j], last[words[j] & 4095] = last[words[j] & 4095], j
    pairs = np.empty((4 * len(photo_words), 3), np.int64)  # only repeated patterns have more
    found = 0
    for i in range(len(photo_words)):
        for k in range(photo_words.shape[1]):
            j = last[photo_words[i, k] & 4095]
            while j >= 0 and found < 4 * (i + 1):
                if words[j] == photo_words[i, k]:
                    distance, bits = 0, codes[j] ^ photo_codes[i, k]
                    while bits:
                        distance, bits = distance + 1, bits & (bits - np.uint64(1))
                    if distance <= MAX_DISTANCE:
                        pairs[found, 0], pairs[found, 1], pairs[found, 2] = i, j, distance
                        found += 1
                j = earlier[j]
    return pairs[:found]


@brief_kernel
def _closest_first(
    pairs: NDArray[np.int64], picture: NDArray[np.float32], photo: NDArray[np.float32]
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The pairs' keypoints in the picture and in the photo, and their quality."""
    source, target, quality = np.empty((len(pairs), 4)), np.empty((len(pairs), 4)), np.empty(len(pairs))
    row = 0
    for distance in range(MAX_DISTANCE + 1):
        for pair in range(len(pairs)):
            if pairs[pair, 2] == distance:
                for field in range(4):
                    source[row, field] = picture[pairs[pair, 1], field]
                    target[row, field] = photo[pairs[pair, 0], field]
                quality[row] = math.exp(-((distance / QUALITY_SIGMA) ** 2))
                row += 1
    return source, target, quality


@kernel
def best_pose(
    source: NDArray[np.float64],
    target: NDArray[np.float64],
    quality: NDArray[np.float64],
    width: int,
    height: int,
) -> tuple[Matrix, float]:
    """From matched keypoints (n, 4), best match first: a homography and its inliers, or zero inliers."""
    side = max(width, height)
    support = np.zeros(min(len(source), SEEDS))
    weights, turns = np.empty(len(source)), np.empty((len(source), 2))  # cosine and sine
    for i in range(len(source)):
        turns[i, 0], turns[i, 1] = (
            math.cos(target[i, 3] - source[i, 3]),
            math.sin(target[i, 3] - source[i, 3]),
        )
    for seed in range(len(support)):
        support[seed] = _agree(
            _similarity(source[seed], target[seed]),
            source,
            target,
            turns,
            quality,
            seed,
            0.03 * side,
            weights,
        )
    best, most = np.zeros((3, 3)), 0.0
    for _ in range(GROWN):
        seed = 0
        for other in range(len(support)):
            seed = other if support[other] > support[seed] else seed
        if support[seed] <= quality[seed]:
            break
        support[seed] = 0
        matrix = _similarity(source[seed], target[seed])
        inliers = _agree(matrix, source, target, turns, quality, seed, 0.03 * side, weights)
        for tolerance in TOLERANCES:
            matrix = refit(matrix, source, target, weights, width, height)
            inliers = _agree(matrix, source, target, turns, quality, -1, tolerance * side, weights)
        for other in range(len(support)):  # the next pose should be a different one
            support[other] *= weights[other] == 0
        matrix = refit(matrix, source, target, weights, width, height)
        if inliers > most and is_plausible(matrix, width, height):
            best, most = matrix, inliers
    return best, most


@kernel
def _similarity(source: NDArray[np.float64], target: NDArray[np.float64]) -> Matrix:
    scale, turn = target[2] / source[2], target[3] - source[3]
    cos, sin = scale * math.cos(turn), scale * math.sin(turn)
    x, y = target[0] - cos * source[0] + sin * source[1], target[1] - sin * source[0] - cos * source[1]
    return np.array(((cos, -sin, x), (sin, cos, y), (0.0, 0.0, 1.0)))


@kernel
def _agree(
    m: Matrix,
    source: NDArray[np.float64],
    target: NDArray[np.float64],
    turns: NDArray[np.float64],
    quality: NDArray[np.float64],
    seed: int,
    tolerance: float,
    weights: NDArray[np.float64],
) -> float:
    """Set `weights` to the quality of the matches that fit, once for each place, and return their sum.

    A pose that one match proposed (`seed` is not -1) is trusted less with the distance from it.
    """
    total = 0.0
    for i in range(len(source)):
        weights[i] = 0
        x, y = source[i, 0], source[i, 1]
        u, v, depth = _apply(m, x, y)
        # The pose around this point, as a linear map.
        a, b = (m[0, 0] - u * m[2, 0]) / depth, (m[0, 1] - u * m[2, 1]) / depth
        c, d = (m[1, 0] - v * m[2, 0]) / depth, (m[1, 1] - v * m[2, 1]) / depth
        area = a * d - b * c
        allowed = tolerance
        if seed >= 0:
            allowed += 0.3 * math.sqrt((x - source[seed, 0]) ** 2 + (y - source[seed, 1]) ** 2)
        if not (depth > 0 and (u - target[i, 0]) ** 2 + (v - target[i, 1]) ** 2 < allowed**2 * area):
            continue
        growth = target[i, 2] / source[i, 2] / math.sqrt(area)
        along = turns[i, 0] * (a + d) + turns[i, 1] * (c - b)
        turned = along / math.sqrt((a + d) ** 2 + (c - b) ** 2)  # the cosine between its turn and the pose's
        if 1 / MAX_GROWTH < growth < MAX_GROWTH and turned > math.cos(MAX_TURN):
            weights[i] = quality[i]
            for j in range(i):
                if weights[j] > 0 and (_same_place(source, i, j) or _same_place(target, i, j)):
                    weights[i] = 0
                    break
            total += weights[i]
    return total


@kernel
def _same_place(points: NDArray[np.float64], i: int, j: int) -> bool:
    return bool(abs(points[i, 0] - points[j, 0]) + abs(points[i, 1] - points[j, 1]) < 1.5)  # px


@kernel
def _apply(m: Matrix, x: float, y: float) -> tuple[float, float, float]:
    depth = m[2, 0] * x + m[2, 1] * y + m[2, 2]
    return (m[0, 0] * x + m[0, 1] * y + m[0, 2]) / depth, (m[1, 0] * x + m[1, 1] * y + m[1, 2]) / depth, depth


@brief_kernel
def apply_to_all(m: Matrix, points: Points) -> Points:
    mapped = np.empty((len(points), 2))
    for i in range(len(points)):
        mapped[i, 0], mapped[i, 1], _ = _apply(m, points[i, 0], points[i, 1])
    return mapped


@kernel
def refit(
    matrix: Matrix,
    source: NDArray[np.float64],
    target: NDArray[np.float64],
    weights: NDArray[np.float64],
    width: int,
    height: int,
) -> Matrix:
    """Move a homography so that it takes `source` to `target`, by damped weighted least squares."""
    side = float(max(width, height))
    from_unit = np.array(((side, 0.0, width / 2), (0.0, side, height / 2), (0.0, 0.0, 1.0)))
    posed = _product(matrix, from_unit)
    back = inverse(posed)
    system = np.zeros((8, 9))  # the normal equations, with their right side
    for i in range(len(source)):
        if weights[i] > 0:
            x, y = (source[i, 0] - width / 2) / side, (source[i, 1] - height / 2) / side
            u, v, _ = _apply(back, target[i, 0], target[i, 1])
            across = (x, y, 1.0, 0.0, 0.0, 0.0, -u * x, -u * y, u - x)
            down = (0.0, 0.0, 0.0, x, y, 1.0, -v * x, -v * y, v - y)
            for row in range(8):
                for column in range(9):
                    system[row, column] += weights[i] * (
                        across[row] * across[column] + down[row] * down[column]
                    )
    for row in range(8):
        system[row, row] += STIFFNESS[row]
    _eliminate(system)
    step = np.zeros((3, 3))
    for entry in range(9):
        step[entry // 3, entry % 3] = (entry % 4 == 0) + (system[entry, 8] if entry < 8 else 0.0)
    return _product(_product(posed, step), inverse(from_unit))


@kernel
def is_plausible(m: Matrix, width: int, height: int) -> bool:
    """Whether a camera could see a flat picture so: from the front, and not nearly edge on."""
    nearest, farthest = 1e300, -1e300
    for corner in range(4):
        depth = _apply(m, float(width * (corner & 1)), float(height * (corner >> 1)))[2]
        nearest, farthest = min(nearest, depth), max(farthest, depth)
    x, y = width / 2, height / 2
    (u, v, _), (a, c, _), (b, d, _) = _apply(m, x, y), _apply(m, x + 1, y), _apply(m, x, y + 1)
    a, b, c, d = a - u, b - u, c - v, d - v
    return farthest < 4 * nearest and a * a + b * b + c * c + d * d < 4.25 * (a * d - b * c)  # 4 to 1


# numba's own linear algebra needs SciPy, and is slow on matrices this small.
@kernel
def _eliminate(system: NDArray[np.float64]) -> None:
    """Solve a positive definite system in place: its last column becomes the answer."""
    for pivot in range(len(system)):
        for row in range(len(system)):
            factor = (system[row, pivot] - (row == pivot)) / system[pivot, pivot]
            for column in range(system.shape[1]):
                system[row, column] -= factor * system[pivot, column]


@kernel
def _product(left: Matrix, right: Matrix) -> Matrix:
    result = np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            result[i, j] = left[i, 0] * right[0, j] + left[i, 1] * right[1, j] + left[i, 2] * right[2, j]
    return result


@brief_kernel
def inverse(m: Matrix) -> Matrix:
    result = np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            a, b, c, d = (j + 1) % 3, (j + 2) % 3, (i + 1) % 3, (i + 2) % 3
            result[i, j] = m[a, c] * m[b, d] - m[a, d] * m[b, c]
    determinant = m[0, 0] * result[0, 0] + m[0, 1] * result[1, 0] + m[0, 2] * result[2, 0]
    for entry in range(9):
        result[entry // 3, entry % 3] /= determinant
    return result
