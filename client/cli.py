"""The `packshot` command. Results go to standard output; progress and errors to standard error."""

import dataclasses
import json
import logging
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from packshot.client.client import Client
from packshot.client.images import full_path, naming, read_image
from packshot.proto.errors import ImageError, PackshotError
from packshot.proto.requests import SearchOptions
from packshot.proto.results import RowFailure, SearchResult

if TYPE_CHECKING:
    from PIL import Image

    from packshot.client.evaluation import Summary

_PATH = click.Path(path_type=Path, readable=False)  # the commands report unreadable files one by one
_data = click.option("--data", required=True, type=_PATH, metavar="DIR", help="The catalog's folder.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Expected errors become one line and exit status 1."""
        warnings.filterwarnings("ignore", module="PIL")  # about metadata that viewers ignore too
        notices = _Notices()
        logging.getLogger("packshot").addHandler(notices)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (PackshotError, OSError) as error:
            raise click.ClickException(_printable(str(error))) from error
        finally:
            logging.getLogger("packshot").removeHandler(notices)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(record.getMessage(), sys.stderr)  # above the progress bar, if there is one


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="packshot")
def main() -> None:
    """Find a catalog's product in a cluttered phone photo."""


@main.command()
@click.argument("sources", nargs=-1, required=True, type=_PATH, metavar="SOURCE...")
@_data
@click.option("--shards", type=click.IntRange(min=1), metavar="N", help="Shards of a new catalog.")
def ingest(sources: tuple[Path, ...], data: Path, shards: int | None) -> None:
    """Load product images into a catalog, new or not.

    A SOURCE is a folder (a file's name is its product's id; a subfolder is one product with several
    images), a CSV manifest with the columns image and product_id, or one picture. Bad rows are listed,
    and make the exit status 1; the good rows load all the same.
    """
    with Client.open(data, shards) as shop:
        report = shop.ingest(sources, progress=True)
    _list_failures(report.failures)
    failed = f"; {len(report.failures):,} failed" if report.failures else ""
    loaded = f"{_count(report.images, 'image')} of {_count(report.products, 'product')}"
    _say(f"Loaded {loaded} in {report.seconds:.1f} s{failed}")
    if report.failures:
        sys.exit(1)


@main.command()
@click.argument("photos", nargs=-1, required=True, type=click.Path(readable=False), metavar="IMAGE...")
@_data
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=SearchOptions.top,
    metavar="N",
    help=f"Candidates a photo (default {SearchOptions.top}).",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option(
    "--draw",
    type=_PATH,
    metavar="OUT",
    help="Draw the results into one picture (.jpg, .png, .webp), or one a photo into a folder.",
)
def search(photos: tuple[str, ...], data: Path, top: int, as_json: bool, draw: Path | None) -> None:
    """Say which product each photo shows, and where.

    The exit status is 1 if a photo could not be read; "no match" is an answer, not an error.
    """
    if draw:
        from packshot.client import drawing

        outputs = drawing.output_paths(draw, [Path(photo) for photo in photos])
    cards: list[Image.Image] = []
    failed = False
    with Client.open(data) as shop:
        for number, photo in enumerate(photos):
            try:
                with naming(photo):
                    image = read_image(photo)
                    result = shop.search(image, top)
            except ImageError as error:
                _say(f"Error: {error}", err=True)
                failed = True
                continue
            (_print_json if as_json else _print_result)(photo, result)
            if draw:
                card = drawing.draw_result(shop, image, result, Path(photo).name)
                if outputs[number] == draw:
                    cards.append(card)
                else:
                    drawing.save(card, outputs[number])
    if draw and cards:
        drawing.save(drawing.sheet(cards), draw)
    if failed:
        sys.exit(1)


@main.command()
@click.argument("queries", type=_PATH, metavar="QUERIES.csv")
@_data
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def evaluate(queries: Path, data: Path, as_json: bool) -> None:
    """Measure accuracy and speed on labelled photos.

    QUERIES.csv has the columns image and product_id, and optionally x1, y1, x2, y2. An empty product_id
    means that the right answer is "no match". Several rows may name one photo.
    """
    from packshot.client import evaluation

    with Client.open(data) as shop:
        report = evaluation.evaluate(shop, queries, progress=sys.stderr.isatty())
    _list_failures(report.failures)
    if unknown := report.unknown_products:
        lacking = _count(len(unknown), "labelled product")
        _say(f"Warning: the catalog lacks {lacking}, such as {unknown[0]}; they count as missed", err=True)
    if as_json:
        click.echo(json.dumps({**dataclasses.asdict(report.summary), "failed": len(report.failures)}))
    else:
        _print_summary(report.summary)
    if report.failures:
        sys.exit(1)


@main.command()
@click.option(
    "--out", type=_PATH, default="packshot-demo.jpg", show_default=True, help="The picture of the results."
)
@click.option("--keep", type=_PATH, metavar="DIR", help="Keep the images and the catalog in this new folder.")
def demo(out: Path, keep: Path | None) -> None:
    """Draw a small catalog and photos of it, and search them."""
    from packshot.client.demo import run_demo

    run_demo(out, keep, _say)


def _print_json(photo: str, result: SearchResult) -> None:
    best = dataclasses.asdict(result.best) if result.best else None
    click.echo(
        json.dumps({"query": photo, "status": result.status, "best": best} | dataclasses.asdict(result))
    )


def _print_result(photo: str, result: SearchResult) -> None:
    answer = f"match, {result.best.product_id}" if result.best else result.status.replace("_", " ")
    _say(f"{photo}: {answer}")
    width = max((len(candidate.product_id) for candidate in result.candidates), default=0)
    for rank, each in enumerate(result.candidates, 1):
        box = f"  box {' '.join(f'{value:.0f}' for value in each.box)}" if each.box else ""
        _say(f"  {rank}. {each.product_id:<{width}}  confidence {each.confidence:.2f}{box}")


def _print_summary(summary: "Summary") -> None:
    def line(name: str, value: float | None, style: str, note: str = "") -> None:
        _say(f"{name:<15}{'n/a' if value is None else style.format(value):>9}  {note}".rstrip())

    line("top-1", summary.top1, "{:.1%}", f"of {_count(summary.present, 'photo')} of a product")
    line("top-5", summary.top5, "{:.1%}")
    line("right matches", summary.right_matches, "{:.1%}", 'answered "match", with the right product')
    line("wrong matches", summary.wrong_matches, "{:.1%}", 'answered "match", with another')
    line("ambiguous", summary.ambiguous, "{:.1%}")
    line(
        "false accepts",
        summary.false_accepts,
        "{:.1%}",
        f"of {_count(summary.absent, 'photo')} of no product",
    )
    line("box overlap", summary.median_box_iou, "{:.2f}", f"median IoU on {_count(summary.boxes, 'photo')}")
    line("median time", summary.median_ms, "{:.1f} ms", "file to result")
    line("p95 time", summary.p95_ms, "{:.1f} ms")


def _list_failures(failures: Sequence[RowFailure]) -> None:
    for failure in failures:
        names_it = not failure.image or failure.image == full_path(failure.origin)
        _say(f"{failure.origin}: {failure.cause}" + ("" if names_it else f" [{failure.image}]"), err=True)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _say(line: str, err: bool = False) -> None:
    click.echo(_printable(line), err=err)


def _printable(text: str) -> str:
    """Ids and file names must not break the line or steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
