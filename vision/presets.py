"""The named ways to make a catalog: the default, and each paper's own settings."""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from packshot.proto.errors import InvalidArgumentError
from packshot.vision.codebook import Codebook
from packshot.vision.colour import ColourVocabulary
from packshot.vision.detectors import HESSIAN, HESSIAN_AFFINE, SIFT, Detector
from packshot.vision.vocabulary import Vocabulary

NO_MODEL = "none"


@dataclass(frozen=True)
class Preset:
    name: str
    detector: Detector
    model: str
    words: int  # of the vocabulary that ships, and of one that is trained unless told otherwise
    dimensions: int  # in which words are found: 64 principal axes, or all 128
    colour_words: int = 500
    embeds_crops: bool = False  # the model looks at each region alone, not once at the whole photo
    pads: bool = True  # for the model; 3 to 4 points better than squashing, with SigLIP2 on groceries

    def codebook(self) -> Codebook:
        """The one that ships, learned from clip art by ops/build_vocabulary.py."""
        package = files(__package__)
        if self is not DEFAULT:
            return Codebook.from_bytes(package.joinpath(f"{self.name}.npz").read_bytes())
        with package.joinpath("colours.npz").open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return Codebook(self.detector, Vocabulary.default(), ColourVocabulary(**arrays))


DEFAULT = Preset("default", HESSIAN, "google/siglip2-base-patch16-224", 256 * 256, 64)
PAPER_REGIONAL = Preset(
    "paper-regional", HESSIAN_AFFINE, "microsoft/resnet-50", 20_000, 128, embeds_crops=True, pads=False
)
PAPER_SPARCL = Preset("paper-sparcl", SIFT, NO_MODEL, 20_000, 128)

PRESETS = {preset.name: preset for preset in (DEFAULT, PAPER_REGIONAL, PAPER_SPARCL)}


def preset_named(name: str) -> Preset:
    if not isinstance(name, str) or name not in PRESETS:
        raise InvalidArgumentError(f"there is no preset {name!r}: choose from {', '.join(PRESETS)}")
    return PRESETS[name]
