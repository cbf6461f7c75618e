"""A sealed command's calls to Unix sockets. Those of the user stay reachable, even from a room."""

import contextlib
import errno
import os
import socket
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from opsim.keeper.arguments import raw_address
from opsim.keeper.seccomp import Syscall

_RESOLVERS = b"/nscd/socket", b"/io.systemd.Resolve", b"/avahi-daemon/socket"
"""These would look names up for the program. Without them, it asks a name server itself."""
_SYSTEM_SOCKETS = "/run/systemd/", "/var/lib/sss/"
_CLOCK_TICK_S = 0.02


class UnixSockets:
    def __init__(self, is_in_room: bool, report: Callable[[str], object]) -> None:
        """`report` gets the name of each service of the user's that is called."""
        self._is_in_room, self._report, self._started_s = is_in_room, report, time.time()

    def connect(self, call: Syscall, name: bytes) -> int | None:
        if name.startswith(b"\0"):
            return self._connect_to_abstract(call, name) if self._is_in_room else None
        if name.partition(b"\0")[0].endswith(_RESOLVERS):
            return -errno.ENOENT
        if (path := _outer_socket(call, name)) is None:
            return None
        is_users = path.stat().st_mtime < self._started_s - _CLOCK_TICK_S
        if (
            is_users
            and call.protocol == "UNIX-STREAM"
            and not str(path).startswith(_SYSTEM_SOCKETS)
        ):
            self._report(str(path))
        if not self._is_in_room:
            return None
        with call.borrow_socket() as own, _short_name(path) as short:
            return -own.connect_ex(short)

    def _connect_to_abstract(self, call: Syscall, name: bytes) -> int:
        """Such a name belongs to a network namespace: the room's, or else the machine's."""
        with call.borrow_socket() as own, socket.socket(own.family, own.type) as outer:
            if (result := own.connect_ex(name)) != errno.ECONNREFUSED:
                return -result
            outer.connect(name)
            call.replace_socket(outer)
        self._report("@" + os.fsdecode(name.strip(b"\0")))
        return 0

    def send(self, call: Syscall) -> int | None:
        _, start, size, _, *address = call.arguments
        if (path := _outer_socket(call, raw_address(call, *address)[2:])) is None:
            return None
        with call.borrow_socket() as own, _short_name(path) as short:
            return own.sendto(call.read(start, size), call.flags, short)


def _outer_socket(call: Syscall, name: bytes) -> Path | None:
    """Its path, if it was made outside any room. Through an overlay, it would be only a file."""
    with contextlib.suppress(OSError):
        path = Path(call.process, "cwd").readlink() / os.fsdecode(name.partition(b"\0")[0])
        real, seen = path.stat(), Path(f"{call.process}/root{path}").stat()
        return (
            path if stat.S_ISSOCK(real.st_mode) and real.st_mtime_ns == seen.st_mtime_ns else None
        )
    return None


@contextlib.contextmanager
def _short_name(path: Path) -> Iterator[str]:
    """A socket's address has room for few characters."""
    file = os.open(path, os.O_PATH)
    try:
        yield f"/proc/self/fd/{file}"
    finally:
        os.close(file)
