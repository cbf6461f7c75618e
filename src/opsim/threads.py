"""A thread that several users share, and that none of them leaves behind."""

import threading
from collections.abc import Callable


class SharedThread:
    """Runs from when the first user enters its `with` block until the last one leaves."""

    def __init__(self, name: str, run: Callable[[], object], stop: Callable[[], object]) -> None:
        """`stop` makes `run` return."""
        self._name, self._run, self._stop = name, run, stop
        self._lock = threading.Lock()
        self._users = 0
        self.thread: threading.Thread | None = None

    def __enter__(self) -> None:
        with self._lock:
            if self.thread is None:
                self.thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                self.thread.start()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self.thread and not self._users:
                try:
                    self._stop()
                    self.thread.join()
                finally:  # after a Ctrl-C too, or the next user would count on a dead thread
                    self.thread = None
