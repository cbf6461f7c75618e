"""A command with all the processes that it starts, and how a keeper watches over them."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection, wait

from opsim.keeper.guard import Seal, start_confined
from opsim.keeper.linux import libc
from opsim.keeper.rooms import become_tenant

OUTPUT_TAIL_BYTES = 65_536
_POLL_S = 0.05
_PR_SET_CHILD_SUBREAPER = 36


class ProcessTree:
    """A command, and all the processes that it starts."""

    def __init__(
        self,
        argv: list[str],
        env: dict[str, str],
        cwd: str,
        stdin: bytes,
        seal: Seal | None,
        room: int | None,
    ) -> None:
        def start() -> "subprocess.Popen[bytes]":
            return subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=stdin_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

        become_tenant(room)
        with tempfile.TemporaryFile() as stdin_file:
            stdin_file.write(stdin)
            stdin_file.seek(0)
            self._command, self.guard = start_confined(start, seal, room)
        assert self._command.stdout
        self.pipe = self._command.stdout.fileno()
        os.set_blocking(self.pipe, False)
        self.is_pipe_open = True
        self.killed: set[int] = set()
        self._tail, self._is_truncated = b"", False

    @property
    def status(self) -> int | None:
        return self._command.returncode

    def read_output(self) -> bool:
        """Take what is waiting in the pipe, and say whether there was any."""
        try:
            data = os.read(self.pipe, OUTPUT_TAIL_BYTES)
        except BlockingIOError:
            return False
        self.is_pipe_open = bool(data)
        self._is_truncated |= len(self._tail) + len(data) > OUTPUT_TAIL_BYTES
        self._tail = (self._tail + data)[-OUTPUT_TAIL_BYTES:]
        return bool(data)

    def take_output(self) -> bytes:
        """What was written since this was last called."""
        self.read_output()
        # Drop a partial first line: masking finds a secret by its name, which may be cut off.
        output = self._tail.partition(b"\n")[2] if self._is_truncated else self._tail
        self._tail, self._is_truncated = b"", False
        return output

    def is_alive(self) -> bool:
        """Reap the processes that have ended, and say whether any are left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._command.pid:
                    self._command.returncode = os.waitstatus_to_exitcode(ended[1])
            return True
        except ChildProcessError:
            # Only on Linux do we adopt orphans. Elsewhere, we can see only the process group.
            return sys.platform != "linux" and self._signal_group(0)

    def send(self, number: int) -> None:
        if self.status is None or sys.platform != "linux":
            self._signal_group(number)
        import psutil  # slow, and most commands leave nothing behind

        members = psutil.Process().children(recursive=True)
        if number == signal.SIGKILL:
            self.killed.update(member.pid for member in members)
        for member in members:
            with contextlib.suppress(psutil.Error):
                member.send_signal(number)

    def _signal_group(self, number: int) -> bool:
        try:
            os.killpg(self._command.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True


def supervise(tree: ProcessTree, link: Connection, wakeups: int) -> None:
    """Collect output and answer opsim until the last process has ended."""
    has_reported_exit = is_killing = False
    cpu_before_s = _cpu_s()
    while True:
        is_alive = tree.is_alive()
        if tree.status is not None and not has_reported_exit:
            link.send(("exited", tree.status))
            has_reported_exit = True
        if not is_alive:
            if tree.guard:
                tree.guard.flush()
            link.send(("over", tree.take_output(), len(tree.killed), _cpu_s() - cpu_before_s))
            return
        if is_killing:
            tree.send(signal.SIGKILL)  # again, for what was forked meanwhile
        pipes = [wakeups, tree.pipe] if tree.is_pipe_open else [wakeups]
        ready = wait([link, *pipes], _POLL_S)
        if wakeups in ready:
            os.read(wakeups, 4096)
        if tree.pipe in ready:
            tree.read_output()
        if link in ready:
            match link.recv():
                case "signal", number:
                    is_killing |= number == signal.SIGKILL
                    tree.send(number)
                case _:
                    link.send(("output", tree.take_output()))


def _cpu_s() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def adopt_orphans(adopting: bool) -> None:
    """Become the parent of any descendant whose own parent ends. Only Linux can do this."""
    if sys.platform == "linux":
        libc("prctl", _PR_SET_CHILD_SUBREAPER, int(adopting), 0, 0, 0)


def kill_marked(mark: str) -> None:
    """Kill the processes that have this mark in OPSIM_RUN, and those that they have started."""
    import psutil

    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get("OPSIM_RUN") == mark:
            with contextlib.suppress(psutil.Error):
                for member in [process, *process.children(recursive=True)]:
                    with contextlib.suppress(psutil.Error):
                        member.kill()
