"""How long jobs say how far they are."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# False for silence, True for a bar on standard error, or a function of (done, total).
type Progress = bool | Callable[[int, int], None]


@contextmanager
def advancing(progress: Progress, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number of images that were just finished."""
    done = 0
    bar = None

    def advance(count: int) -> None:
        nonlocal done
        count = min(count, total - done)  # work that had to be done again
        done += count
        if callable(progress):
            progress(done, total)
        elif bar is not None:
            bar.update(count)

    with ExitStack() as stack:
        if progress is True:
            from tqdm import tqdm

            seconds = 0.1 if sys.stderr.isatty() else 10  # a log file needs few lines
            bar = stack.enter_context(tqdm(total=total, unit=" images", mininterval=seconds))
        yield advance
