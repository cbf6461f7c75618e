"""Telling opsim of something, through a file that all processes of a run append to."""

import os

folder = ""
"""The run's. Empty until this process belongs to one."""


def note(*fields: object) -> None:
    if not folder:
        return
    try:
        # Opened each time, since a daemon closes the descriptors that it does not know.
        fd = os.open(f"{folder}/notes", os.O_WRONLY | os.O_APPEND)
    except OSError:
        return
    try:
        os.write(fd, os.fsencode("\0".join(map(str, fields)) + "\0\n"))
    except OSError:
        pass
    finally:
        os.close(fd)
