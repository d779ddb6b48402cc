"""Zhang et al.'s experiments on `covers`: top-1 in per cent, through a catalog's own search code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import sets
from matplotlib.figure import Figure
from paper_cache import cached_detector, catalog_of, catalog_with, remembered, rows_of

from packshot.cluster.coordinator import Coordinator
from packshot.cluster.paper_search import photo_pixels
from packshot.cluster.regional import WORDS_EACH, Regions, find_regions, rank_regional, signed
from packshot.cluster.shard_set import ShardSet
from packshot.cluster.training_job import gather_samples
from packshot.proto.requests import CatalogOptions, Kernel, SearchOptions
from packshot.vision.coded import CodedFeatures
from packshot.vision.cutout import Cutout
from packshot.vision.decode import Photo
from packshot.vision.learning import learn_codebook
from packshot.vision.presets import PAPER_REGIONAL, PRESETS

KERNELS: dict[Kernel, str] = {"bow": "Bag of words", "hamming": "Hamming embedding"}
PAPER = SearchOptions(top=1, method="regional")
STAGES = {
    "whole photo": replace(PAPER, regions=0, verify=False),
    "regions": replace(PAPER, verify=False),
    "regions, verified": PAPER,
}
PUBLISHED = {"bow": (42.2, 48.6, 55.8), "hamming": (86.5, 88.3, 92.8)}  # on SMVS
THETAS = (20, 30, 40, 50, 60, 80, 100)
REGION_COUNTS = (1, 3, 5, 10, 20, 30, 40, 50)


@dataclass(frozen=True)
class Seen:
    """A photo, described once for all sweeps. The first n of more proposals are the n proposals."""

    product_id: str
    features: CodedFeatures
    whole: Regions
    proposed: Regions

    def regions(self, count: int) -> Regions:
        if not count:
            return self.whole
        boxes, signatures = self.proposed.boxes, self.proposed.signatures
        return Regions(boxes[:count], None if signatures is None else signatures[:count])


def see(catalog: Coordinator, query: sets.Labelled, regions: int) -> Seen:
    recorder = catalog.recorder
    pixels = photo_pixels(Cutout(Photo(query.path.read_bytes())), recorder.detector)
    features = recorder.codebook.encode(pixels, recorder.detector.photo.features, max(WORDS_EACH.values()))
    most = max(REGION_COUNTS)
    boxes = remembered(f"regions-{most}", pixels, lambda: find_regions(pixels, most).boxes)[:regions]
    return Seen(query.product_id, features, find_regions(pixels, 0), signed(Regions(boxes), pixels, recorder))


def top_1(catalog: Coordinator, photos: Sequence[Seen], options: SearchOptions) -> float:
    shards = ShardSet(catalog.shards)
    right = [
        [
            hit.product_id
            for hit in rank_regional(shards, p.features, p.regions(options.regions), options).hits
        ]
        == [p.product_id]
        for p in photos
    ]
    return 100 * float(np.mean(right))


def plot(catalog: Coordinator, photos: Sequence[Seen], out: Path) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    sweeps: dict[str, Sequence[Any]] = {"theta": THETAS, "regions": REGION_COUNTS}
    for axes, (setting, values) in zip(figure.subplots(1, 2, sharey=True), sweeps.items(), strict=True):
        for kernel, name in KERNELS.items():
            curve = [top_1(catalog, photos, replace(PAPER, kernel=kernel, **{setting: v})) for v in values]
            click.echo(
                f"{name}, {setting}: " + ", ".join(map("{}: {:.1f}".format, values, curve, strict=True))
            )
            [line] = axes.plot(values, curve, marker="o", label=name)
            published = getattr(PAPER, setting), PUBLISHED[kernel][-1]
            axes.plot(*published, "*", markersize=11, color=line.get_color(), label=f"{name}, published")
        axes.set(xlabel=setting, ylabel="top-1 (%)")
        axes.grid(alpha=0.3)
        axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(out, dpi=100)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--preset", type=click.Choice(list(PRESETS)), default=PAPER_REGIONAL.name, show_default=True)
@click.option("--shards", default=1, show_default=True)
@click.option("--curves", type=Path, help="Also sweep theta and the number of regions, into this picture.")
def table(preset: str, shards: int, curves: Path | None) -> None:
    """Table I, with the distractors."""
    with catalog_of(rows_of(*sets.manifests("covers")), CatalogOptions(shards, preset)) as catalog:
        regions = max(REGION_COUNTS) if curves else PAPER.regions
        photos = [see(catalog, query, regions) for query in sets.queries("covers")]
        click.echo("| kernel | search | top-1 | gain | published | its gain |\n|---|---|---|---|---|---|")
        for kernel, name in KERNELS.items():
            ours = [top_1(catalog, photos, replace(options, kernel=kernel)) for options in STAGES.values()]
            for row, stage in enumerate(STAGES):
                cells = [
                    f"{figures[row]:.1f} | " + (f"{figures[row] - figures[row - 1]:+.1f}" if row else "")
                    for figures in (ours, PUBLISHED[kernel])
                ]
                click.echo(f"| {name} | {stage} | {' | '.join(cells)} |")
        if curves:
            plot(catalog, photos, curves)


@main.command()
def detectors() -> None:
    """Each detector without the distractors, with 20,000 words that are learned from them instead."""
    catalog_file, distractors = sets.manifests("covers")
    columns = {
        f"{name}, {stage}": replace(options, kernel=kernel)
        for kernel, name in KERNELS.items()
        for stage, options in STAGES.items()
        if not options.verify
    }
    click.echo(f"| detector | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for preset in PRESETS.values():
        words = PAPER_REGIONAL.words
        samples, _ = gather_samples(
            rows_of(distractors), cached_detector(preset.detector), words, lambda _: None
        )
        codebook = learn_codebook(samples, replace(preset, dimensions=PAPER_REGIONAL.dimensions), words, 1)
        with catalog_with(codebook, rows_of(catalog_file)) as catalog:
            photos = [see(catalog, query, PAPER.regions) for query in sets.queries("covers")]
            figures = [f"{top_1(catalog, photos, options):.1f}" for options in columns.values()]
        click.echo(f"| {preset.detector.name} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
