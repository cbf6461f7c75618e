"""Joins two connections, so that each end sees what the other does: data, a close, or a reset."""

import contextlib
import socket
import struct
import threading

_CHUNK_BYTES = 2**16


def relay(inner: socket.socket, outer: socket.socket) -> threading.Event:
    """Takes both sockets. The event is set once all that came from `inner` has been passed on."""
    is_broken, is_sent = threading.Event(), threading.Event()

    def copy(source: socket.socket, sink: socket.socket) -> None:
        try:
            while data := source.recv(_CHUNK_BYTES):
                sink.sendall(data)
            if not is_broken.is_set():
                sink.shutdown(socket.SHUT_WR)
        except OSError:
            is_broken.set()
            for end in source, sink:
                with contextlib.suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    end.shutdown(socket.SHUT_RD)  # wakes the other thread, and sends nothing

    def copy_both_ways() -> None:
        with inner, outer:
            (back := threading.Thread(target=copy, args=(outer, inner), daemon=True)).start()
            copy(inner, outer)
            is_sent.set()
            back.join()

    for end in inner, outer:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=copy_both_ways, daemon=True).start()
    return is_sent
