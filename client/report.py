"""An evaluation as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from PIL import Image

from packshot.client.client import Client
from packshot.client.evaluation import Evaluation, Outcome, summary_lines
from packshot.client.images import read_image
from packshot.proto.errors import ImageError, InvalidArgumentError
from packshot.proto.requests import ImageData
from packshot.vision.decode import Photo

WANTED_PRECISION = 0.98  # of the answers accepted at the suggested threshold
THUMBNAIL_SIDE = 240

_OPENING = '<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="Packshot">\n'
_HEAD = """<meta name="viewport" content="width=device-width">
<title>Packshot evaluation</title>
<style>
body { font: 16px/1.4 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
td { padding: .15rem 1rem .15rem 0 } td:nth-child(2) { text-align: right; font-weight: 600 }
svg { max-width: 30rem; font-size: 13px }
.failure { display: grid; grid-template-columns: repeat(3, 1fr); gap: 1rem; padding: 1rem 0 }
.failure + .failure { border-top: 1px solid #ddd }
figure { margin: 0; overflow-wrap: anywhere } img { max-width: 100% } figcaption { font-size: 14px }
</style>
<h1>Packshot evaluation</h1>
"""


@dataclass(frozen=True)
class OperatingPoint:
    """What happens when the first candidate is accepted from a confidence of `threshold`."""

    threshold: float
    precision: float  # the share of accepted answers that are right
    recall: float  # the share of photos of a product that get a right, accepted answer


def precision_recall(outcomes: Sequence[Outcome]) -> list[OperatingPoint]:
    """One point for each confidence that occurred, highest first."""
    present = sum(bool(each.query.products) for each in outcomes)
    answers = [
        (o.result.candidates[0].confidence, o.right_within(1)) for o in outcomes if o.result.candidates
    ]
    points, right = {}, 0
    for accepted, (confidence, is_right) in enumerate(sorted(answers, reverse=True), 1):
        right += is_right
        points[confidence] = OperatingPoint(confidence, right / accepted, right / max(present, 1))
    return list(points.values())


def suggested(curve: Sequence[OperatingPoint]) -> OperatingPoint | None:
    """The most recall at the wanted precision, with the highest threshold that gives it."""
    good = [point for point in curve if point.precision >= WANTED_PRECISION]
    return max(good, key=lambda point: (point.recall, point.threshold), default=None)


def check_report_path(path: Path) -> None:
    """Only an earlier report is replaced: a slip must not cost anyone their queries file."""
    if path.is_dir() or (
        path.exists() and not _OPENING.encode().startswith(path.read_bytes()[: len(_OPENING)])
    ):
        raise InvalidArgumentError(f"{path} exists and is not a Packshot report: choose another name")


def write_report(shop: Client, evaluation: Evaluation, path: Path) -> None:
    check_report_path(path)
    curve = precision_recall(evaluation.outcomes)
    failures = [outcome for outcome in evaluation.outcomes if _failed(outcome)]
    figures = "".join(
        "<tr>" + "".join(f"<td>{escape(cell)}" for cell in line) for line in summary_lines(evaluation.summary)
    )
    skipped = "".join(f"<li>{escape(f'{row.origin}: {row.cause}')}" for row in evaluation.failures)
    parts = [
        f"{_OPENING}{_HEAD}<table>{figures}</table>",
        f"<h2>Left out</h2><ul>{skipped}</ul>" if skipped else "",
        f"<h2>Precision and recall</h2>{_advice(curve, evaluation.summary.absent)}{_plot(curve)}",
        f"<h2>Failures: {len(failures)}</h2>",
        *(_failure(shop, outcome) for outcome in failures),
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(parts), encoding="utf-8", errors="backslashreplace", newline="\n")


def _failed(outcome: Outcome) -> bool:
    if not outcome.query.products:
        return outcome.result.status != "no_match"
    return outcome.result.status != "match" or not outcome.right_within(1)


def _advice(curve: Sequence[OperatingPoint], absent: int) -> str:
    point = suggested(curve)
    if point is None:
        return f"<p>No threshold on confidence reaches a precision of {WANTED_PRECISION:.0%}."
    threshold = int(point.threshold * 1000) / 1000  # rounded down, so that it accepts the same answers
    caution = " None of them shows a product outside the catalog, so it may be too low for those."
    return (
        f"<p>Suggested threshold: accept the first candidate from a confidence of <b>{threshold}</b>. "
        f"On these photos that gives a precision of {point.precision:.1%} "
        f"and a recall of {point.recall:.1%}.{'' if absent else caution}"
    )


def _plot(curve: Sequence[OperatingPoint]) -> str:
    def place(recall: float, precision: float) -> tuple[float, float]:
        return round(60 + 400 * recall, 1), round(260 - 250 * precision, 1)

    marks = []
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = place(share, share)
        marks += [
            f'<path d="M60 {y}H460M{x} 10V260" stroke="#ddd"/>',
            f'<text x="54" y="{y + 4}" text-anchor="end">{share:.0%}</text>',
            f'<text x="{x}" y="278" text-anchor="middle">{share:.0%}</text>',
        ]
    line = " ".join("{},{}".format(*place(point.recall, point.precision)) for point in curve)
    marks.append(f'<polyline points="{line}" fill="none" stroke="#108c48" stroke-width="2"/>')
    if point := suggested(curve):
        marks.append(
            '<circle cx="{}" cy="{}" r="5" fill="#be7300"/>'.format(*place(point.recall, point.precision))
        )
    marks.append('<text x="260" y="298" text-anchor="middle">recall</text>')
    marks.append('<text transform="translate(12 135) rotate(-90)" text-anchor="middle">precision</text>')
    return f'<p><svg viewBox="0 0 490 305"><title>Precision against recall</title>{"".join(marks)}</svg>'


def _failure(shop: Client, outcome: Outcome) -> str:
    query, result = outcome.query, outcome.result
    expected = returned = None
    if product := next(filter(None, map(shop.get, query.products)), None):
        expected = shop.picture(product.product_id, product.images[0].image_id)
    answer = f"Returned {result.status}"
    if result.candidates:
        first = result.candidates[0]
        returned = shop.picture(first.product_id, first.image_id)
        answer += f": {first.product_id}, confidence {first.confidence:.2f}"
    figures = (
        _figure(Path(query.image), Path(query.image).name),
        _figure(expected, f"Expected {', '.join(query.products) or 'no_match'}"),
        _figure(returned, answer),
    )
    return f'<div class="failure">{"".join(figures)}</div>'


def _figure(image: Path | bytes | None, caption: str) -> str:
    try:
        picture = _thumbnail(read_image(image)) if image else ""
    except ImageError as error:  # the photo has gone since it was searched
        picture = escape(str(error))
    return f"<figure>{picture}<figcaption>{escape(caption)}</figcaption></figure>"


def _thumbnail(image: ImageData) -> str:
    small, file = Image.fromarray(Photo(image).pixels(THUMBNAIL_SIDE)), io.BytesIO()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    small.save(file, "JPEG", quality=80)
    return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}">'
