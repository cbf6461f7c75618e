"""A keeper's side of the process that runs are forked from. `opsim_agent.forks` is the other."""

import marshal
import os
import select
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opsim.keeper.guard import Guard, Seal, start_filtered
from opsim.keeper.rooms import lend_rights, namespaces_of

_LOADING_S = 60


class Libraries(NamedTuple):
    """What a cold run of a Python program has shown."""

    modules: tuple[tuple[str, str], ...]
    """Each library's name and file, in the order of their import."""
    own: tuple[str, ...]
    """The program's own modules."""
    variables: tuple[str, ...]
    """Those that differ from run to run, or that the program sets."""


class Origin:
    """The command, held at its start with its libraries loaded. Raises OSError if it cannot be."""

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        seal: Seal,
        room: int | None,
        libraries: Libraries,
    ) -> None:
        def start() -> "subprocess.Popen[bytes]":
            if room:
                lend_rights()
            return subprocess.Popen(
                argv,
                env={**env, "OPSIM_FORK": f"serve {its_end.fileno()}"},
                cwd=cwd,
                pass_fds=[its_end.fileno()],
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

        self.link, its_end = socket.socketpair()
        self._env = env
        with its_end:
            self._process, listener = start_filtered(start, seal, room)
        assert listener is not None
        self.pid, self._listener = self._process.pid, listener
        # With no proxy: a call that a library makes as it loads belongs to no run.
        guard = self.guard(seal._replace(proxy_port=0), room)
        try:
            self._send(*libraries)
            if not (select.select([self.link], [], [], _LOADING_S)[0] and self.link.recv(1)):
                raise OSError("its libraries cannot be loaded ahead")
        except BaseException:
            self.close()
            raise
        finally:
            guard.flush()

    def guard(self, seal: Seal, room: int | None) -> Guard:
        """Each fork is behind this process's filter, and each run has a guard of its own."""
        return Guard(os.dup(self._listener), seal, room)

    def fork(
        self, env: Mapping[str, str], cwd: str, stdin: int, output: int, room: int | None
    ) -> int:
        """Start a run, once it has its guard. Returns its process's id."""
        changed = {name: value for name, value in env.items() if self._env.get(name) != value}
        self._send(changed, list(self._env.keys() - env.keys()), cwd)
        with namespaces_of(room) as namespaces:
            socket.send_fds(self.link, [b"+"], [stdin, output, *namespaces])
        return self._read_number()

    def exit_status(self) -> int | None:
        """Of the last fork, if it has ended. Ask no more after that."""
        is_known = select.select([self.link], [], [], 0)[0]
        return os.waitstatus_to_exitcode(self._read_number()) if is_known else None

    def close(self) -> None:
        self.link.close()
        os.close(self._listener)
        self._process.kill()
        self._process.wait()

    def _send(self, *values: Any) -> None:
        data = marshal.dumps(values, 2)  # which every Python reads, with no import
        self.link.sendall(len(data).to_bytes(4) + data)

    def _read_number(self) -> int:
        if data := self.link.recv(4, socket.MSG_WAITALL):
            return int.from_bytes(data)
        raise ConnectionError
