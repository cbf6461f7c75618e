"""The doubles' time. In the explorer, it skips the waits of the run."""

import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio


class Clock:
    """`now` is for stamps: the time in UTC or, if frozen, an instant that moves only when told to.

    Delays and timeouts go by the other methods, which are never frozen.
    """

    def __init__(self, frozen_at: datetime | None = None) -> None:
        self._start = self._instant = frozen_at
        self.skipped_s = 0.0
        self._sleepers: dict[asyncio.Future[None], tuple[float, float]] = {}

    @property
    def frozen(self) -> bool:
        return self._start is not None

    def now(self) -> datetime:
        now = self._instant or datetime.now(UTC)
        return now + timedelta(seconds=int(self.skipped_s)) if self.skipped_s else now

    def time(self) -> float:
        """As a Unix time, and as the run's processes see it."""
        return time.time() + self.skipped_s

    def monotonic(self) -> float:
        return time.monotonic() + self.skipped_s

    @property
    def sleeps(self) -> list[tuple[float, float]]:
        """When each `sleep` ends, and its length."""
        return list(self._sleepers.values())

    async def sleep(self, seconds: float) -> None:
        import asyncio

        deadline_s = self.monotonic() + seconds
        while (left_s := deadline_s - self.monotonic()) > 0:
            self._sleepers[skipped := asyncio.get_running_loop().create_future()] = (
                deadline_s,
                seconds,
            )
            try:
                await asyncio.wait([skipped], timeout=left_s)
            finally:
                self._sleepers.pop(skipped, None)

    def skip(self, seconds: float) -> None:
        """Any thread may call this."""
        self.skipped_s += seconds
        for skipped in list(self._sleepers):
            if self._sleepers.pop(skipped, None):
                skipped.get_loop().call_soon_threadsafe(skipped.set_result, None)

    def advance(self, by: timedelta) -> datetime:
        if self._instant is None:
            raise ValueError("only a frozen clock can be advanced: start opsim with --clock")
        if not timedelta(0) <= by <= datetime(9998, 12, 31, tzinfo=UTC) - self._instant:
            raise ValueError(f"the clock moves forwards only, up to the year 9998, not by {by}")
        self._instant += by
        return self._instant

    def reset(self) -> None:
        self._instant = self._start
