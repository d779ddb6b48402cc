"""Rebuild the vocabularies in vision/ from collages of public-domain clip art.

\b
apt-get install openclipart-png
python ops/build_vocabulary.py /usr/share/openclipart/png [vocabulary|colours|paper-regional|paper-sparcl]...
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packshot.vision.detectors import View
from packshot.vision.learning import Samples, learn_codebook, samples_of
from packshot.vision.presets import DEFAULT, PRESETS
from packshot.vision.training import train_colours, train_vocabulary

SIDE = 448  # px, of a collage
PIECE_SIDE = 256
LARGEST_FILE = 300_000  # bytes; a few drawings have hundreds of megapixels
FEATURES_EACH = 700
COLLAGES = {"vocabulary": 5000, "colours": 200, "paper-regional": 1500, "paper-sparcl": 1000}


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


def build(name: str, pieces: list[NDArray[np.uint8]], out: Path) -> None:
    preset = PRESETS.get(name, DEFAULT)

    def sample(seed: int) -> Samples:
        return samples_of(collage(pieces, seed), preset.detector, View(SIDE**2, 1, FEATURES_EACH))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        samples = list(pool.map(sample, range(COLLAGES[name])))
    if name == "vocabulary":  # without medians, which would double the largest file
        descriptors = np.concatenate([some.descriptors for some in samples])
        out.write_bytes(train_vocabulary(descriptors, preset.words, preset.dimensions, even=True).to_bytes())
    elif name == "colours":
        histograms = np.concatenate([some.histograms for some in samples])
        np.savez(out, centres=train_colours(histograms, preset.colour_words))
    else:
        out.write_bytes(
            learn_codebook(samples, preset, preset.words, preset.colour_words).to_bytes(compressed=True)
        )
    click.echo(f"{out}: from {sum(len(some.descriptors) for some in samples):,} features")


@click.command(help=__doc__)
@click.argument("clip_art", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(COLLAGES)))
@click.option("--out", type=Path, default=Path(__file__).parents[1] / "vision", help="A folder.")
def main(clip_art: Path, names: tuple[str, ...], out: Path) -> None:
    paths = sorted({path.resolve() for path in clip_art.rglob("*.png") if path.stat().st_size < LARGEST_FILE})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        pieces = list(pool.map(load_piece, paths))
    for name in names or COLLAGES:
        build(name, pieces, out / f"{name}.npz")


if __name__ == "__main__":
    main()
