"""The time that doubles stamp on what they write. Delays and timeouts never use it."""

from datetime import UTC, datetime, timedelta


class Clock:
    """The real time in UTC or, if frozen, an instant that moves only when told to."""

    def __init__(self, frozen_at: datetime | None = None) -> None:
        self._start = self._instant = frozen_at

    @property
    def frozen(self) -> bool:
        return self._start is not None

    def now(self) -> datetime:
        return self._instant or datetime.now(UTC)

    def advance(self, by: timedelta) -> datetime:
        if self._instant is None:
            raise ValueError("only a frozen clock can be advanced: start opsim with --clock")
        if not timedelta(0) <= by <= datetime(9998, 12, 31, tzinfo=UTC) - self._instant:
            raise ValueError(f"the clock moves forwards only, up to the year 9998, not by {by}")
        self._instant += by
        return self._instant

    def reset(self) -> None:
        self._instant = self._start
