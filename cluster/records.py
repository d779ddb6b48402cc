"""From a catalog image to the record that a shard stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from packshot.cluster.catalog import Values, codebook_in, settings_in, signer_in
from packshot.proto.naming import boxed_source, image_id
from packshot.proto.requests import NewImage
from packshot.proto.results import Box
from packshot.shards.interface import ImageRecord
from packshot.vision.cutout import Cutout
from packshot.vision.decode import Photo
from packshot.vision.detectors import Detector
from packshot.vision.margin import without_margin
from packshot.vision.model import Model
from packshot.vision.model_files import ModelIdentity
from packshot.vision.presets import PRESETS
from packshot.vision.resize import Pixels, fit, size_of
from packshot.vision.vocabulary import Vocabulary

PICTURE_SIDE = 640  # px; the stored picture is no larger
PICTURE_QUALITY = 85
SMALL_SIDE = 128  # px; a product whose longer side is below this has little print left to match
BLANK_LEVELS = 16  # a picture whose colours all lie this close shows nothing
FEW_FEATURES = 10  # no blank picture has so many


@dataclass(frozen=True)
class Draft:
    """A record that the model has yet to see."""

    record: ImageRecord
    picture: Pixels


class Recorder:
    """All that a catalog sees pictures with, rebuilt from its values alone. Safe across threads."""

    def __init__(self, values: Values) -> None:
        self.settings = settings_in(values)
        self.preset = PRESETS[self.settings.preset]
        self.codebook = codebook_in(values)
        self.signer = signer_in(values)  # None, like `model`, if the catalog has no model
        identity = ModelIdentity(self.settings.model, self.settings.model_version)
        self.model = Model(identity, self.preset.pads) if self.signer else None

    @property
    def detector(self) -> Detector:
        return self.codebook.detector

    @property
    def vocabulary(self) -> Vocabulary:
        return self.codebook.visual

    def records(self, images: Sequence[NewImage]) -> list[ImageRecord]:
        return self.finish([self.draft(image) for image in images])

    def draft(self, image: NewImage) -> Draft:
        """The part of the work that a bad image can make fail."""
        picture = picture_of(image)
        features = self.codebook.describe(picture, self.detector.catalog)
        bgr = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
        jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, PICTURE_QUALITY])[1].tobytes()
        source = boxed_source(image.source, image.box)
        return Draft(ImageRecord(image_id(image), source, jpeg, size_of(picture), features), picture)

    def finish(self, drafts: Sequence[Draft]) -> list[ImageRecord]:
        if not (self.model and self.signer and drafts):
            return [draft.record for draft in drafts]
        embeddings = self.model.embed([draft.picture for draft in drafts])
        return [
            replace(draft.record, embedding=embedding.astype(np.float16), signature=signature)
            for draft, embedding, signature in zip(
                drafts, embeddings, self.signer.sign(embeddings), strict=True
            )
        ]


def picture_of(image: NewImage) -> Pixels:
    photo, box = Photo(image.data), image.box
    if box and image.relative_box:
        width, height = photo.size
        box = box[0] * width, box[1] * height, box[2] * width, box[3] * height
    return product_picture(photo, box)


def product_picture(photo: Photo, box: Box | None) -> Pixels:
    """The box, or the image without its blank margin, at no more than PICTURE_SIDE."""
    if box is None:
        pixels = photo.pixels(PICTURE_SIDE)
        product = without_margin(pixels)
        sharper = photo.pixels(PICTURE_SIDE * max(size_of(pixels)) // max(size_of(product)))
        if sharper is not pixels:  # a small product on a wide margin
            product = without_margin(sharper)
    else:
        product = Cutout(photo, box).at_least(PICTURE_SIDE)
    return fit(product, min(max(size_of(product)), PICTURE_SIDE))


def warning_about(picture: Pixels) -> str:
    """Why a product will be hard to recognise by this picture; empty if there is no reason."""
    width, height = size_of(picture)
    if np.ptp(picture.reshape(-1, 3), axis=0).max() < BLANK_LEVELS:
        return "the image is blank"
    if max(width, height) < SMALL_SIDE:
        return f"the product is too small, at {width} x {height} px: its longer side needs {SMALL_SIDE}"
    return ""


def warning_about_record(record: ImageRecord) -> str:
    """The same, without decoding the picture again where that cannot matter."""
    if max(record.size) >= SMALL_SIDE and len(record.features.words) >= FEW_FEATURES:
        return ""
    return warning_about(Photo(record.picture).pixels(PICTURE_SIDE))
