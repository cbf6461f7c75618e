"""One temporary folder for all of a process's files, so that there is one thing to remove."""

import atexit
import functools
import os
import shutil
import tempfile
import threading
from pathlib import Path

_lock = threading.Lock()


def scratch_folder() -> Path:
    with _lock:
        return _folder_of(os.getpid())


def new_scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(dir=scratch_folder(), ignore_cleanup_errors=True)


@functools.cache
def _folder_of(pid: int) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="opsim-")).resolve()
    folder.chmod(0o711)  # a client may change its user, and must still find our certificate
    atexit.register(_remove, folder, pid)
    return folder


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)
