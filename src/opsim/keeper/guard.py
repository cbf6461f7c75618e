"""The guard answers the network calls of one sealed command.

It decides nothing but what is local. All else goes to opsim's proxy, on a connection that starts
with a line such as `\\0tcp 443 198.18.0.7`. The proxy answers with one byte, whether it takes it.
"""

import contextlib
import errno
import functools
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from opsim.keeper.arguments import (
    AT_CONTROL_SIZE,
    AT_SENT,
    MESSAGE,
    Address,
    buffers_at,
    messages_of,
    parse_address,
    raw_address,
    write_address,
)
from opsim.keeper.linux import on_new_thread
from opsim.keeper.relay import relay
from opsim.keeper.renames import rename
from opsim.keeper.rooms import enter_room, own_address
from opsim.keeper.seccomp import RENAMES, Syscall, install_filter
from opsim.keeper.unix import UnixSockets

T = TypeVar("T")

OPENING, TAKEN = b"\0", b"+"

_LOOPBACK = "127.0.0.1"
_MAX_DATAGRAM = 2**16
_MAX_KEPT = 256
_CARRIED_OPTIONS = (
    *((socket.SOL_SOCKET, option) for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO)),
    *((socket.SOL_SOCKET, option) for option in (socket.SO_LINGER, socket.SO_KEEPALIVE)),
    (socket.IPPROTO_TCP, socket.TCP_NODELAY),
)
_FLUSH_S = 1
_ANSWER_WAIT_MS = 200


class Seal(NamedTuple):
    proxy_port: int
    taken_ports: frozenset[int]
    """These go to the proxy even on loopback."""


def start_confined(
    start: Callable[[], T], seal: Seal | None, room: int | None
) -> tuple[T, "Guard | None"]:
    """Start a process behind a seal and in a room, if there is one of each."""
    process, listener = start_filtered(start, seal, room)
    return process, Guard(listener, seal, room) if seal and listener is not None else None


def start_filtered(
    start: Callable[[], T], seal: Seal | None, room: int | None
) -> tuple[T, int | None]:
    """Likewise, but its network calls wait at the descriptor returned until it has a guard."""

    def start_inside() -> tuple[T, int | None]:
        enter_room(room)
        listener = install_filter(is_in_room=bool(room)) if seal else None
        try:
            return start(), listener
        except BaseException:
            if listener is not None:
                os.close(listener)
            raise

    return on_new_thread(start_inside)


