"""The time that each stage of a search takes."""

from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self._start = self._last = perf_counter()
        self._stages: dict[str, float] = {}

    def lap(self, stage: str) -> None:
        """Book the time since the last lap to a stage."""
        now = perf_counter()
        self._stages[stage] = self._stages.get(stage, 0) + now - self._last
        self._last = now

    def timings_ms(self) -> dict[str, float]:
        seconds = self._stages | {"total": perf_counter() - self._start}
        return {stage: round(1000 * spent, 3) for stage, spent in seconds.items()}
