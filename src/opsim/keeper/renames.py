"""Renames in a room. Its overlays refuse some that the real file system would not."""

import errno
import os
import shutil
from pathlib import Path

from opsim.keeper.seccomp import Syscall

_WORKING_FOLDER = -100 & 0xFFFFFFFF
_NO_REPLACE = 1


def rename(call: Syscall) -> int | None:
    """Make it for the caller, by a copy if need be. Call this inside the room. Raises OSError."""
    from_folder, old, to_folder, new, flags, _ = call.arguments
    if call.name == "rename":
        from_folder, old, to_folder, new = _WORKING_FOLDER, from_folder, _WORKING_FOLDER, old
    source, target = _path(call, from_folder, old), _path(call, to_folder, new)
    flags = flags & 0xFFFFFFFF if call.name == "renameat2" else 0
    if flags not in (0, _NO_REPLACE) or (flags and os.path.lexists(target)):
        return None
    try:
        _move(source, target)
    except OSError as error:
        return -(error.errno or errno.EXDEV)
    return 0


def _move(source: Path, target: Path) -> None:
    try:
        source.rename(target)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EBUSY):
            raise
        _move_by_copy(source, target)


def _path(call: Syscall, folder: int, address: int) -> Path:
    if not (name := os.fsdecode(call.read(address, 4096).partition(b"\0")[0])):
        raise OSError(errno.ENOENT, "it has no name")
    folder &= 0xFFFFFFFF
    start = "root" if name[0] == "/" else "cwd" if folder == _WORKING_FOLDER else f"fd/{folder}"
    return Path(call.process, start, name.lstrip("/"))


def _move_by_copy(source: Path, target: Path) -> None:
    copy = target.with_name(f".{os.urandom(8).hex()}")
    try:
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, copy, symlinks=True)
        else:
            shutil.copy2(source, copy, follow_symlinks=False)
        try:
            copy.rename(target)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            shutil.copyfile(copy, target)  # it is a file that all runs share
    finally:
        _remove(copy)
    _remove(source)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
