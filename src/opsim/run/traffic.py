"""Whether anybody sends to some ports of this machine. Linux's `sock_diag` tells it."""

import socket
import struct
from collections.abc import Callable, Collection, Iterator

_SOCK_DIAG, _BY_FAMILY, _DUMP, _TCP_INFO = 4, 20, 0x301, 2
_AT_ATTRIBUTES, _AT_SEGMENTS_SENT = 88, 156


def watch_silence(addresses: Collection[str]) -> Callable[[], bool]:
    """The function tells whether nothing has been sent to these since. False if that is unknown."""
    before = _sent_to(addresses)

    def has_been_silent() -> bool:
        now = _sent_to(addresses)
        if before is None or now is None:
            return False
        return all(end in before and sent <= before[end] for end, sent in now.items())

    return has_been_silent


def _sent_to(addresses: Collection[str]) -> dict[tuple[int, int], int] | None:
    """How much each end has sent, by its ports. Once it is closed, only one end may be left."""
    try:
        ports = {int(address.removeprefix("localhost:")) for address in addresses}
        families = (socket.AF_INET, socket.AF_INET6) if ports else ()
        ends = (each for family in families for each in _connections(family))
        return {(own, other): sent for own, other, sent in ends if ports & {own, other}}
    except (OSError, ValueError, AttributeError, struct.error):
        return None


def _connections(family: int) -> Iterator[tuple[int, int, int]]:
    request = struct.pack("BBBxi48x", family, socket.IPPROTO_TCP, 1 << _TCP_INFO - 1, -1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as link:
        link.send(struct.pack("IHH8x", 16 + len(request), _BY_FAMILY, _DUMP) + request)
        while data := link.recv(2**16):
            while data:
                size, kind, error = struct.unpack_from("IH10xi", data)
                if kind != _BY_FAMILY:
                    if error < 0:
                        raise OSError(-error, "sock_diag")
                    return
                own, other = struct.unpack_from("!HH", data, 20)
                yield own, other, _segments(data[_AT_ATTRIBUTES:size])
                data = data[size + 3 & ~3 :]


def _segments(attributes: bytes) -> int:
    """How many with data a connection has sent. One that is closed no longer tells."""
    while attributes:
        size, kind = struct.unpack_from("HH", attributes)
        if kind == _TCP_INFO:
            return int(struct.unpack_from("I", attributes, 4 + _AT_SEGMENTS_SENT)[0])
        attributes = attributes[size + 3 & ~3 :]
    return 0
