"""A command that runs in the user's terminal, with opsim's own standard streams."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Self

import psutil

from opsim.keeper import adopt_orphans, start_confined
from opsim.run.processes import Place, cannot_run

_POLL_S = 0.1
_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class Attached:
    """Like `Processes`, but a direct child of opsim: under a keeper, a debugger has no terminal.

    Enter it on the main thread, since it forwards the signals that would stop opsim.
    """

    output, killed = "", 0

    def __init__(self, argv: Sequence[str], place: Place) -> None:
        self._argv, self._place = argv, place
        self._was_signalled = False

    def __enter__(self) -> Self:
        self._earlier_children = set(psutil.Process().children())
        adopt_orphans(True)
        # A signal that comes while the command starts must not end opsim and leave the command.
        early: list[int] = []
        self._previous_handlers = {
            stop: signal.signal(stop, lambda number, _: early.append(number))
            for stop in _STOP_SIGNALS
        }
        try:
            start = functools.partial(subprocess.Popen, self._argv, env=self._place.env)
            self._process, self._guard = start_confined(start, self._place.seal, None)
        except (OSError, ValueError) as error:
            self._restore()
            raise cannot_run(self._argv[0], getattr(error, "strerror", error)) from None
        for stop in _STOP_SIGNALS:
            signal.signal(stop, self._forward_signal)
        for number in early:
            self._process.send_signal(number)
        return self

    def __exit__(self, *_: object) -> None:
        if self.status is None:  # after a normal exit, background processes are left to the user
            self.kill()
        self._process.wait()
        if self._guard and self.is_over:
            self._guard.flush()
        self._restore()

    def _restore(self) -> None:
        adopt_orphans(False)
        for stop, handler in self._previous_handlers.items():
            signal.signal(stop, handler)

    @property
    def status(self) -> int | None:
        """The exit status as a shell reports it: 128 + N if signal N ended the command."""
        status = self._process.returncode
        return 128 - status if status and status < 0 else status

    @property
    def is_over(self) -> bool:
        """Whether it has ended, and so have the processes that it left behind."""
        return self.status is not None and (self._was_signalled or not self._orphans())

    def wait(self, timeout_s: float = _POLL_S) -> None:
        if self.status is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout_s)
        elif not self.is_over:
            time.sleep(timeout_s)
        for orphan in self._orphans():
            with contextlib.suppress(ChildProcessError):
                os.waitpid(orphan.pid, os.WNOHANG)

    def kill(self) -> None:
        for child in self._children():
            with contextlib.suppress(psutil.Error):
                for member in [child, *child.children(recursive=True)]:
                    with contextlib.suppress(psutil.Error):
                        member.kill()

    def _children(self) -> set[psutil.Process]:
        """The command, and the orphans of it that opsim has adopted."""
        return set(psutil.Process().children()) - self._earlier_children

    def _orphans(self) -> list[psutil.Process]:
        return [child for child in self._children() if child.pid != self._process.pid]

    def _forward_signal(self, number: int, _frame: object) -> None:
        self._was_signalled = True
        # Ctrl-C has reached the command already, and a second one could cut its clean-up short.
        if number != signal.SIGINT or not _is_in_foreground():
            self._process.send_signal(number)


def _is_in_foreground() -> bool:
    for stream in (sys.stdin, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            return os.tcgetpgrp(stream.fileno()) == os.getpgrp()
    return False
