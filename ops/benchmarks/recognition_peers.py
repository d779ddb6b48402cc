"""Every peer's rankings for a set's photos, under each of its settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from catalogs import Photo
from embedding_peer import EmbeddingPeer, Ranking
from PIL import Image
from sets import CACHE, Labelled
from sift_peer import PeerSetting, SiftPeer, opencv_sift

from packshot.client.sources import read_source
from packshot.proto.requests import Row

Rankings = dict[str, list[Ranking]]  # by setting, one for each photo

MODELS = {"SigLIP2 + faiss": "google/siglip2-base-patch16-224", "DINOv2 + faiss": "facebook/dinov2-small"}
SIFT = "SIFT + FLANN + RANSAC"
PEERS = [SIFT, *MODELS]
SIFT_CATALOG = 320, 500  # side and features
SIFT_SETTINGS = [PeerSetting(side, 800, 64, ratio, 0) for side in (320, 480) for ratio in (0.8, 0.9)]


def peer_rankings(
    manifests: Sequence[Path], photos: Sequence[Photo], top: int, turned: bool
) -> dict[str, Rankings]:
    rows = [row for manifest in manifests for row in read_source(manifest) if isinstance(row, Row)]
    found: dict[str, Rankings] = {name: defaultdict(list) for name in PEERS}
    sift = SiftPeer([Labelled(_cropped(row), row.product_id) for row in rows], *SIFT_CATALOG)
    for photo in photos:
        views = {side: opencv_sift(photo.path, side, 800) for side in {each.side for each in SIFT_SETTINGS}}
        for setting in SIFT_SETTINGS:
            inliers: dict[str, float] = {}
            for product_id, count in sift.rank(views[setting.side], replace(setting, verified=top)):
                inliers.setdefault(product_id, count)
            found[SIFT][f"{setting.side} px, ratio {setting.ratio}"].append(list(inliers.items()))
    for name, model in MODELS.items():
        peer = EmbeddingPeer(model, rows)
        for photo in photos:
            for way, ranking in peer.rankings(photo.path, turned, top).items():
                found[name][way].append(ranking)
    return found


def _cropped(row: Row) -> Path:
    if row.box is None:
        return Path(row.image)
    path = CACHE / "crops" / f"{Path(row.image).stem}-{'-'.join(f'{edge:g}' for edge in row.box)}.png"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with Image.open(row.image) as image:
            image.convert("RGB").crop(row.box).save(path)
    return path
