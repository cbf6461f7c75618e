"""What a blocked thread waits for, as the kernel tells it, and how to make that wait time out.

This needs nothing from the program, so it sees every wait in any library.
"""

import contextlib
import ctypes
import enum
import errno
import os
import signal
import struct
import time
from typing import NamedTuple

from opsim.keeper.linux import libc


class Awaiting(enum.Enum):
    TIME = enum.auto()
    LOCK = enum.auto()
    ONE_SOCKET = enum.auto()
    EVENTS = enum.auto()
    ANYTHING = enum.auto()


class _Call(NamedTuple):
    name: str
    timeout_at: int
    """Which argument has the timeout."""
    unit: str
    """`ms` for a number. Otherwise it points to seconds and a fraction, in this unit."""
    result: int = 0
    """What it returns when it has timed out."""


class _Machine(NamedTuple):
    column: int
    result_at: int
    """Among the registers. So is the next."""
    place_at: int
    restart: int


# Each with its number on x86-64 and on ARM64.
_TIMED = {
    (7, None): _Call("poll", 2, "ms"),
    (271, 73): _Call("poll", 2, "ns"),
    (23, None): _Call("select", 4, "us"),
    (270, 72): _Call("select", 4, "ns"),
    (232, None): _Call("epoll", 3, "ms"),
    (281, 22): _Call("epoll", 3, "ms"),
    (441, 441): _Call("epoll", 3, "ns"),
    (35, 101): _Call("sleep", 0, "ns"),
    (230, 115): _Call("clock_sleep", 2, "ns"),
    (202, 98): _Call("futex", 3, "ns", -errno.ETIMEDOUT),
    (128, 137): _Call("signal", 2, "ns", -errno.EAGAIN),
}
_MACHINES = {"x86_64": _Machine(0, 10, 16, 219), "aarch64": _Machine(1, 0, 32, 128)}
_MACHINE = _MACHINES.get(os.uname().machine)
_CALLS = {numbers[_MACHINE.column]: call for numbers, call in _TIMED.items() if _MACHINE}

_FUTEX_WAIT, _FUTEX_COMMAND, _FUTEX_REALTIME = 0, 127, 256
_DETACH, _GET_REGISTERS, _SET_REGISTERS, _SEIZE, _INTERRUPT = 17, 0x4204, 0x4205, 0x4206, 0x4207
_ANY_THREAD = 0x40000000
_INTERRUPTED = -errno.EINTR, -512, -513, -514, -516


class Blocked(NamedTuple):
    """A system call that has not returned."""

    thread: int
    number: int
    arguments: tuple[int, ...]
    place: int
    """The address at which the program goes on."""

    @classmethod
    def of(cls, thread: int, before: "Blocked | None") -> "Blocked | None":
        """None if it runs. Raises OSError if that cannot be seen."""
        if _MACHINE is None:
            raise OSError("it takes x86-64 or ARM64")
        number, *words = read_small(f"/proc/{thread}/syscall").split()
        if len(words) < 8:
            return None
        now = cls(
            thread, int(number), tuple(int(each, 16) for each in words[:6]), int(words[7], 16)
        )
        if now.number != _MACHINE.restart:
            return now
        if before and before.arguments == now.arguments:  # it was stopped, and has gone on
            return before
        raise OSError("the kernel has restarted a call that we never saw")

    @property
    def awaiting(self) -> Awaiting:
        match _CALLS[self.number].name, self.arguments:
            case ("sleep" | "clock_sleep", _) | ("select", (0, *_)) | ("poll", (_, 0, *_)):
                return Awaiting.TIME
            case "poll", (_, 1, *_):
                return Awaiting.ONE_SOCKET
            case "futex", _:
                return Awaiting.LOCK
            case "epoll", _:
                return Awaiting.EVENTS
        return Awaiting.ANYTHING

    def timeout(self) -> tuple[float, int | None] | None:
        """Its seconds and, if they are a moment and not a length, the id of their clock."""
        if (call := _CALLS.get(self.number)) is None:
            return None
        given = self.arguments[call.timeout_at]
        if call.unit == "ms":
            return None if given & 2**31 else ((given & 0xFFFFFFFF) / 1000, None)
        if not given:
            return None
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:  # noqa: PTH123
            whole, fraction = struct.unpack("qq", os.pread(memory.fileno(), 16, given))
        seconds, (first, second, *_) = (
            whole + fraction / (1e9, 1e6)[call.unit == "us"],
            self.arguments,
        )
        if call.name == "clock_sleep" and second & 1:
            return seconds, first
        if call.name == "futex" and second & _FUTEX_COMMAND != _FUTEX_WAIT:
            return (
                seconds,
                time.CLOCK_REALTIME if second & _FUTEX_REALTIME else time.CLOCK_MONOTONIC,
            )
        return seconds, None

    def time_out(self) -> None:
        """Stop the thread, and let its call return as if the time were up. Raises OSError."""
        assert _MACHINE
        registers = (ctypes.c_long * 64)()
        vector = (ctypes.c_long * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
        with _Stopped(self.thread):
            libc("ptrace", _GET_REGISTERS, self.thread, 1, vector)
            result, place = registers[_MACHINE.result_at], registers[_MACHINE.place_at]
            # On ARM64, the kernel has already stepped back to make the call again.
            if (result in _INTERRUPTED and place == self.place) or place == self.place - 4:
                self._clear_ready_sets()
                registers[_MACHINE.result_at] = _CALLS[self.number].result
                registers[_MACHINE.place_at] = self.place
                libc("ptrace", _SET_REGISTERS, self.thread, 1, vector)

    def _clear_ready_sets(self) -> None:
        """An interrupted `select` leaves them as they were given, so all would seem ready."""
        count, *sets = self.arguments[:4]
        if _CALLS[self.number].name == "select" and any(sets):
            with open(f"/proc/{self.thread}/mem", "r+b", buffering=0) as memory:  # noqa: PTH123
                for address in filter(None, sets):
                    os.pwrite(memory.fileno(), bytes(((count & 0xFFFFFFFF) + 7) // 8), address)


class _Stopped:
    """A thread, held as by a debugger."""

    def __init__(self, thread: int) -> None:
        self._thread, self._signal = thread, 0

    def __enter__(self) -> None:
        libc("ptrace", _SEIZE, self._thread, 0, 0)
        libc("ptrace", _INTERRUPT, self._thread, 0, 0)
        # Without reaping it: if it has been killed, the keeper needs its status.
        flags = os.WSTOPPED | os.WEXITED | os.WNOWAIT | _ANY_THREAD
        event = os.waitid(os.P_PID, self._thread, flags)
        if event and event.si_status < signal.NSIG:  # it was about to get this signal
            self._signal = event.si_status

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            libc("ptrace", _DETACH, self._thread, 0, self._signal)


def read_small(path: str) -> bytes:
    """A quarter of the cost of `Path.read_bytes`, for files that are read thousands of times."""
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, 2**16)
    finally:
        os.close(fd)