class Guard:
    def __init__(self, listener: int, seal: Seal, room: int | None) -> None:
        self._listener, self._seal, self._room = listener, seal, room
        self._poll = select.poll()
        self._poll.register(listener, select.POLLIN)
        self._dismissal, self._dismissed = socket.socketpair()
        self._poll.register(self._dismissed, select.POLLIN)
        self._peers: dict[int, bytes] = {}
        """For each socket that we have led elsewhere, by inode, the address that was meant."""
        self._doors: dict[int, tuple[socket.socket, bytes]] = {}
        """Our stand-in for each address that datagrams go to, by descriptor."""
        self._kept: dict[int, socket.socket] = {}
        """The datagram sockets that we have put in the place of the program's, by inode."""
        self._entrance: socket.socket | None = None
        """In a room, where the connections that we relay are led."""
        self._outer: set[Address] = set()
        """The local addresses that have been found outside the room."""
        self._unsent: list[threading.Event] = []
        self._report = functools.cache(self._report_now)
        self._unix = UnixSockets(bool(room), lambda name: self._report("local", name, 0))
        self._thread = threading.Thread(target=self._serve, name="opsim-guard", daemon=True)
        self._thread.start()

    def flush(self) -> None:
        """After the last process has ended: wait until opsim has all that they sent."""
        deadline_s = time.monotonic() + _FLUSH_S
        self._dismissal.close()
        self._thread.join(_FLUSH_S)
        for sent in self._unsent:
            sent.wait(deadline_s - time.monotonic())

    def _serve(self) -> None:
        try:
            # A hang-up comes once no process is behind the filter, or from `flush`.
            while ready := [fd for fd, event in self._poll.poll() if not event & select.POLLHUP]:
                for fd in ready:
                    with contextlib.suppress(OSError):  # the caller has died
                        if fd == self._listener:
                            self._answer(Syscall(fd))
                        else:
                            self._pass_on_datagram(*self._doors[fd])
        finally:
            os.close(self._listener)
            doors = (door for door, _ in self._doors.values())
            for each in filter(
                None, [self._dismissed, self._entrance, *self._kept.values(), *doors]
            ):
                each.close()

    def _answer(self, call: Syscall) -> None:
        def answer_once_it_has_come() -> None:
            with contextlib.suppress(OSError), self._socket_of(call) as own:
                (poll := select.poll()).register(own, select.POLLIN)
                poll.poll(_ANSWER_WAIT_MS)
            with contextlib.suppress(OSError):
                call.answer(self._result_of(call))

        if call.name.startswith("recv") and not call.flags & socket.MSG_DONTWAIT:
            with contextlib.suppress(OSError):
                if self._is_redirected_datagram(call) and call.is_blocking:
                    threading.Thread(target=answer_once_it_has_come, daemon=True).start()
                    return
        call.answer(self._result_of(call))

    def _is_redirected_datagram(self, call: Syscall) -> bool:
        return call.inode in self._peers and call.protocol.startswith("UDP")

    def _result_of(self, call: Syscall) -> int | None:
        try:
            match call.name:
                case "socket":
                    return _refusal_of_socket(*(word & 0xFFFFFFFF for word in call.arguments[:3]))
                case "connect":
                    return self._connect(call)
                case "sendto" | "sendmsg" | "sendmmsg":
                    return self._send(call)
                case name if name in RENAMES:
                    return self._inside(lambda: rename(call), only_network=False)
                case _:
                    with contextlib.suppress(OSError):  # nothing leaves by these
                        return self._tell_peer(call) if call.inode in self._peers else None
                    return None
        except PermissionError as error:
            if error.filename and call.is_waiting:  # /proc hides a dead process too
                self._report("hidden", "", 0)
            return -errno.EACCES
        except OSError as error:
            return -(error.errno or errno.EIO)
        except (struct.error, ValueError, OverflowError):
            return -errno.EINVAL

    def _connect(self, call: Syscall) -> int | None:
        protocol, raw = call.protocol, raw_address(call, *call.arguments[1:3])
        if protocol.startswith("UNIX"):
            return self._unix.connect(call, raw[2:])
        if protocol[:3] not in ("TCP", "UDP") or not any(raw[:2]):  # the latter disconnects
            return None
        kind, address = protocol[:3].lower(), parse_address(raw)
        if kind == "tcp" and call.inode in self._peers:  # some ask again, to learn how it went
            return -errno.EISCONN
        if self._stays_inside(kind, address):
            return None
        with self._socket_of(call) as own:
            if kind == "udp":
                result = own.connect_ex(_towards(own, self._door_for(raw)))
            elif self._room:
                result = self._connect_from_room(call, own, address)
            else:
                result = own.connect_ex(_towards(own, self._seal.proxy_port))
                self._introduce(own, kind, *address)
            self._peers[call.inode] = raw
        return -result

    def _is_local(self, address: Address) -> bool:
        host, port = address
        is_here = host.startswith("127.") or host in ("0.0.0.0", "::", "::1", own_address())
        return is_here and port not in self._seal.taken_ports

    def _stays_inside(self, kind: str, address: Address) -> bool:
        """Whether the kernel can be left to it: it is local, and not cut off by a room."""
        if not self._is_local(address):
            return False
        if self._room:
            return address not in self._outer and self._inside(lambda: _is_in_use(kind, address))
        if kind == "tcp":
            self._report("local", *address)
        return True

    def _connect_from_room(self, call: Syscall, own: socket.socket, address: Address) -> int:
        """Its own socket cannot leave the room. We swap it or, if that would be noticed, relay."""
        with socket.socket(family := own.family) as outer:
            if self._is_local(address):
                is_mapped = family == socket.AF_INET6 and ":" not in address[0]
                if refusal := outer.connect_ex(("::ffff:" * is_mapped + address[0], address[1])):
                    self._report("absent", *address)
                    return refusal
                self._outer.add(address)
                self._report("local", *address)
            else:
                outer.connect(_towards(outer, self._seal.proxy_port))
                self._introduce(outer, "tcp", *address)
            if not call.may_use_epoll:
                for option in _CARRIED_OPTIONS:
                    if any(value := own.getsockopt(*option, 16)):
                        outer.setsockopt(*option, value)
                call.replace_socket(outer)
                return 0
            self._entrance = self._entrance or self._inside(_new_server)
            result = own.connect_ex(_towards(own, self._entrance.getsockname()[1]))
            if result in (0, errno.EINPROGRESS):
                self._unsent = [sent for sent in self._unsent if not sent.is_set()]
                self._unsent.append(relay(self._entrance.accept()[0], outer.dup()))
        return result

    def _send(self, call: Syscall) -> int | None:
        protocol = call.protocol
        if protocol == "UNIX" and self._room and call.name == "sendto":
            return self._unix.send(call)
        if protocol.startswith("TCP") and call.flags & socket.MSG_FASTOPEN:
            return -errno.EOPNOTSUPP  # it would connect. Callers then do that the usual way
        if not protocol.startswith("UDP"):
            return None
        messages = list(messages_of(call))
        stay = [not raw or self._stays_inside("udp", parse_address(raw)) for raw, _ in messages]
        if all(stay):
            return None
        # Only the first is sent. The caller sees that, and comes again with the others.
        raw, buffers = messages[0]
        data = b"".join(call.read(start, min(size, _MAX_DATAGRAM)) for start, size in buffers)
        with self._socket_of(call) as own:
            if not stay[0]:
                own.sendto(data, _towards(own, self._door_for(raw)))
                self._peers.setdefault(call.inode, b"")
            elif raw:
                own.sendto(data, _towards(own, parse_address(raw)[1]))
            else:
                own.send(data)
        if call.name != "sendmmsg":
            return len(data)
        call.write(call.arguments[1] + AT_SENT, struct.pack("I", len(data)))
        return 1

    def _tell_peer(self, call: Syscall) -> int | None:
        """Give the address that was meant: a resolver ignores an answer from any other."""
        if call.name == "getpeername":
            peer = self._peers[call.inode]
            return write_address(call, peer, *call.arguments[1:3]) if peer else None
        if not call.protocol.startswith("UDP"):
            return None
        _, start, size, _, place, size_place = call.arguments
        buffers = [(start, size)]
        if call.name == "recvmsg":
            place, _, vector, count = call.unpack(MESSAGE, start)
            size_place, buffers = start + 8, buffers_at(call, vector, count)
        with self._socket_of(call) as own:
            sender = own.recvfrom(1, socket.MSG_DONTWAIT | socket.MSG_PEEK)[1]
            meant = (
                raw for door, raw in [*self._doors.values()] if door.getsockname()[1] == sender[1]
            )
            if not (place and (raw := next(meant, None))):
                return None
            data = own.recv(sum(size for _, size in buffers), socket.MSG_DONTWAIT | call.flags)
        rest = data
        for at, size in buffers:
            call.write(at, rest[:size])
            rest = rest[size:]
        if call.name == "recvmsg":
            call.write(start + AT_CONTROL_SIZE, struct.pack("Ni", 0, 0))  # that, and no flags
        write_address(call, raw, place, size_place)
        return len(data)

    def _socket_of(self, call: Syscall) -> socket.socket:
        """The caller's socket or, where the kernel will not lend that, a new one in its place."""
        if kept := self._kept.get(call.inode):
            return socket.socket(fileno=os.dup(kept.fileno()))
        with contextlib.suppress(OSError):
            return call.borrow_socket()
        family = socket.AF_INET6 if call.protocol.endswith("v6") else socket.AF_INET
        is_tcp = call.protocol.startswith("TCP")
        new = socket.socket(family, socket.SOCK_STREAM if is_tcp else socket.SOCK_DGRAM)
        call.replace_socket(new)
        if is_tcp:
            new.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            self._kept[call.inode] = socket.socket(fileno=os.dup(new.fileno()))
            if len(self._kept) > _MAX_KEPT:
                self._kept.pop(next(iter(self._kept))).close()
        return new

    def _inside(self, work: Callable[[], T], *, only_network: bool = True) -> T:
        def enter_and_work() -> T:
            enter_room(self._room, only_network=only_network)
            return work()

        return on_new_thread(enter_and_work) if self._room else work()

    def _door_for(self, raw: bytes) -> int:
        """The port that takes the datagrams for this address."""
        door = next((door for door, meant in self._doors.values() if meant == raw), None)
        if door is None:
            door = self._inside(lambda: socket.socket(type=socket.SOCK_DGRAM))
            door.bind((_LOOPBACK, 0))
            self._doors[door.fileno()] = door, raw
            self._poll.register(door, select.POLLIN)
        port: int = door.getsockname()[1]
        return port

    def _pass_on_datagram(self, door: socket.socket, meant: bytes) -> None:
        """Each has a connection of its own, which brings back at most one answer."""

        def bring_answer() -> None:
            with link, contextlib.suppress(OSError):
                if answer := link.recv(_MAX_DATAGRAM, socket.MSG_WAITALL):
                    door.sendto(answer, sender)

        data, sender = door.recvfrom(_MAX_DATAGRAM)
        with socket.create_connection((_LOOPBACK, self._seal.proxy_port)) as opened:
            self._introduce(opened, "udp", *parse_address(meant))
            opened.sendall(data)
            opened.shutdown(socket.SHUT_WR)
            link = opened.dup()
        threading.Thread(target=bring_answer, daemon=True).start()

    def _report_now(self, kind: str, host: str, port: int) -> None:
        with (
            contextlib.suppress(OSError),
            socket.create_connection((_LOOPBACK, self._seal.proxy_port)) as link,
        ):
            self._introduce(link, kind, host, port)

    @staticmethod
    def _introduce(link: socket.socket, kind: str, host: str, port: int) -> None:
        """Tell the proxy what this connection is for. The link may be one that does not block."""
        poll = select.poll()
        poll.register(link, select.POLLOUT)
        poll.poll()
        link.sendall(OPENING + os.fsencode(f"{kind} {port} {host}").replace(b"\n", b"?") + b"\n")
        poll.modify(link, select.POLLIN)
        poll.poll()
        if link.recv(1) != TAKEN:
            raise OSError(errno.ECONNREFUSED, "opsim refused it")


def _refusal_of_socket(family: int, type_: int, protocol: int) -> int | None:
    """Only TCP and UDP can be followed. A raw socket, for one, could send anywhere."""
    if family in (socket.AF_UNIX, socket.AF_NETLINK, socket.AF_ALG):
        return None
    if family not in (socket.AF_INET, socket.AF_INET6):
        return -errno.EAFNOSUPPORT
    usual = {socket.SOCK_STREAM: socket.IPPROTO_TCP, socket.SOCK_DGRAM: socket.IPPROTO_UDP}
    is_usual = any(type_ & 0xF == kind and protocol in (0, usual[kind]) for kind in usual)
    return None if is_usual else -errno.EPROTONOSUPPORT


def _towards(own: socket.socket, port: int) -> Address:
    """A port of ours, as this socket must name it."""
    if own.family == socket.AF_INET:
        return _LOOPBACK, port
    with contextlib.suppress(OSError):  # it is bound already
        own.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    return f"::ffff:{_LOOPBACK}", port


def _new_server() -> socket.socket:
    return socket.create_server((_LOOPBACK, 0))


def _is_in_use(kind: str, address: Address) -> bool:
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == "tcp")
        try:
            probe.bind(address)
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False
