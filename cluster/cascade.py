"""The default search: a cheap first look, and a closer one only when that leaves doubt."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from packshot.cluster.evidence import Evidence, candidate, is_sure, ranked, verdict
from packshot.cluster.shard_set import ShardSet
from packshot.cluster.stopwatch import Stopwatch
from packshot.cluster.weights import WordWeights
from packshot.proto.requests import SearchOptions
from packshot.proto.results import SearchResult
from packshot.shards.interface import Hit, ScanQuery
from packshot.vision.coded import CodedFeatures
from packshot.vision.decode import Photo
from packshot.vision.face import Scene, check_face, face_size, make_face
from packshot.vision.features import extract_features
from packshot.vision.geometry import corners, locate, transform
from packshot.vision.resize import Pixels, rescaling, resize, scaled_size, size_of
from packshot.vision.vocabulary import Vocabulary


@dataclass(frozen=True)
class Look:
    side: int
    features: int
    words: int
    products: int
    checked: int
    least: float
    tilts: int = 0
    tilt: float = 1.7


LOOKS = (Look(380, 400, 2, 8, 5, 0.3), Look(560, 1200, 3, 20, 8, 0.1))


class Cascade:
    def __init__(self, shards: ShardSet, vocabulary: Vocabulary, weights: WordWeights) -> None:
        self._shards, self._vocabulary, self._weights = shards, vocabulary, weights

    def search(self, photo: Photo, options: SearchOptions) -> SearchResult:
        clock = Stopwatch()
        ranking: list[Evidence] = []
        for look in LOOKS:
            ranking = ranked(ranking + self.look(photo, look, options.top, clock))
            if is_sure(ranking):
                break
        candidates = [candidate(evidence, photo.size) for evidence in ranking[: options.top]]
        return SearchResult(verdict(ranking), candidates, clock.timings_ms())

    def look(self, photo, look, top, clock):
        size = scaled_size(photo.size, min(look.side / math.sqrt(math.prod(photo.size)), 2))
        pixels = resize(photo.pixels(max(size)), size)
        clock.lap("decode")
        features = extract_features(pixels, look.features)
        clock.lap("features")
        coded = self._vocabulary.encode(features, look.words)
        if look.tilts:
            parts = [coded]
            for t in range(look.tilts):
                a = math.pi * t / look.tilts
                R = np.array([[math.cos(a), math.sin(a)], [-math.sin(a), math.cos(a)]])
                A = np.eye(3); A[:2, :2] = R.T @ np.diag([look.tilt**-0.5, look.tilt**0.5]) @ R * 0.8
                c = transform(A, corners(size)); A[:2, 2] = -c.min(0)
                w = cv2.warpAffine(pixels, A[:2], tuple(np.ptp(c, axis=0).astype(int).tolist()), borderMode=cv2.BORDER_REPLICATE)
                parts.append(self._vocabulary.encode(extract_features(w, look.features // 2), look.words).moved(np.linalg.inv(A)))
            coded = CodedFeatures(*(np.concatenate([getattr(p, n) for p in parts]) for n in ("keypoints", "words", "codes")))
        clock.lap("words")
        hits = self._shards.scan(ScanQuery(coded, self._weights.current()[coded.words], max(look.products, top), 2))
        clock.lap("scan")
        found = [(hit, stored) for hit, stored in zip(hits, self._shards.fetch(hits), strict=True) if stored]
        clock.lap("fetch")
        poses = [locate(coded, s.record.features, s.record.size) if h.score >= look.least * hits[0].score else None for h, s in found]
        clock.lap("geometry")
        best = sorted((p.inliers for p in poses if p), reverse=True)[: look.checked]
        scene = Scene(pixels)
        out = []
        for (hit, stored), pose in zip(found, poses, strict=True):
            if pose and pose.inliers >= max(best[-1], look.least * best[0]):
                r = stored.record
                need = math.ceil(max(r.size) * max(f / s for f, s in zip(face_size(r.size), r.size)))
                check = check_face(scene, make_face(Photo(r.picture).pixels(need), r.size), pose.matrix)
                outline = transform(rescaling(size, photo.size) @ check.matrix, corners(r.size)) + 0.5
                share = cv2.contourArea(outline.clip(0, photo.size).astype(np.float32)) / math.prod(photo.size)
                out.append(Evidence(hit, stored.metadata, pose.inliers, check, outline, share))
            else:
                out.append(Evidence(hit, stored.metadata, pose.inliers if pose else 0))
        clock.lap("face")
        return out
