"""The addresses and buffers that a held call points to, in its caller's memory."""

import ipaddress
import socket
import struct
import sys
from collections.abc import Iterator

from opsim.keeper.seccomp import Syscall

Address = tuple[str, int]

MESSAGE = "PIPN"
"""The start of a msghdr: the address and its size, and the buffers and their number."""
_MMSGHDR_BYTES, AT_CONTROL_SIZE, AT_SENT = 64, 40, 56


def raw_address(call: Syscall, start: int, size: int) -> bytes:
    return call.read(start, min(size & 0xFFFFFFFF, 128)) if start else b""


def parse_address(raw: bytes) -> Address:
    port = int.from_bytes(raw[2:4], "big")
    if int.from_bytes(raw[:2], sys.byteorder) != socket.AF_INET6:
        return socket.inet_ntop(socket.AF_INET, raw[4:8]), port
    ip = ipaddress.IPv6Address(raw[8:24])
    return str(ip.ipv4_mapped or ip), port


def write_address(call: Syscall, raw: bytes, place: int, size_place: int) -> int:
    size = 28 if int.from_bytes(raw[:2], sys.byteorder) == socket.AF_INET6 else 16
    call.write(place, raw.ljust(size, b"\0")[: min(size, *call.unpack("I", size_place))])
    call.write(size_place, struct.pack("I", size))
    return 0


def buffers_at(call: Syscall, vector: int, count: int) -> list[tuple[int, int]]:
    return list(struct.iter_unpack("PN", call.read(vector, 16 * min(count, 1024))))


def messages_of(call: Syscall) -> Iterator[tuple[bytes, list[tuple[int, int]]]]:
    """The address and the buffers of each datagram that it sends."""
    _, start, size, _, address, address_size = call.arguments
    if call.name == "sendto":
        yield raw_address(call, address, address_size), [(start, size)]
        return
    for number in range(min(size & 0xFFFFFFFF, 1024) if call.name == "sendmmsg" else 1):
        address, address_size, *vector = call.unpack(MESSAGE, start + number * _MMSGHDR_BYTES)
        yield raw_address(call, address, address_size), buffers_at(call, *vector)
