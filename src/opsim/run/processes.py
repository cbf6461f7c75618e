"""A command and all the processes that it starts, run by a keeper."""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NamedTuple, Self

import opsim
from opsim.errors import ExploreError
from opsim.keeper import Seal

# The standard library comes first, so that no file of the user's can hide a part of it.
_KEEPER = "import sys; sys.path += sys.argv[3:]; import opsim.keeper as k; k.serve(*sys.argv[1:3])"

_idle_keepers: list["Keeper"] = []


class Keeper:
    """A process beside opsim. With a `scratch` folder it is the landlord."""

    def __init__(self, scratch: str = "") -> None:
        self.link: Connection
        self.link, keepers_end = Pipe()
        folders = [str(Path(opsim.__file__).parent.parent), *filter(None, sys.path)]
        with keepers_end:
            arguments = str(keepers_end.fileno()), scratch, *folders
            # In a session of its own, so that it survives a kill of opsim's process group.
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _KEEPER, *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[keepers_end.fileno()],
                start_new_session=True,
            )

    def close(self) -> None:
        self.link.close()
        self.process.wait()


@atexit.register
def _close_keepers() -> None:
    while _idle_keepers:
        _idle_keepers.pop().close()


# A forked child that held the links open would keep the keepers from noticing that we end.
os.register_at_fork(after_in_child=_idle_keepers.clear)


class Place(NamedTuple):
    """Where a command runs."""

    env: Mapping[str, str]
    seal: Seal | None = None
    room: int | None = None


def cannot_run(program: str, cause: object) -> ExploreError:
    return ExploreError(f"cannot run {program!r}: {cause}", "Give a command that can be run.")


class Processes:
    """A command's process tree. As a context manager, it starts on entry and is killed on exit."""

    def __init__(self, argv: Sequence[str], place: Place, stdin: bytes = b"") -> None:
        env, seal, room = place
        self._start_message = "start", list(argv), dict(env), str(Path.cwd()), stdin, seal, room
        self._program = argv[0]
        self._send_lock = threading.Lock()
        self.status: int | None = None
        """The command's own exit status, once it has one."""
        self.is_over = False
        """Whether the command and all that it started have ended."""
        self.output = ""
        """The tail of their output, once all have ended."""
        self._taken_output: str | None = None
        self.killed = 0
        self.cpu_s = 0.0

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.stop()
        else:
            self.abort()

    def start(self) -> Self:
        try:
            self._keeper = _idle_keepers.pop()
        except IndexError:
            self._keeper = Keeper()
        self._keeper.link.send(self._start_message)
        return self

    def stop(self) -> None:
        """Kill what still runs, collect the output, and free the keeper for another command."""
        self.kill()
        while not self.is_over:
            self.wait(None)
        _idle_keepers.append(self._keeper)

    def abort(self) -> None:
        """Kill them and the keeper. Safe after an exception, which may have split a message."""
        self._keeper.close()

    def is_asleep(self) -> bool:
        """Whether none of them is using a core, or waiting for one."""
        import psutil

        with contextlib.suppress(psutil.Error):
            members = psutil.Process(self._keeper.process.pid).children(recursive=True)
            busy = psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP
            return bool(members) and not any(member.status() in busy for member in members)
        return False

    def take_output(self) -> str:
        """What they have written since this was last called."""
        self._taken_output = None
        with self._send_lock, contextlib.suppress(OSError):
            if not self.is_over:
                self._keeper.link.send(("take",))
        while self._taken_output is None and not self.is_over:
            self.wait(None)
        return self.output if self._taken_output is None else self._taken_output

    def kill(self) -> None:
        self.send(signal.SIGKILL)

    def send(self, number: int) -> None:
        """Signal them all. Any thread may call this."""
        with self._send_lock, contextlib.suppress(OSError):
            if not self.is_over:
                self._keeper.link.send(("signal", int(number)))

    def wait(self, timeout_s: float | None) -> None:
        """Handle the keeper's next message, such as that the command has ended."""
        try:
            if self.is_over or not self._keeper.link.poll(timeout_s):
                return
            message = self._keeper.link.recv()
        except (EOFError, ConnectionError):
            reason = f"the process that watches over {self._program!r} was killed"
            raise ExploreError(reason, "Let the client kill only its own processes.") from None
        match message:
            case "failed", reason:
                raise cannot_run(self._program, reason)
            case "output", output:
                self._taken_output = output.decode(errors="replace")
            case "exited", status:
                self.status = status
            case "over", output, killed, cpu_s:
                self.cpu_s = cpu_s
                with self._send_lock:
                    self.is_over = True
                self.output, self.killed = output.decode(errors="replace"), killed
