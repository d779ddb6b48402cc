"""From pictures to a codebook."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from packshot.proto.errors import InvalidArgumentError
from packshot.vision import colour
from packshot.vision.codebook import Codebook
from packshot.vision.colour import ColourVocabulary, colour_histograms
from packshot.vision.detectors import Detector, View
from packshot.vision.k_means import Floats
from packshot.vision.presets import Preset
from packshot.vision.resize import Pixels, resize, size_of
from packshot.vision.training import train_colours, train_vocabulary, with_medians


@dataclass(frozen=True)
class Samples:
    descriptors: Floats  # (n, 128)
    histograms: Floats  # (n, colour.LENGTH), of the same keypoints


def samples_of(picture: Pixels, detector: Detector, view: View) -> Samples:
    pixels = resize(picture, view.size_for(size_of(picture)))
    features = detector.extract(pixels, view.features)
    return Samples(features.descriptors, colour_histograms(pixels, features.keypoints))


def learn_codebook(samples: Sequence[Samples], preset: Preset, words: int, colour_words: int) -> Codebook:
    if words < 1 or not 1 <= colour_words <= colour.MAX_WORDS:
        raise InvalidArgumentError(
            f"ask for 1 or more visual words, and 1 to {colour.MAX_WORDS} colour words"
        )
    if not samples:
        raise InvalidArgumentError("there are no images to learn from")
    descriptors = np.concatenate([some.descriptors for some in samples])
    visual = with_medians(train_vocabulary(descriptors, words, preset.dimensions), descriptors)
    colours = train_colours(np.concatenate([some.histograms for some in samples]), colour_words)
    return Codebook(preset.detector, visual, ColourVocabulary(colours))
