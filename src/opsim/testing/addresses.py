"""Ports and a folder that pass from one sandbox to the next, for a service that outlives them."""

import collections
import tempfile
from pathlib import Path

from opsim.server import Listener


class Addresses:
    """A call that comes between two sandboxes waits at its port for the second."""

    def __init__(self) -> None:
        self._ports: dict[tuple[str, int], Listener] = collections.defaultdict(Listener)
        self._folder = tempfile.TemporaryDirectory(prefix="opsim-", ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)

    def listener(self, double: str, worker: int) -> Listener:
        return self._ports[double, worker].duplicate()

    def close(self) -> None:
        for port in self._ports.values():
            port.socket.close()
        self._folder.cleanup()
