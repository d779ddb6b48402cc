"""The library's warnings, as a command shows them."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(record.getMessage(), sys.stderr)  # above the progress bar, if there is one


@contextmanager
def showing_notices() -> Iterator[None]:
    logger, notices = logging.getLogger("packshot"), _Notices()
    logger.addHandler(notices)
    try:
        yield
    finally:
        logger.removeHandler(notices)
