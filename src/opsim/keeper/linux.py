"""The system calls that Python does not have."""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_libc = ctypes.CDLL(None, use_errno=True)


def libc(function: str, *arguments: Any) -> int:
    """Raises OSError."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*words)
    if result < 0:
        raise OSError(number := ctypes.get_errno(), f"{function}: {os.strerror(number)}")
    return result


def on_new_thread(work: Callable[[], T]) -> T:
    """Namespaces and filters belong to a thread, and there is no way back out of them."""
    results: list[T] = []
    errors: list[Exception] = []

    def attempt() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    (thread := threading.Thread(target=attempt, daemon=True)).start()
    thread.join()
    if errors:
        raise errors[0]
    return results[0]
