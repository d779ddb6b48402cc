"""Work from many threads, done by a few, in batches of whatever is waiting."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future


class Batcher[Item, Result]:
    """Nothing waits for a batch to fill. Callers take turns, so a long list holds up no short one."""

    def __init__(self, work: Callable[[list[Item]], Sequence[Result]], size: int, workers: Executor) -> None:
        self._work, self._size, self._workers = work, size, workers
        self._lock = threading.Lock()
        self._callers: deque[deque[tuple[Item, Future[Result]]]] = deque()

    def map(self, items: Sequence[Item]) -> list[Result]:
        own = [(item, Future[Result]()) for item in items]
        try:
            if own:
                with self._lock:
                    self._callers.append(deque(own))
                self._workers.submit(self._run_batch)
            return [future.result() for _, future in own]
        finally:
            for _, future in own:
                future.cancel()  # after an error or Ctrl-C

    def _run_batch(self) -> None:
        batch = self._next_batch()
        if self._callers:  # for another worker, or for this one next
            self._workers.submit(self._run_batch)
        try:
            results = self._work([item for item, _ in batch]) if batch else []
            answers = list(zip(batch, results, strict=True))
        except BaseException as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in answers:
                future.set_result(result)

    def _next_batch(self) -> list[tuple[Item, Future[Result]]]:
        batch: list[tuple[Item, Future[Result]]] = []
        with self._lock:
            while self._callers and len(batch) < self._size:
                waiting = self._callers.popleft()
                item, future = waiting.popleft()
                if waiting:
                    self._callers.append(waiting)
                if future.set_running_or_notify_cancel():
                    batch.append((item, future))
        return batch
