"""A detector with the vocabularies that were learned for it: what `packshot train` writes."""

import io
import zipfile
import zlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from packshot.vision import colour, descriptors
from packshot.vision.coded import CodedFeatures
from packshot.vision.colour import ColourVocabulary
from packshot.vision.detectors import DETECTORS, Detector, View
from packshot.vision.resize import Pixels, rescaling, resize, size_of
from packshot.vision.vocabulary import CODE_BITS, Vocabulary


@dataclass(frozen=True)
class Codebook:
    detector: Detector
    visual: Vocabulary
    colours: ColourVocabulary

    def encode(self, pixels: Pixels, limit: int, words_each: int = 1) -> CodedFeatures:
        """At most `limit` features, with both kinds of words."""
        coded = self.visual.encode(self.detector.extract(pixels, limit), words_each)
        return replace(coded, colours=self.colours.encode(pixels, coded.keypoints))

    def describe(self, picture: Pixels, view: View) -> CodedFeatures:
        """The same at the view's size, with the keypoints in the picture's own pixels."""
        pixels = resize(picture, view.size_for(size_of(picture)))
        return self.encode(pixels, view.features).moved(rescaling(size_of(pixels), size_of(picture)))

    def to_bytes(self, compressed: bool = False) -> bytes:
        """An .npz file. The same codebook always gives the same bytes."""
        file = io.BytesIO()
        save = np.savez_compressed if compressed else np.savez
        save(file, detector=self.detector.name, colours=self.colours.centres, **self.visual.arrays())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Codebook:
        """Raises ValueError, with the cause."""
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                arrays = dict(file)
            name, colours = str(arrays.pop("detector")), ColourVocabulary(arrays.pop("colours"))
            visual = Vocabulary(**arrays)
            if not _is_sound(visual, colours):
                raise ValueError("wrong shapes")
        except (ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError("it is not a whole file from `packshot train`") from error
        if name not in DETECTORS:
            raise ValueError(f"its features, {name!r}, need another release of Packshot")
        return cls(DETECTORS[name], visual, colours)


def _is_sound(visual: Vocabulary, colours: ColourVocabulary) -> bool:
    """Kernels index memory by these arrays without checks."""
    branches, dimensions, leaves = visual.leaves.shape
    counts = visual.leaf_counts
    expected: list[tuple[NDArray[np.generic] | None, type, tuple[int, ...]]] = [
        (visual.mean, np.float32, (descriptors.LENGTH,)),
        (visual.projection, np.float32, (descriptors.LENGTH, dimensions)),
        (visual.branches, np.int8, (dimensions, branches)),
        (visual.leaves, np.int8, (branches, dimensions, leaves)),
        (counts, np.int32, (branches,)),
        (visual.medians, np.int8, (visual.words, CODE_BITS)),
        (colours.centres, np.int8, (colour.LENGTH, colours.words)),
    ]
    return bool(
        all(each is None or (each.dtype == dtype and each.shape == shape) for each, dtype, shape in expected)
        and dimensions in (CODE_BITS, descriptors.LENGTH)
        and (counts is None or 1 <= counts.min() <= counts.max() <= leaves)
        and visual.words >= 1
        and 1 <= colours.words <= colour.MAX_WORDS
        and np.isfinite(visual.projection + visual.mean[:, None]).all()
    )
