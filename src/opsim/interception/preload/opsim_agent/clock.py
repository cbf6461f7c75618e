"""Makes whatever tells the time follow the run's clock. opsim ends the waits from outside.

The file `clock` is a row of doubles: the seconds that have been skipped, and when the run began.
Each move appends two more: the real time, and the seconds skipped from then on.
"""

import gc
import os
import sys
import time

from .notes import join_run, note, run_file
from .timers import note_timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_skipped: "Any" = [0.0]
_started_s = float("inf")
_real = dict(vars(time))
_originals: "dict[type, dict[str, Any]]" = {}
_MOVING_CLOCKS = 0, 1, 4, 5, 6, 7, 11
"""Linux's ids of the clocks that do not measure CPU time."""


def follow_clock() -> None:
    """opsim knows a process that follows it by this mapping, which a fork keeps and exec drops."""
    global _skipped, _started_s
    join_run()
    try:
        import mmap

        with open(run_file("clock"), "rb") as file:
            header = memoryview(mmap.mmap(file.fileno(), 16, prot=mmap.PROT_READ)).cast("d")
    except (ImportError, OSError, ValueError):
        return
    _skipped, _started_s = header, header[1]


def real_monotonic() -> float:
    return float(_real["monotonic"]())


class _Time:
    """Its methods replace the functions of `time`. Plain functions would bind, in a class body."""

    def __reduce__(self) -> "Any":
        return __import__, ("time",)

    def sleep(self, seconds: float) -> None:
        note_timer(seconds)
        _real["sleep"](seconds)

    def clock_gettime(self, clock: int) -> "Any":
        return _real["clock_gettime"](clock) + _skipped[0] * (clock in _MOVING_CLOCKS)

    def clock_gettime_ns(self, clock: int) -> "Any":
        return _real["clock_gettime_ns"](clock) + int(_skipped[0] * 1e9) * (clock in _MOVING_CLOCKS)

    def strftime(self, format: str, *moment: "Any") -> "Any":
        return _real["strftime"](format, *(moment or [time.localtime()]))

    def asctime(self, *moment: "Any") -> "Any":
        return _real["asctime"](*(moment or [time.localtime()]))


def _reading(real: "Any") -> "Any":
    if real.__name__.endswith("_ns"):
        return lambda _: real() + int(_skipped[0] * 1e9)
    return lambda _: real() + _skipped[0]


def _converting(real: "Any") -> "Any":
    return lambda _, at_s=None: real(_real["time"]() + _skipped[0] if at_s is None else at_s)


def patch_time() -> "dict[str, Callable[[Any], None]]":
    """Returns the patches for the modules that the program may yet import."""
    readings = "time", "monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns"
    for make, names in (_reading, readings), (_converting, ("localtime", "gmtime", "ctime")):
        for name in set(names) & set(_real):
            method = make(_real[name])
            method.__name__ = method.__qualname__ = name
            setattr(_Time, name, method)
    ours, replaced = _Time(), {}
    for name in set(vars(_Time)) & set(_real) - {"__doc__"}:
        vars(_Time)[name].__module__ = "time"
        replaced[id(_real[name])] = getattr(ours, name)
    # `time` itself, and the modules that have taken a function from it already.
    for module in list(sys.modules.values()):
        held = vars(module) if type(module) is type(time) else {}
        held.update({n: replaced[id(value)] for n, value in held.items() if id(value) in replaced})
    stamps = [f"st_{which}time{unit}" for which in "mc" for unit in ("", "_ns")]
    patch_type(os.stat_result, {name: _moved_stamp(name) for name in stamps})
    return {"datetime": _patch_datetime, "_time_machine": _give_way}


def _give_way(_time_machine: "Any") -> None:
    """It overwrites the C functions behind these names, and would crash on ours."""
    vars(time).update(_real)
    for kind, attributes in _originals.items():
        patch_type(kind, attributes)
    note("unmoved", "time-machine")


def patch_type(kind: type, attributes: "dict[str, Any]") -> None:
    """A type that is written in C refuses `setattr`, and a subclass would fail `isinstance`."""
    gc.get_referents(vars(kind))[0].update(attributes)
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def _patch_datetime(module: "Any") -> None:
    def now(cls: "Any", tz: "Any" = None) -> "Any":
        return cls.fromtimestamp(_real["time"]() + _skipped[0], tz)

    def utcnow(cls: "Any") -> "Any":
        return now(cls, module.timezone.utc).replace(tzinfo=None)

    def today(cls: "Any") -> "Any":
        return cls.fromtimestamp(time.time())

    _originals[module.datetime] = {name: vars(module.datetime)[name] for name in ("now", "utcnow")}
    _originals[module.date] = {"today": vars(module.date)["today"]}
    patch_type(module.datetime, {"now": classmethod(now), "utcnow": classmethod(utcnow)})
    patch_type(module.date, {"today": classmethod(today)})


def _moved_stamp(name: str) -> property:
    """The kernel stamps a file with the real time. A lock file would look old at once."""
    real, per_second = vars(os.stat_result)[name].__get__, 10**9 if name.endswith("_ns") else 1

    def stamp(status: os.stat_result) -> "Any":
        value = real(status)
        if _skipped[0] and _started_s <= (value or 0) / per_second <= _real["time"]():
            return value + type(value)(_skipped_at(value / per_second) * per_second)
        return value

    return property(stamp)


def _skipped_at(real_s: float) -> float:
    try:
        with open(run_file("clock"), "rb") as file:
            row = memoryview(file.read()).cast("d")
    except (OSError, TypeError):
        return 0
    real_s += 1e-6  # the same instant may be rounded otherwise
    return next((row[n + 1] for n in range(len(row) - 2, 0, -2) if row[n] <= real_s), 0)
