"""The rows that failed, as a manifest in JSON Lines that can be ingested again from any folder."""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from packshot.client.listings import CORNERS, FailedListing
from packshot.proto.errors import InvalidArgumentError
from packshot.proto.requests import Row
from packshot.proto.results import RowFailure

SUFFIX = ".failed.jsonl"
FAILURE = "packshot_failure"  # each line's first key, by which the file is known as ours


def check_failed_rows_path(path: Path) -> None:
    """Raises InvalidArgumentError unless the file is new or an earlier one of ours."""
    try:
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise InvalidArgumentError(f"{path}: its folder does not exist or cannot be written")
        if path.is_symlink() or (path.exists() and not _is_ours(path)):
            raise InvalidArgumentError(f"{path} exists and is not a file of failed rows; choose another name")
    except OSError as error:
        raise InvalidArgumentError(f"{path}: {error.strerror}") from error


def write_failed_rows(
    path: Path, failures: Sequence[RowFailure], entries: Iterable[Row | RowFailure]
) -> None:
    """`entries` are what `read_source` returned. With no failures, an earlier file is removed.

    Only its owner can read the file, because URLs keep their credentials.
    """
    check_failed_rows_path(path)
    by_origin = {entry.origin: entry for entry in entries}
    lines = (_line(_values(failure, by_origin.get(failure.origin, failure))) for failure in failures)
    try:
        if not failures:
            path.unlink(missing_ok=True)
            return
        with tempfile.TemporaryDirectory(prefix=".packshot-", dir=path.parent) as scratch:
            draft = Path(scratch, "rows")
            draft.touch(0o600)
            # A file name that is not Unicode becomes a JSON escape.
            draft.write_text("".join(lines), encoding="utf-8", errors="backslashreplace")
            draft.replace(path)
    except OSError as error:
        raise InvalidArgumentError(f"{path}: cannot write the failed rows: {error.strerror}") from error


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        marked = [b'"%s"' % FAILURE.encode() in line for line in file if line.strip()]
    # Under our own name, it may have been edited in any way.
    return any(marked) and (all(marked) or path.name.endswith(SUFFIX))


def _values(failure: RowFailure, entry: Row | RowFailure) -> dict[str, Any]:
    about: dict[str, Any] = {"cause": failure.cause, "origin": failure.origin}
    values: dict[str, Any] = {"product_id": entry.product_id, "image": entry.image}
    if isinstance(entry, Row):
        values |= zip(CORNERS, entry.box or (), strict=False)
        values |= {"relative_box": entry.relative_box, "metadata": entry.metadata}
    elif isinstance(entry, FailedListing):
        said = entry.listing
        values = {"product_id": entry.product_id or said.product_id, "image": entry.image or said.image}
        values |= {name: cell for name, cell in zip(CORNERS, said.corners, strict=True) if cell != ""}
        values |= {"relative_box": said.relative_box, "metadata": said.metadata}
        if said.problem and (said.image or said.text):  # its values may be shifted: they must not load unseen
            about |= {"needs_editing": True} | ({"text": said.text} if said.text else {})
    kept = {
        name: value for name, value in values.items() if value or name not in ("relative_box", "metadata")
    }
    return {FAILURE: about, **kept}


def _line(values: dict[str, Any]) -> str:
    """A spreadsheet would split the line at commas or semicolons: no piece may begin like a formula.

    JSON's own commas are followed by a space, so those that match stand inside strings.
    """
    text = json.dumps(values, ensure_ascii=False)
    return re.sub(r"[,;](?=[=+@-])", lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"
