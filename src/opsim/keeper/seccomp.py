"""A filter that holds each network call of a program until we have answered it."""

import contextlib
import ctypes
import errno
import fcntl
import io
import os
import socket
import struct

from opsim.keeper.linux import libc

_HELD = "socket", "connect", "getpeername", "sendmsg", "sendmmsg", "recvmsg"
_HELD_WITH_AN_ADDRESS = "sendto", "recvfrom"
RENAMES = "renameat", "renameat2", "rename"
"""Held only in a room."""
# For each machine: its code in a filter, the number of `seccomp`, and those of the calls above.
_MACHINES = {
    "x86_64": (0xC000003E, 317, (41, 42, 52, 46, 307, 47, 44, 45, 264, 316, 82)),
    "aarch64": (0xC00000B7, 277, (198, 203, 205, 211, 269, 212, 206, 207, 38, 276)),
}
_ARCH, _SECCOMP, _NUMBERS = _MACHINES.get(os.uname().machine, (0, 0, ()))
_NAMES = dict(zip(_NUMBERS, _HELD + _HELD_WITH_AN_ADDRESS + RENAMES, strict=False))
_IO_URING_SETUP, _PIDFD_OPEN, _PIDFD_GETFD, _FIRST_X32 = 425, 434, 438, 0x40000000

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _HOLD, _NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
_AT_NUMBER, _AT_ARCH, _AT_ARGUMENTS, _AT_FIFTH_ARGUMENT = 0, 4, 16, 48

_NO_NEW_PRIVS, _SET_FILTER = 38, 1
_KEEP_SPECULATION, _NEW_LISTENER, _NOT_INTERRUPTED = 4, 8, 32
_RECEIVE, _SEND, _IS_WAITING, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FLAGS = 0x40082104
_CONTINUE = _SET_FD = _SAME_CORE = 1
_MAX_FDS_SEARCHED = 32
_NOTIFICATION = struct.Struct("QIIiIQ6Q")


def _program(held: tuple[str, ...]) -> bytes:
    """Each line is an operation, how far to jump if true and if false, and an operand."""
    lines = [
        # Another architecture has other numbers, and io_uring sends without a system call.
        *[(_LOAD, 0, 0, _AT_ARCH), (_IF_EQUAL, 0, 3, _ARCH), (_LOAD, 0, 0, _AT_NUMBER)],
        *[(_IF_AT_LEAST, 1, 0, _FIRST_X32), (_IF_EQUAL, 0, 1, _IO_URING_SETUP)],
        (_RETURN, 0, 0, _NO_SUCH_CALL),
    ]
    for number, name in _NAMES.items():
        if name == "socket":  # the usual ones, TCP and UDP over IPv4, need no answer
            lines += [
                *[(_IF_EQUAL, 0, 10, number), (_LOAD, 0, 0, _AT_ARGUMENTS)],
                *[(_IF_EQUAL, 0, 7, socket.AF_INET), (_LOAD, 0, 0, _AT_ARGUMENTS + 8)],
                *[(_AND, 0, 0, 0xF), (_IF_AT_LEAST, 4, 0, socket.SOCK_RAW)],
                *[(_LOAD, 0, 0, _AT_ARGUMENTS + 16), (_IF_EQUAL, 1, 0, 0)],
                *[(_IF_EQUAL, 0, 1, socket.IPPROTO_TCP), (_RETURN, 0, 0, _ALLOW)],
                (_RETURN, 0, 0, _HOLD),
            ]
        elif name in held:
            lines += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _HOLD)]
        elif name in _HELD_WITH_AN_ADDRESS:  # without one, it is on a socket that we connected
            lines += [
                (_IF_EQUAL, 0, 6, number),
                *[(_LOAD, 0, 0, _AT_FIFTH_ARGUMENT), (_IF_EQUAL, 0, 3, 0)],
                *[(_LOAD, 0, 0, _AT_FIFTH_ARGUMENT + 4), (_IF_EQUAL, 0, 1, 0)],
                *[(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _HOLD)],
            ]
    return b"".join(struct.pack("HBBI", *line) for line in [*lines, (_RETURN, 0, 0, _ALLOW)])


