"""A command with all the processes that it starts, and how a keeper watches over them."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple

from opsim.keeper.forks import Libraries, Origin
from opsim.keeper.guard import Guard, Seal, start_confined
from opsim.keeper.linux import libc
from opsim.keeper.lookout import Look, Lookout, can_look, children

OUTPUT_TAIL_BYTES = 65_536
_POLL_S = 0.05
_PR_SET_CHILD_SUBREAPER = 36


class Start(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    stdin: bytes
    seal: Seal | None
    room: int | None
    clock_file: str | None
    libraries: Libraries | None
    """If it is to be forked. Only a keeper's first start needs them all."""


class ProcessTree:
    """A command, and all the processes that it starts."""

    def __init__(self, start: Start, origin: Origin | None) -> None:
        """With an `origin`, it is forked from there."""
        argv, env, cwd, stdin, seal, room, clock_file, _ = start
        self._origin, self._program = origin, Path(argv[0]).name
        self.status: int | None = None
        self.lookout = Lookout(clock_file, origin.pid if origin else None)
        self.pipe, output = os.pipe()
        with tempfile.TemporaryFile() as stdin_file, open(output, "wb"):  # noqa: PTH123
            stdin_file.write(stdin)
            stdin_file.seek(0)
            if origin and seal:
                self.guard: Guard | None = origin.guard(seal, room)
                self._pid = origin.fork(env, cwd, stdin_file.fileno(), output, room)
            else:
                if task := env.get("OPSIM_FORK"):  # it tells the command from what that starts
                    env = env | {"OPSIM_FORK": task.replace(" ", f" {os.getpid()} ", 1)}
                streams = {"stdin": stdin_file, "stdout": output, "stderr": output}
                run = partial(
                    subprocess.Popen, argv, env=env, cwd=cwd, start_new_session=True, **streams
                )
                command, self.guard = start_confined(run, seal, room)
                self._pid, command.returncode = command.pid, 0  # or it would reap the process
        os.set_blocking(self.pipe, False)
        self.is_pipe_open, self.is_stopped = True, False
        self.killed: set[int] = set()
        self._tail, self._is_truncated = b"", False

    @property
    def sources(self) -> list[int]:
        """The descriptors that become readable when it has something to tell."""
        origin = [self._origin.link.fileno()] if self._origin and self.status is None else []
        return origin + [self.pipe] * self.is_pipe_open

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
        if self._origin and self.status is None:
            try:
                self.status = self._origin.exit_status()
            except ConnectionError:  # the fork is ours now
                self._origin = None
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self.status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            # Only on Linux do we adopt orphans. Elsewhere, we can see only the process group.
            return sys.platform != "linux" and self._signal_group(0)
        return not self._origin or self.status is None or children() != {self._origin.pid}

    def look(self, skipped_s: float, ending: Sequence[int]) -> Look:
        """First follow the clock, and end the waits of these threads, if they are this tree's."""
        if self.is_stopped:
            return Look(0, are_all_followers=True)
        if not can_look():
            return Look(0, hidden=frozenset([self._program]))
        self.lookout.move(skipped_s)
        looks = [self.lookout.settled() for thread in ending if self.lookout.end(thread)]
        return looks[-1] if looks else self.lookout.look()

    def send(self, number: int) -> None:
        if number == signal.SIGSTOP and not self.is_stopped and can_look():
            self.lookout.settled()  # afterwards, the kernel no longer tells what they wait for
        self.is_stopped = number == signal.SIGSTOP
        if self.status is None or sys.platform != "linux":
            self._signal_group(number)
        import psutil  # slow, and most commands leave nothing behind

        members = psutil.Process().children(recursive=True)
        members = [each for each in members if not self._origin or each.pid != self._origin.pid]
        if number == signal.SIGKILL:
            self.killed.update(member.pid for member in members)
        for member in members:
            with contextlib.suppress(psutil.Error):
                member.send_signal(number)

    def _signal_group(self, number: int) -> bool:
        try:
            os.killpg(self._pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True


def supervise(tree: ProcessTree, link: Connection, looks: Connection, wakeups: int) -> None:
    """Collect output and answer opsim until the last process has ended."""
    has_reported_exit = is_killing = False
    while True:
        is_alive = tree.is_alive()
        if tree.status is not None and not has_reported_exit:
            link.send(("exited", tree.status))
            has_reported_exit = True
        if not is_alive:
            if tree.guard:
                tree.guard.flush()
            link.send(("over", tree.take_output(), len(tree.killed)))
            os.close(tree.pipe)
            return
        if is_killing:
            tree.send(signal.SIGKILL)  # again, for what was forked meanwhile
        ready = wait([link, looks, wakeups, *tree.sources], _POLL_S)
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
        elif looks in ready:
            look = tree.look(*looks.recv())
            # A process that has just ended, or that waits for us to read, is not at rest.
            is_over = not tree.is_alive() or (tree.status is not None and not has_reported_exit)
            look = look._replace(has_exited=has_reported_exit)
            looks.send(look._replace(turns=None) if tree.read_output() or is_over else look)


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
