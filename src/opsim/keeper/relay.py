"""Joins two connections, so that each end sees what the other does: data, a close, or a reset."""

import contextlib
import select
import socket
import struct
import threading

_CHUNK_BYTES = 2**16


def relay(inner: socket.socket, outer: socket.socket) -> threading.Event:
    """Takes both sockets. The event is set once all that came from `inner` has been passed on."""

    def serve() -> None:
        with inner, outer:
            try:
                _copy_both_ways(inner, outer, is_sent)
            except OSError:
                for end in inner, outer:
                    with contextlib.suppress(OSError):
                        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            is_sent.set()

    is_sent = threading.Event()
    threading.Thread(target=serve, daemon=True).start()
    return is_sent


def _copy_both_ways(inner: socket.socket, outer: socket.socket, is_sent: threading.Event) -> None:
    # For each way that is still open, from a source to a sink: what has been read, and not sent.
    ways = {(inner, outer): b"", (outer, inner): b""}
    for end in inner, outer:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.setblocking(False)
    while ways:
        poll, awaited = select.poll(), {inner: 0, outer: 0}
        for (source, sink), unsent in ways.items():
            awaited[sink if unsent else source] |= select.POLLOUT if unsent else select.POLLIN
        for end in filter(awaited.get, awaited):
            poll.register(end, awaited[end])
        poll.poll()
        for (source, sink), unsent in list(ways.items()):
            with contextlib.suppress(BlockingIOError):
                if data := unsent or source.recv(_CHUNK_BYTES):
                    ways[source, sink] = data
                    ways[source, sink] = data[sink.send(data) :]
                    continue
                del ways[source, sink]
                sink.shutdown(socket.SHUT_WR)
                if source is inner:
                    is_sent.set()