def install_filter(*, is_in_room: bool) -> int:
    """Filter this thread and all that it starts. Their calls arrive at the descriptor returned.

    Once that is closed they fail, so nothing gets out even if opsim is gone.
    """
    if os.uname().sysname != "Linux" or not _ARCH:
        raise OSError("it takes Linux on x86-64 or ARM64")
    code = ctypes.create_string_buffer(program := _program(_HELD + RENAMES * is_in_room))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    libc("prctl", _NO_NEW_PRIVS, 1, 0, 0, 0)
    flags = _NEW_LISTENER | _KEEP_SPECULATION
    try:
        listener = libc("syscall", _SECCOMP, _SET_FILTER, flags | _NOT_INTERRUPTED, header)
    except OSError:  # before Linux 5.19
        return libc("syscall", _SECCOMP, _SET_FILTER, flags, header)
    # The caller and we take turns, which is quickest on one core.
    with contextlib.suppress(OSError):  # before Linux 6.6
        fcntl.ioctl(listener, _SET_FLAGS, _SAME_CORE)
    return listener


class Syscall:
    """A call that is being held. Its methods raise OSError if the caller has died."""

    def __init__(self, listener: int) -> None:
        fcntl.ioctl(listener, _RECEIVE, notification := bytearray(_NOTIFICATION.size))
        self._id, self._thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        self._listener, self.name, self.process = listener, _NAMES[number], f"/proc/{self._thread}"
        self.arguments: list[int] = arguments
        self._fd = self.arguments[0] & 0xFFFFFFFF

    def answer(self, result: int | None) -> None:
        """None lets the kernel make the call. A result below zero is an error's number."""
        value, error = max(result or 0, 0), min(result or 0, 0)
        reply = struct.pack("QqiI", self._id, value, error, _CONTINUE if result is None else 0)
        fcntl.ioctl(self._listener, _SEND, reply)

    @property
    def flags(self) -> int:
        """Those of a call that sends or receives."""
        return self.arguments[2 if self.name in ("sendmsg", "recvmsg") else 3] & 0xFFFFFFFF

    @property
    def is_waiting(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(fcntl.ioctl(self._listener, _IS_WAITING, struct.pack("Q", self._id)))
        return False

    def read(self, address: int, size: int) -> bytes:
        return self._read("mem", size, address)

    def write(self, address: int, data: bytes) -> None:
        with io.FileIO(f"{self.process}/mem", "r+") as memory:
            os.pwrite(memory.fileno(), data, address)

    def unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    @property
    def protocol(self) -> str:
        """That of its socket, such as `TCP`, `UDPv6` or `UNIX-STREAM`. Empty if it has none."""
        try:
            name = os.getxattr(f"{self.process}/fd/{self._fd}", "system.sockprotoname")
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EPERM):
                raise
            return ""
        return name.rstrip(b"\0").decode()

    @property
    def inode(self) -> int:
        return os.stat(f"{self.process}/fd/{self._fd}").st_ino  # noqa: PTH116

    @property
    def is_blocking(self) -> bool:
        return not self._flags & os.O_NONBLOCK

    @property
    def _flags(self) -> int:
        return int(self._field(f"fdinfo/{self._fd}", "flags"), 8)

    @property
    def may_use_epoll(self) -> bool:
        """A socket that is registered there would not be heard from again, once it is replaced."""
        folder = f"{self.process}/fd"
        fds = os.listdir(folder)  # noqa: PTH208
        with contextlib.suppress(OSError):
            links = (os.readlink(f"{folder}/{fd}") for fd in fds)  # noqa: PTH115
            return len(fds) > _MAX_FDS_SEARCHED or "anon_inode:[eventpoll]" in links
        return True

    def borrow_socket(self) -> socket.socket:
        """The caller's own socket. Docker's default profile refuses this."""
        try:
            process = libc("syscall", _PIDFD_OPEN, self._thread, 0)
        except OSError:  # it is not the main thread. The status is slow to read, so it comes second
            process = libc("syscall", _PIDFD_OPEN, int(self._field("status", "Tgid")), 0)
        try:
            return socket.socket(fileno=libc("syscall", _PIDFD_GETFD, process, self._fd, 0))
        finally:
            os.close(process)

    def replace_socket(self, new: socket.socket) -> None:
        flags = self._flags
        os.set_blocking(new.fileno(), not flags & os.O_NONBLOCK)
        request = self._id, _SET_FD, new.fileno(), self._fd, flags & os.O_CLOEXEC
        fcntl.ioctl(self._listener, _ADD_FD, struct.pack("QIIII", *request))

    def _field(self, file: str, name: str) -> bytes:
        return self._read(file, 512).split(f"\n{name}:".encode())[1].split(None, 1)[0]

    def _read(self, file: str, size: int, offset: int = 0) -> bytes:
        fd = os.open(f"{self.process}/{file}", os.O_RDONLY)
        try:
            return os.pread(fd, size, offset)
        finally:
            os.close(fd)
