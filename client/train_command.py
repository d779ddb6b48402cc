"""The `train` command."""

import sys
from pathlib import Path

import click

from packshot.client.progress import advancing
from packshot.proto.requests import Row
from packshot.proto.results import RowFailure


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="SOURCE...")
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The file to make."
)
@click.option("--preset", default="default", metavar="NAME", help="Whose kind of features to learn.")
@click.option(
    "--words", type=click.IntRange(1, 1 << 24), metavar="N", help="Visual words.  [default: the preset's]"
)
@click.option(
    "--colour-words", type=click.IntRange(1, 1 << 16), metavar="N", help="Colour words.  [default: 500]"
)
def train(
    sources: tuple[Path, ...], out: Path, preset: str, words: int | None, colour_words: int | None
) -> None:
    """Learn vocabularies from your own images, for `ingest --vocabulary`.

    A SOURCE is what `ingest` takes. Bad rows are listed, and make the exit status 1; the file is
    learned from the others all the same.
    """
    from packshot.client.sources import read_source
    from packshot.cluster.training_job import gather_samples
    from packshot.vision.learning import learn_codebook
    from packshot.vision.presets import preset_named

    settings = preset_named(preset)
    words, colour_words = words or settings.words, colour_words or settings.colour_words
    if out.exists():
        raise click.ClickException(f"{out} exists already: remove it, or choose another name")
    if not out.parent.is_dir():
        raise click.ClickException(f"there is no folder {out.parent}")
    entries = [entry for source in sources for entry in read_source(source)]
    rows = [entry for entry in entries if isinstance(entry, Row)]
    with advancing(True, len(rows)) as advance:
        samples, failures = gather_samples(rows, settings.detector, words, advance)
    failures = [entry for entry in entries if isinstance(entry, RowFailure)] + failures
    for failure in failures:
        click.echo(click.format_filename(f"{failure.origin}: {failure.cause}"), err=True)
    out.write_bytes(learn_codebook(samples, settings, words, colour_words).to_bytes(compressed=True))
    features = sum(len(some.descriptors) for some in samples)
    click.echo(
        f"Learned {words:,} visual and {colour_words:,} colour words "
        f"from {features:,} features of {len(samples):,} images: {click.format_filename(out)}"
    )
    if failures:
        sys.exit(1)
