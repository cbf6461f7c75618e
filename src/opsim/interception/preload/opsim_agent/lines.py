"""Notes the program's own frames whenever it begins to send a request or a mail."""

import sys

from .code import MAX_FRAMES, find_own_code, own_frames
from .forks import note_libraries
from .notes import note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_METHODS = (
    *(b"GET ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"HEAD ", b"OPTIONS ", b"QUERY "),
    *(b"PROPFIND ", b"PROPPATCH ", b"MKCOL ", b"COPY ", b"MOVE ", b"REPORT ", b"PURGE "),
)
_MAX_HEAD_BYTES = 2**14

_task_origin: "Any" = None
"""A context variable, with the frames that started the current task."""


def _on_send(data: "Any") -> None:
    try:
        start = bytes(memoryview(data)[:10])
    except TypeError:
        return
    if start.startswith(_METHODS):
        from zlib import crc32

        head = bytes(memoryview(data)[:_MAX_HEAD_BYTES]).partition(b"\r\n\r\n")[0]
        first, _, headers = head.replace(b"\r", b"").replace(b": ", b":").partition(b"\n")
        key: object = crc32(first.split(b" ")[1] + b"\n" + headers)
    elif start.upper() == b"MAIL FROM:":
        key = "mail"
    else:
        return
    find_own_code()
    note("send", key, *_frames())
    note_libraries()


def _frames() -> "list[str]":
    """Those of the current thread or task, and then of what started the task."""
    return (own_frames() + (_task_origin.get([]) if _task_origin else []))[:MAX_FRAMES]


def _watch(owner: "Any", name: str, first: "Any" = lambda data: data) -> None:
    original = getattr(owner, name)

    def send(self: "Any", data: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        _on_send(first(data))
        return original(self, data, *args, **kwargs)

    setattr(owner, name, send)


def _patch_socket(socket: "Any") -> None:
    _watch(socket.socket, "send")
    if socket.__name__ == "socket":  # gevent's `sendall` calls `send`, as that of `ssl` does
        _watch(socket.socket, "sendall")


def _patch_ssl(ssl: "Any") -> None:
    _watch(ssl.SSLSocket, "send")
    _watch(ssl.SSLObject, "write")


def _patch_transports(events: "Any") -> None:
    if sys.version_info >= (3, 12):  # before, `writelines` joined them and called `send`
        _watch(events._SelectorSocketTransport, "writelines", _first_of)


def _first_of(pieces: "Any") -> "Any":
    return pieces[0] if isinstance(pieces, (list, tuple)) and pieces else b""


def _patch_tasks(events: "Any") -> None:
    """A library's coroutine may run as a task, with no frame of the program's below it."""
    global _task_origin
    if sys.version_info < (3, 7):
        return
    from contextvars import ContextVar

    _task_origin, create_task = ContextVar("opsim"), events.BaseEventLoop.create_task

    def remembering(loop: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        token = _task_origin.set(_frames())
        try:
            return create_task(loop, *args, **kwargs)
        finally:
            _task_origin.reset(token)

    events.BaseEventLoop.create_task = remembering


PATCHES = {
    "socket": _patch_socket,
    "gevent.socket": _patch_socket,
    "ssl": _patch_ssl,
    "asyncio.selector_events": _patch_transports,
    "asyncio.base_events": _patch_tasks,
}
