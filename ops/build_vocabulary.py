"""Rebuild vision/vocabulary.npz from collages of public-domain clip art.

apt-get install openclipart-png
python ops/build_vocabulary.py /usr/share/openclipart/png
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packshot.vision.features import extract_features
from packshot.vision.training import train_vocabulary

SIDE = 448  # px, of a collage
PIECE_SIDE = 256
LARGEST_FILE = 300_000  # bytes; a few drawings have hundreds of megapixels
FEATURES_EACH = 700


def load_piece(path: Path) -> NDArray[np.uint8]:
    with Image.open(path) as image:
        piece = image.convert("RGBA")
    piece.thumbnail((PIECE_SIDE, PIECE_SIDE))
    return np.asarray(piece)


def collage(pieces: list[NDArray[np.uint8]], seed: int) -> NDArray[np.uint8]:
    """Turned, sheared and overlapping drawings, with a camera's blur and noise."""
    random = np.random.default_rng(seed)
    canvas = Image.new("RGB", (SIDE, SIDE), tuple(random.integers(0, 256, 3)))
    for index in random.integers(len(pieces), size=14):
        turn = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), random.uniform(0.5, 1.4))
        turn[:, :2] += random.normal(0, 0.1, (2, 2))
        height, width = pieces[index].shape[:2]
        turn[:, 2] = random.uniform(0, SIDE, 2) - turn[:, :2] @ (width / 2, height / 2)
        piece = Image.fromarray(cv2.warpAffine(pieces[index], turn, (SIDE, SIDE)))
        canvas.paste(piece, mask=piece)
    pixels = cv2.GaussianBlur(np.asarray(canvas, np.float32), (0, 0), random.uniform(0.3, 1.0))
    pixels += random.standard_normal((SIDE, SIDE, 1), np.float32) * random.uniform(0, 5)
    return pixels.clip(0, 255).astype(np.uint8)


def collage_descriptors(pieces: list[NDArray[np.uint8]], seed: int) -> NDArray[np.float32]:
    return extract_features(collage(pieces, seed), FEATURES_EACH).descriptors


@click.command(help=__doc__)
@click.argument("clip_art", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--collages", default=5000, show_default=True)
@click.option("--out", type=Path, default=Path(__file__).parents[1] / "vision" / "vocabulary.npz")
def main(clip_art: Path, collages: int, out: Path) -> None:
    paths = sorted({path.resolve() for path in clip_art.rglob("*.png") if path.stat().st_size < LARGEST_FILE})
    with ThreadPoolExecutor() as pool:
        pieces = list(pool.map(load_piece, paths))
        descriptors = np.concatenate(list(pool.map(partial(collage_descriptors, pieces), range(collages))))
    vocabulary = train_vocabulary(descriptors)
    out.write_bytes(vocabulary.to_bytes())
    click.echo(
        f"{vocabulary.words} words from {len(descriptors)} descriptors of {len(paths)} drawings: {out}"
    )


if __name__ == "__main__":
    main()
