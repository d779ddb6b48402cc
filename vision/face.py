"""The whole-face check: lay the photo over a catalog picture and see how much of it agrees.

Shared features prove only that a part is the same, such as a banner. The face covers all of the product.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from packshot.vision.geometry import Matrix, is_plausible, refit, transform
from packshot.vision.jit import fast_kernel
from packshot.vision.keypoints import parabola_peak
from packshot.vision.margin import foreground, is_backdrop
from packshot.vision.resize import Pixels, Size, rescaling, resize, size_of

Floats = NDArray[np.float32]

BLOCK = 16  # px; blocks are compared one by one, so that glare or a thumb spoils only some
BLOCKS = 64  # about this many in a face
REACHES = (5, 2)  # px that a block may slide: first to correct the pose, then for bent or boxy products
NOISE = 1.5  # grey levels; detail fainter than this counts as flat


@dataclass(frozen=True)
class Face:
    """A catalog picture at the size of the check, a whole number of blocks each way."""

    pixels: Pixels
    detail: Floats  # (h, w): brightness less its local mean
    inside: NDArray[np.uint8]  # (h, w): 1 on the product, 0 on the backdrop around it
    size: Size  # of the catalog picture


@dataclass(frozen=True)
class FaceCheck:
    matrix: Matrix  # the corrected pose
    structure: float  # 0 to 1: how well the detail correlates, over the face's visible blocks
    colour: float  # 0 to 1: the share of the face with the right colour, allowing for the light
    visible: float  # 0 to 1: the share of the face within the photo
    extra: object = None


def face_size(size: Size) -> Size:
    columns = min(max(round(math.sqrt(BLOCKS * size[0] / size[1])), 2), BLOCKS // 2)
    return columns * BLOCK, round(BLOCKS / columns) * BLOCK


def make_face(picture: Pixels, size: Size) -> Face:
    """`picture` may be a reduced copy of the catalog picture, whose own size is `size`."""
    pixels = resize(picture, face_size(size))
    return Face(pixels, _detail(pixels), _inside(pixels), size)


class Scene:
    """A photo with its halvings, so that a warp never skips pixels."""

    def __init__(self, pixels: Pixels) -> None:
        self.size = size_of(pixels)
        self._levels = [pixels]

    def warp(self, matrix: Matrix, size: Size) -> Pixels:
        """What lies under a picture of `size` that `matrix` places in the photo."""
        middle = np.array(size) / 2
        (x, y), (a, c), (b, d) = transform(matrix, middle + np.array([(0, 0), (1, 0), (0, 1)]))
        area = abs((a - x) * (d - y) - (b - x) * (c - y))
        level = min(max(math.floor(0.5 * math.log2(area + 1e-9) + 0.25), 0), 5)
        while len(self._levels) <= level:
            width, height = size_of(self._levels[-1])
            self._levels.append(resize(self._levels[-1], (-(-width // 2), -(-height // 2))))
        pixels = self._levels[level]
        to_level = rescaling(self.size, size_of(pixels)) @ matrix
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(pixels, to_level, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(warped, np.uint8)


def check_face(scene: Scene, face: Face, matrix: Matrix) -> FaceCheck:
    """`matrix` takes the catalog picture's pixels to the scene's."""
    width, height = size_of(face.pixels)
    pose = matrix @ rescaling((width, height), face.size)
    for reach in REACHES:
        padding = np.array([[1.0, 0, -reach], [0, 1, -reach], [0, 0, 1]])
        warped = scene.warp(pose @ padding, (width + 2 * reach, height + 2 * reach))
        blocks = slide_blocks(face.detail, _detail(warped))
        centres, shifts, correlation, texture = blocks[:, :2], blocks[:, 2:4], blocks[:, 4], blocks[:, 5]
        found = transform(pose, centres + shifts)
        seen = ((found >= 0) & (found < scene.size)).all(axis=1)
        trust = seen * texture * np.square(np.maximum(correlation - 0.3, 0))
        pose = _corrected(pose, np.ascontiguousarray(centres), found, trust, width, height)
    weights = texture * seen
    structure = float(weights @ np.square(np.maximum(correlation, 0)) / (weights.sum() + 2))
    aligned = align_blocks(warped, blocks, seen, face.inside)
    colour = colour_agreement(face.pixels, aligned)
    return FaceCheck(pose @ rescaling(face.size, (width, height)), structure, colour, float(seen.mean()), (face, aligned, blocks, seen))


def _corrected(pose, source, target, trust, width, height):
    moved = refit(pose, source, target, trust, width, height)
    back = transform(np.linalg.inv(moved), target) - source
    moved = refit(moved, source, target, trust / (1 + np.square(back).sum(axis=1)), width, height)
    return moved if is_plausible(moved, width, height) else pose


def _detail(pixels: Pixels) -> Floats:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(grey, (3, 3), 0) - cv2.blur(grey, (9, 9)), np.float32)


def _inside(pixels: Pixels) -> NDArray[np.uint8]:
    """The convex hull of all that is not backdrop, so that a white carton keeps its white."""
    backdrop = np.sort(pixels[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)[2].astype(np.float64)
    if not is_backdrop(backdrop):
        return np.ones(pixels.shape[:2], np.uint8)
    inside = np.zeros(pixels.shape[:2], np.uint8)
    shapes = cv2.findContours(foreground(pixels, backdrop), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if shapes:
        cv2.fillConvexPoly(inside, cv2.convexHull(np.concatenate(shapes)), (1,))
    return inside


@fast_kernel
def slide_blocks(face: Floats, photo: Floats) -> NDArray[np.float64]:
    """For each block: its centre, its best shift, the correlation there, and its texture from 0 to 1.

    `photo` is larger than `face` on every side, by as much as a block may slide.
    """
    span = photo.shape[0] - face.shape[0] + 1
    rows, columns = face.shape[0] // BLOCK, face.shape[1] // BLOCK
    blocks = np.empty((rows * columns, 6))
    scores = np.empty((span, span), np.float32)
    block = np.empty(BLOCK * BLOCK, np.float32)
    strip = np.empty((BLOCK + span) * BLOCK, np.float32)  # the photo under a block at one dx, for every dy
    floor = np.float32(NOISE**2 * BLOCK * BLOCK)
    for index in range(len(blocks)):
        top, left = index // columns * BLOCK, index % columns * BLOCK
        _copy_rows(face, top, left, BLOCK, block)
        energy = np.float32(0)
        for i in range(BLOCK * BLOCK):
            energy += block[i] * block[i]
        best_x = best_y = 0
        for dx in range(span):
            _copy_rows(photo, top, left + dx, BLOCK + span - 1, strip)
            for dy in range(span):
                under = strip[dy * BLOCK :]
                product = other = np.float32(0)
                for i in range(BLOCK * BLOCK):
                    product += block[i] * under[i]
                    other += under[i] * under[i]
                scores[dy, dx] = product / np.sqrt((energy + floor / 4) * (other + floor / 4))
                if scores[dy, dx] > scores[best_y, best_x]:
                    best_x, best_y = dx, dy
        peak = scores[best_y, best_x]
        x, y = best_x - (span - 1) / 2, best_y - (span - 1) / 2
        if 0 < best_x < span - 1:
            x += parabola_peak(scores[best_y, best_x - 1], peak, scores[best_y, best_x + 1])
        if 0 < best_y < span - 1:
            y += parabola_peak(scores[best_y - 1, best_x], peak, scores[best_y + 1, best_x])
        blocks[index, 0], blocks[index, 1] = left + (BLOCK - 1) / 2, top + (BLOCK - 1) / 2
        blocks[index, 2], blocks[index, 3], blocks[index, 4] = x, y, peak
        blocks[index, 5] = energy / (energy + 9 * floor)
    return blocks


@fast_kernel
def _copy_rows(image: Floats, top: int, left: int, rows: int, out: Floats) -> None:
    for row in range(rows):
        line = image[top + row, left:]
        for column in range(BLOCK):
            out[np.uint64(row * BLOCK + column)] = line[column]


CELL = 4  # px that are averaged for colour


@fast_kernel
def align_blocks(warped, blocks, seen, inside):
    """(h / CELL, w / CELL, 4): the photo's colour under each cell, and whether it counts."""
    height, width = inside.shape
    reach = (warped.shape[0] - height) // 2
    cells = np.zeros((height // CELL, width // CELL, 4), np.float32)
    for y in range(height // CELL):
        for x in range(width // CELL):
            index = y * CELL // BLOCK * (width // BLOCK) + x * CELL // BLOCK
            top, left = y * CELL + reach, x * CELL + reach
            if blocks[index, 4] > 0.5:
                top, left = top + round(blocks[index, 3]), left + round(blocks[index, 2])
            for channel in range(3):
                total = 0
                for dy in range(CELL):
                    for dx in range(CELL):
                        total += warped[top + dy, left + dx, channel]
                cells[y, x, channel] = total / CELL**2
            cells[y, x, 3] = seen[index] * inside[y * CELL, x * CELL] * inside[y * CELL + CELL - 1, x * CELL + CELL - 1]
    return cells


def colour_agreement(pixels, cells):
    own = cv2.resize(pixels, (cells.shape[1], cells.shape[0]), interpolation=cv2.INTER_AREA)
    keep = cells[..., 3] > 0
    return hue_agreement(own[keep].astype(np.float32), cells[keep][:, :3].copy())


@fast_kernel
def hue_agreement(own, seen):
    n = len(own)
    c = np.empty((4, n), np.float32)
    for i in range(n):
        r, g, b = np.log(own[i, 0] + 30), np.log(own[i, 1] + 30), np.log(own[i, 2] + 30)
        c[0, i], c[1, i] = (r - g) * 0.7071, (r + g - 2 * b) * 0.4082
        r, g, b = np.log(seen[i, 0] + 30), np.log(seen[i, 1] + 30), np.log(seen[i, 2] + 30)
        c[2, i], c[3, i] = (r - g) * 0.7071, (r + g - 2 * b) * 0.4082
    gain, u, v = 1.0, 0.0, 0.0
    for step in range(3):
        total = 1e-9
        m0 = m1 = m2 = m3 = ab = aa = 0.0
        for i in range(n):
            w = 1 / (1 + step * 50 * ((c[2, i] - gain * c[0, i] - u) ** 2 + (c[3, i] - gain * c[1, i] - v) ** 2))
            total += w
            m0 += w * c[0, i]; m1 += w * c[1, i]; m2 += w * c[2, i]; m3 += w * c[3, i]
            ab += w * (c[0, i] * c[2, i] + c[1, i] * c[3, i]); aa += w * (c[0, i] ** 2 + c[1, i] ** 2)
        m0 /= total; m1 /= total; m2 /= total; m3 /= total
        gain = min(max((ab / total - m0 * m2 - m1 * m3 + 1e-3) / (aa / total - m0 * m0 - m1 * m1 + 1e-3), 0.5), 1.5)
        u, v = min(max(m2 - gain * m0, -0.35), 0.35), min(max(m3 - gain * m1, -0.35), 0.35)
    total, agreed = 5.0, 3.0
    for i in range(n):
        a0, a1, b0, b1 = gain * c[0, i], gain * c[1, i], c[2, i] - u, c[3, i] - v
        ma, mb = a0 * a0 + a1 * a1, b0 * b0 + b1 * b1
        w = ma / (ma + 0.0225) * mb / (mb + 0.0225)
        total += w
        agreed += w * np.exp(16 * ((a0 * b0 + a1 * b1) / np.sqrt(ma * mb + 1e-9) - 1))
    return agreed / total
